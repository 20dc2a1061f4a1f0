"""cv2.dnn: a Net from any of the readNet functions, and the Model classes that wrap one."""

import functools
import os

from ..recording import ModelFiles, onnx_files, source_of, watch
from ..sdks.opencv import SWITCHES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Optional, Sequence

    from ..recording import Watching

# Each reader's files in its own order, named so that `readNet` knows them.
_READERS = {
    "ONNX": (".onnx",),
    "Caffe": (".prototxt", ".caffemodel"),
    "Darknet": (".cfg", ".weights"),
    "Tensorflow": (".pb", ".pbtxt"),
    "TFLite": (".tflite",),
    "Torch": (".t7",),
    "ModelOptimizer": (".xml", ".bin"),
}
_FRAMEWORKS = {name.lower(): name for name in _READERS}
_FRAMEWORKS.update(dldt="ModelOptimizer", openvino="ModelOptimizer")
# The keywords by which the readers take a first and a second file.
_KEYWORDS = (
    "onnxFile buffer prototxt bufferProto cfgFile bufferCfg xml bufferModelConfig model bufferModel "
    "caffeModel darknetModel bin bufferWeights config bufferConfig"
)
_MODELS = {
    "Model": "predict",
    "ClassificationModel": "classify",
    "DetectionModel": "detect",
    "SegmentationModel": "segment",
    "KeypointsModel": "estimate",
}
_PREPROCESSING = ("scale", "size", "mean", "swapRB", "crop")


class _Net:
    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self.options = {}  # type: Dict[str, bool]
        self.inputs = {}  # type: Dict[str, Any]  # each one's blob, scale and mean
        self.preprocessing = {}  # type: Dict[str, Any]  # of a Model
        self._recorded = None  # type: Any

    def recorded(self) -> "Any":
        self._recorded = self._recorded or self.files.run_by("opencv", options=self.options)
        return self._recorded

    def switch(self, option: str, value: bool) -> None:
        self.options, self._recorded = dict(self.options, **{option: bool(value)}), None


# By id, since these objects take no weak reference. Whatever makes one resets its entry.
_nets = {}  # type: Dict[int, Optional[_Net]]


def attach(cv2: "Any") -> None:
    dnn = getattr(cv2, "dnn", None)
    net = getattr(cv2, "dnn_Net", None) or getattr(dnn, "Net", None)
    if net is None:
        return
    watch(net, "__init__", _create)
    watch(net, "setInput", _set_input)
    for name in ("forward", "forwardAndRetrieve", "forwardAsync"):
        watch(net, name, _forward)
    for option, name in SWITCHES.items():
        watch(net, name, _given(_switch, option))
    watch(dnn, "readNet", _read_any)
    for name in _READERS:
        watch(dnn, "readNetFrom" + name, _given(_read, name))
    for name, method in _MODELS.items():
        watch(getattr(dnn, name, None), "__init__", _create_model)
        watch(getattr(dnn, name, None), method, _given(_predict, dnn))
    watch(getattr(dnn, "Model", None), "setInputParams", _set_preprocessing)
    for name in _PREPROCESSING:
        watch(getattr(dnn, "Model", None), "setInput" + name[0].upper() + name[1:], _given(_set_one, name))


def _given(watcher: "Any", first: "Any") -> "Any":
    return functools.update_wrapper(functools.partial(watcher, first), watcher)


def _sources(arguments: "Sequence[Any]", keywords: "Dict[str, Any]") -> "Any":
    given = list(arguments) + [keywords[name] for name in _KEYWORDS.split() if name in keywords]
    return [source_of(each) for each in given if not isinstance(each, (int, type(None)))]


def _net(reader: str, sources: "Sequence[Any]") -> _Net:
    if reader == "ONNX":
        return _Net(onnx_files(sources[0]))
    names = {"model" + suffix: source for suffix, source in zip(_READERS[reader], sources) if source}
    first, last = "model" + _READERS[reader][0], "model" + _READERS[reader][-1]
    return _Net(ModelFiles(names, first, last if last != first and last in names else None))


