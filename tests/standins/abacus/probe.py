def import_sdk():
    import abacus

    return abacus.__version__


def load(context):
    import abacus

    frame = abacus.Frame(context.model)
    context.ran_on("cpu")
    return lambda feeds: {"y": frame.slide(feeds["x"])}
