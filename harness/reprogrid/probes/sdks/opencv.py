"""OpenCV DNN. Options: `fusion` and `winograd`, each true or false."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional

    from ..inference import Arrays, Context, Infer

SWITCHES = {"fusion": "enableFusion", "winograd": "enableWinograd"}


def import_sdk() -> str:
    import cv2

    return str(cv2.__version__)


def load(context: "Context") -> "Infer":
    import cv2

    cv2.setNumThreads(context.threads)
    net = _read(cv2, context)
    for name, value in context.options.items():
        if not hasattr(net, SWITCHES.get(name, "")):
            context.broken("this OpenCV does not take the option " + name)
        if not isinstance(value, bool):
            context.broken("the option {} takes true or false, not {!r}".format(name, value))
        getattr(net, SWITCHES[name])(value)
    if context.device == "cuda" and cv2.cuda.getCudaEnabledDeviceCount() > 0:
        net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)
        net.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)
        context.ran_on("cuda")
    else:
        context.ran_on("cpu")
    names = list(context.outputs) or list(net.getUnconnectedOutLayersNames())

    def infer(feeds: "Arrays") -> "Arrays":
        for name, array in feeds.items():
            # Up to 4.10 a bare 3-D array is taken for an image with channels.
            net.setInput(cv2.Mat(array, wrap_channels=False) if hasattr(cv2, "Mat") else array, name)
        outputs = [net.forward(names[0])] if len(names) == 1 else net.forward(names)
        # A Mat has few types, and layers compute in float32 whatever the model says.
        return {
            name: context.as_declared(name, _with_rank(array, context.outputs.get(name)))
            for name, array in zip(names, outputs)
        }

    return infer


def _read(cv2: "Any", context: "Context") -> "Any":
    if context.model.lower().endswith(".onnx"):
        return cv2.dnn.readNetFromONNX(context.model)
    if context.model.endswith(".prototxt") and not hasattr(cv2.dnn, "readNetFromCaffe"):
        context.blocked("this OpenCV has no Caffe importer; use a release before 5")
    return cv2.dnn.readNet(context.model, context.weights or "")


def _with_rank(array: "Any", rank: "Optional[int]") -> "Any":
    """Before 5, a Mat has at least two dimensions. That is its format, not a wrong shape."""
    if rank == 0 and array.size == 1:
        return array.reshape(())
    if rank == 1 and array.ndim == 2 and 1 in array.shape:
        return array.reshape(-1)
    return array
