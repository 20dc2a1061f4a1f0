"""A model is the weight of one convolution."""


def import_sdk():
    import torch

    return torch.__version__


def load(context):
    import numpy
    import torch

    weight = torch.from_numpy(numpy.load(context.model) * context.options.get("scale", 1)).cuda()
    conv2d = torch.nn.functional.conv2d
    return lambda feeds: {"y": conv2d(torch.from_numpy(feeds["x"]).cuda(), weight).cpu().numpy()}
