"""Whether a bisection shows that the SDK's release does not matter, so that `blame` is the next step."""

import shlex

from reprogrid.bisect.releases import Window

_ENOUGH_RELEASES = 3  # that fail, with none that passes


def caveats(window: Window, subject: str) -> tuple[str, ...]:
    """`subject` is the scenario, as seen from the report's folder."""
    command = shlex.join(["reprogrid", "blame", subject, "--good", "good.txt", "--bad", "bad.txt"])
    step = (
        "Save `pip freeze --all` from where it works and where it fails, as good.txt and bad.txt in the "
        f"report's folder. There, `{command}` finds the package."
    )
    for build in window.failing:
        plain = build.partition("+")[0]
        if "+freeze." in build and plain in window.passing:
            found = f"{window.sdk} {plain} passes with the packages of its own time, and fails with these"
            return (f"The release is not the cause: {found}. {step}",)
    never_passes = not (window.passing or window.last_good or window.first_fixed)
    if window.finished and never_passes and len(window.failing) >= _ENOUGH_RELEASES:
        tried = f"all {len(window.failing)} releases that ran, from {window.first_bad} to {window.last_bad}"
        found = f"it fails on {tried}. If it ever worked, another package may have broken it"
        return (f"The release of {window.sdk} does not seem to matter: {found}. {step}",)
    return ()