def _any_net(sources: "Sequence[Any]", framework: str = "") -> _Net:
    """As `readNet` takes them: two paths in either order, or a framework's name and buffers."""
    if len(sources) > 1 and isinstance(sources[1], bytes):
        framework, sources = sources[0], sources[1:]
    suffixes = ["" if isinstance(each, bytes) else os.path.splitext(each)[1].lower() for each in sources[:2]]
    named = framework or (sources[2] if len(sources) > 2 and isinstance(sources[2], str) else "")
    by_suffix = [name for name in _READERS if set(suffixes).intersection(_READERS[name])]
    reader = _FRAMEWORKS.get(named.lower()) or (by_suffix or ["Torch"])[0]
    is_swapped = suffixes[0] in _READERS[reader][1:] or suffixes[1:] == list(_READERS[reader][:1])
    if isinstance(sources[0], bytes):  # the weights come first
        is_swapped = reader in ("Caffe", "Darknet", "ModelOptimizer")
    return _net(reader, sources[1::-1] if is_swapped else sources[:2])


def _read(reader: str, *arguments: "Any", **keywords: "Any") -> "Watching":
    key = id((yield))
    _nets[key] = None
    _nets[key] = _net(reader, _sources(arguments, keywords))


def _read_any(*arguments: "Any", **keywords: "Any") -> "Watching":
    key = id((yield))
    _nets[key] = None
    _nets[key] = _any_net(_sources(arguments, keywords), keywords.get("framework", ""))


def _create(net: "Any", *_: "Any") -> "Watching":
    yield
    _nets.pop(id(net), None)


def _create_model(wrapper: "Any", *arguments: "Any", **keywords: "Any") -> "Watching":
    yield
    _nets[id(wrapper)] = None
    network = keywords.get("network", arguments[0] if arguments else None)
    if not hasattr(network, "setInput"):
        _nets[id(wrapper)] = _any_net(_sources(arguments, keywords))
        return
    inner = _nets.get(id(network))
    _nets[id(wrapper)] = inner and _Net(inner.files)


def _switch(option: str, net: "Any", *arguments: "Any", **keywords: "Any") -> "Watching":
    yield
    known = _nets.get(id(net))
    if known:
        known.switch(option, *(list(arguments) + list(keywords.values())))


def _set_input(
    net: "Any", blob: "Any", name: str = "", scalefactor: float = 1.0, mean: "Any" = None
) -> "Watching":
    yield
    known = _nets.get(id(net))
    if known:
        known.inputs[name] = blob, scalefactor, mean


def _forward(net: "Any", *_: "Any", **__: "Any") -> "Watching":
    known = _nets.get(id(net))
    if known and known.inputs and known.recorded():
        given = known.inputs
        yield from known.recorded().inference(
            [getattr(given[name][0], "shape", None) for name in sorted(given)],
            lambda: {name: _normalised(*given[name]) for name in given},
        )


def _normalised(blob: "Any", scale: float, mean: "Any") -> "Any":
    import numpy

    blob = numpy.asarray(blob.get() if hasattr(blob, "get") else blob)  # a UMat
    if scale == 1 and not numpy.any(mean):
        return blob
    means = numpy.append(0 if mean is None else mean, numpy.zeros(blob.shape[1]))[: blob.shape[1]]
    return ((blob - means.reshape([-1] + [1] * (blob.ndim - 2))) * scale).astype("float32")


def _set_preprocessing(wrapper: "Any", *arguments: "Any", **keywords: "Any") -> "Watching":
    yield
    known = _nets.get(id(wrapper))
    if known:
        known.preprocessing = dict(zip(_PREPROCESSING, arguments), **keywords)


def _set_one(name: str, wrapper: "Any", *arguments: "Any", **keywords: "Any") -> "Watching":
    """The size may come as a width and a height."""
    result = yield
    known = _nets.get(id(wrapper))
    values = arguments + tuple(keywords[key] for key in ("width", "height", name) if key in keywords)
    _nets[id(result)] = known  # a second handle on the same model, for a chain of calls
    if known:
        known.preprocessing[name] = values if len(values) > 1 else values[0]


def _predict(dnn: "Any", wrapper: "Any", frame: "Any", *_: "Any", **__: "Any") -> "Watching":
    known = _nets.get(id(wrapper))
    if known and known.recorded():
        given = dict(known.preprocessing)
        scale = given.pop("scale", 1.0)

        def inputs() -> "Dict[str, Any]":
            import numpy

            scales = numpy.float32(scale).reshape(-1, 1, 1)  # one, or one for each channel
            blob = dnn.blobFromImage(frame, **given)
            return {"": blob * scales[: blob.shape[1]]}

        yield from known.recorded().inference([given.get("size")], inputs)
