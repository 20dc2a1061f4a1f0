def import_sdk():
    import toy

    return toy.__version__


def load(context):
    import toy

    with open(context.model) as file:
        kernel = toy.load(file.read().strip(), **context.options)
    context.ran_on(context.device)
    return lambda feeds: {"y": kernel(feeds["x"])}
