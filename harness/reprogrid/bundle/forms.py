from reprogrid.scenario.sdk import Form, Sdk


def form_of(sdk: Sdk) -> Form:
    return sdk.bug_form
