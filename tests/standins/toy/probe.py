"""The stand-in's probe. A "model" is Python source that defines infer(feeds)."""


def import_sdk():
    import toy

    return toy.__version__


def load(context):
    import toy

    model = {"context": context, "release": toy.__version__}
    context.ran_on(context.device)
    with open(context.model) as file:
        exec(file.read(), model)
    return model["infer"]
