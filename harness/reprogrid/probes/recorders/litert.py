"""The Interpreter of LiteRT, tflite_runtime or TensorFlow, by its tensors or by a signature."""

from ..recording import ModelFiles, source_of, tag, tagged, watch
from ..sdks.litert import KERNELS, MODULE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..recording import Watching

_KERNELS = {resolver: name for name, resolver in KERNELS.items() if resolver != "AUTO"}


def attach(api: "Any") -> None:
    def load(
        interpreter: "Any",
        model_path: "Any" = None,
        model_content: "Any" = None,
        experimental_delegates: "Any" = None,
        num_threads: "Any" = None,
        experimental_op_resolver_type: "Any" = None,
        *_: "Any",
        **__: "Any"
    ) -> "Watching":  # fmt: skip
        yield
        files = ModelFiles({"model.tflite": source_of(model_path or model_content)}, "model.tflite")
        resolver = getattr(experimental_op_resolver_type, "name", "AUTO")
        settings = {
            "options": {"kernels": _KERNELS[resolver]} if resolver in _KERNELS else {},
            "threads": num_threads or 1,
            "device": "a delegate" if experimental_delegates else "cpu",
            "env": {MODULE: api.__name__},
        }
        tag(interpreter, (files, settings, {}))

    watch(api.Interpreter, "__init__", load)
    watch(api.Interpreter, "invoke", _invoke)
    watch(getattr(api, "SignatureRunner", None), "__call__", _call)


def _recorded(interpreter: "Any", signature: str = "") -> "Any":
    if not tagged(interpreter):
        return None
    files, settings, known = tagged(interpreter)
    if signature not in known:
        options = dict(settings["options"], **({"signature": signature} if signature else {}))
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
    import numpy

    array = numpy.asarray(value)
    return array.astype(bytes) if array.dtype.kind == "O" else array
