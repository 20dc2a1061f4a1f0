"""OpenCV DNN. Options: `fusion` and `winograd`, each true or false."""

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List, Optional

    from ..inference import Arrays, Context, Infer

_NOT_FOUND = "(-204"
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
        if net.empty():  # as the engine of OpenCV 5 is once its fusion is turned off
            context.broken("this OpenCV drops the model when it is given the option " + name)
    if context.device == "cuda" and cv2.cuda.getCudaEnabledDeviceCount() > 0:
        net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)
        net.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)
        context.ran_on("cuda")
    else:
        context.ran_on("cpu")
    names = list(context.outputs) or list(net.getUnconnectedOutLayersNames())
    known_as = _as_expected(names, context)

    def infer(feeds: "Arrays") -> "Arrays":
        for name, array in feeds.items():
            # Only inputs in the model's own layout come with declared outputs.
            if array.ndim == 4 and context.outputs and context.model.lower().endswith(".tflite"):
                context.blocked(
                    "OpenCV takes a LiteRT model's images with the channels first. Give such 'inputs'."
                )
            try:
                # Up to 4.10 a bare 3-D array is taken for an image with channels.
                net.setInput(cv2.Mat(array, wrap_channels=False) if hasattr(cv2, "Mat") else array, name)
            except cv2.error as error:
                # The harness has checked the names for a model that declares them.
                if not context.outputs and _NOT_FOUND in str(error):
                    context.broken("the model has no input '{}'. Correct 'inputs'.".format(name))
                raise
        outputs = [net.forward(names[0])] if len(names) == 1 else net.forward(names)
        # A Mat has few types, and layers compute in float32 whatever the model says.
        return {
            name: context.as_declared(name, _with_rank(array, context.outputs.get(name)))
            for name, array in zip(known_as, outputs)
        }

    return infer


def _read(cv2: "Any", context: "Context") -> "Any":
    if context.model.lower().endswith(".onnx"):
        return cv2.dnn.readNetFromONNX(context.model)
    if context.model.endswith(".prototxt") and not hasattr(cv2.dnn, "readNetFromCaffe"):
        context.blocked("this OpenCV has no Caffe importer; use a release before 5")
    return cv2.dnn.readNet(context.model, context.weights or "")


def _as_expected(layers: "List[str]", context: "Context") -> "List[str]":
    """Caffe names an output after its blob, and OpenCV after its layer. `expected` may use either."""
    blobs = {}
    if context.model.endswith(".prototxt"):
        with open(context.model, encoding="utf-8", errors="replace") as file:
            text = re.sub("#.*", "", file.read())
        for layer in re.split(r"\blayers?\s*:?\s*\{", text)[1:]:
            names, tops = (
                re.findall(r"\b" + key + r"""\s*:\s*["'](.*?)["']""", layer) for key in ("name", "top")
            )
            blobs.update({name: tops[0] for name in names if tops and tops[0] in context.expected_types})
    return [name if name in context.expected_types else blobs.get(name, name) for name in layers]


def _with_rank(array: "Any", rank: "Optional[int]") -> "Any":
    """Before 5, a Mat has at least two dimensions. That is its format, not a wrong shape."""
    if rank == 0 and array.size == 1:
        return array.reshape(())
    if rank == 1 and array.ndim == 2 and 1 in array.shape:
        return array.reshape(-1)
    return array
