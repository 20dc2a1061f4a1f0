"""The Interpreter of LiteRT, tflite_runtime or TensorFlow, and LiteRT's CompiledModel."""

import sys

from ..recording import ModelFiles, source_of, tag, tagged, watch
from ..sdks.litert import KERNELS, MODULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..recording import Watching

_KERNELS = {resolver: name for name, resolver in KERNELS.items() if resolver != "AUTO"}
_NO_SIGNATURE = "<placeholder signature>"  # a CompiledModel's name for the main graph of a model without any


def attach(api: "Any") -> None:
    def load(interpreter: "Any", *arguments: "Any", **keywords: "Any") -> "Watching":
        yield
        names = ("model_path", "model_content", "experimental_delegates", "num_threads")
        given = dict(zip(names + ("experimental_op_resolver_type",), arguments), **keywords)
        resolver = getattr(given.get("experimental_op_resolver_type"), "name", "AUTO")
        settings = {
            "options": {"kernels": _KERNELS[resolver]} if resolver in _KERNELS else {},
            "threads": given.get("num_threads") or 1,
            "device": "a delegate" if given.get("experimental_delegates") else "cpu",
            "env": {MODULE: api.__name__},
        }
        _follow(interpreter, given.get("model_path") or given["model_content"], settings)

    watch(getattr(api, "Interpreter", None), "invoke", _invoke)
    watch(getattr(api, "SignatureRunner", None), "__call__", _call)
    if hasattr(api, "Interpreter"):
        watch(api.Interpreter, "__init__", load)
    for name in ("from_file", "from_buffer"):
        watch(getattr(api, "CompiledModel", None), name, _compile)
    watch(getattr(api, "CompiledModel", None), "run_by_name", _run_by_name)
    watch(getattr(api, "CompiledModel", None), "run_by_index", _run_by_index)


def _follow(runner: "Any", model: "Any", settings: "Dict[str, Any]") -> None:
    tag(runner, (ModelFiles({"model.tflite": source_of(model)}, "model.tflite"), settings, {}))
    _recorded(runner)  # so that it is listed, even if it is never seen to run


def _recorded(runner: "Any", signature: str = "") -> "Any":
    if not tagged(runner):
        return None
    files, settings, known = tagged(runner)
    if signature not in known:
        options = dict(settings["options"], **({"signature": signature} if signature else {"resize": True}))
        known[signature] = files.run_by("litert", **dict(settings, options=options))
    return known[signature]


def _invoke(interpreter: "Any") -> "Watching":
    recorded = _recorded(interpreter)
    if recorded:
        details = interpreter.get_input_details()
        yield from recorded.inference(
            [each["shape"].tolist() for each in details],
            lambda: {each["name"]: _plain(interpreter.get_tensor(each["index"])) for each in details},
        )


def _call(*runners: "Any", **feeds: "Any") -> "Watching":
    """The main graph's inputs go by their tensors' names, as in `invoke`."""
    runner = runners[0]
    is_main = not getattr(runner, "_subgraph_index", 0)
    recorded = _recorded(runner._interpreter, "" if is_main else runner._signature_key)

    def inputs() -> "Dict[str, Any]":
        details = runner.get_input_details()
        return {details[key]["name"] if is_main else key: _plain(value) for key, value in feeds.items()}

    if recorded:
        yield from recorded.inference([list(feeds[key].shape) for key in sorted(feeds)], inputs)


def _plain(value: "Any") -> "Any":
    """Strings come back as objects."""
    array = sys.modules["numpy"].asarray(value)
    return array.astype(bytes) if array.dtype.kind == "O" else array


def _compile(kind: "Any", model: "Any" = None, *_: "Any", **keywords: "Any") -> "Watching":
    """It is replayed by the Interpreter on a CPU, whose kernels it has there."""
    compiled = yield
    given = model or keywords.get("model_path") or keywords["model_data"]
    _follow(compiled, given, {"options": {}, "threads": 1})


def _run_by_name(model: "Any", signature_key: str, input_map: "Any", output_map: "Any") -> "Watching":
    recorded = _recorded(model, "" if signature_key == _NO_SIGNATURE else signature_key)
    details = {name: buffer.get_tensor_details() for name, buffer in input_map.items()}

    def read(name: str) -> "Any":
        shape, dtype = details[name]["shape"], sys.modules["numpy"].dtype(details[name]["dtype"])
        return input_map[name].read(int(sys.modules["numpy"].prod(shape)), dtype.type).reshape(shape)

    if recorded:
        shapes = [list(details[name]["shape"]) for name in sorted(details)]
        yield from recorded.inference(shapes, lambda: {name: read(name) for name in details})


def _run_by_index(
    model: "Any", signature_index: int, input_buffers: "Any", output_buffers: "Any"
) -> "Watching":
    signature = model.get_signature_by_index(signature_index)
    yield from _run_by_name(model, signature["key"], dict(zip(signature["inputs"], input_buffers)), None)
