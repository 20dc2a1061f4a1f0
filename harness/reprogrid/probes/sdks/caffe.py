"""pycaffe: a deploy prototxt and its caffemodel. No options."""

import importlib

from . import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..inference import Arrays, Context, Infer


def import_sdk() -> str:
    return str(importlib.import_module("caffe").__version__)


def load(context: "Context") -> "Infer":
    caffe = importlib.import_module("caffe")
    _checks.options(context, "caffe", {})
    if context.device == "cuda":
        caffe.set_device(0)
        caffe.set_mode_gpu()  # aborts where it cannot, and never falls back
    else:
        caffe.set_mode_cpu()
    context.ran_on("cuda" if context.device == "cuda" else "cpu")
    caffe.set_random_seed(0)  # for the fillers, where there are no weights
    net = caffe.Net(context.model, caffe.TEST, weights=context.weights)

    def infer(feeds: "Arrays") -> "Arrays":
        _checks.inputs(context, feeds, net.blobs, net.inputs)
        for name, array in feeds.items():
            net.blobs[name].reshape(*array.shape)
            net.blobs[name].data[...] = array
        return {name: context.as_declared(name, array.copy()) for name, array in net.forward().items()}

    return infer
