"""InferenceSession, with arrays, OrtValues or an IOBinding."""

from ..recording import ModelFiles, Unrecordable, onnx_files, source_of, start_of, tag, tagged, watch
from ..sdks.onnxruntime import LEVELS, PROVIDERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..recording import Watching

_LEVELS = {level: name for name, level in LEVELS.items() if name != "all"}
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "str"}


def attach(onnxruntime: "Any") -> None:
    session, binding = onnxruntime.InferenceSession, getattr(onnxruntime, "IOBinding", None)
    watch(onnxruntime.SessionOptions, "add_session_config_entry", _configure)
    watch(session, "__init__", _load)
    for name in ("run", "run_async", "run_with_ort_values"):
        watch(session, name, _run)
    watch(session, "run_with_iobinding", _run_bound)
    watch(binding, "bind_cpu_input", _bind)
    watch(binding, "bind_ortvalue_input", _bind)
    watch(binding, "bind_input", _bind_address)
    watch(binding, "clear_binding_inputs", _unbind)


def _configure(settings: "Any", key: str, value: str) -> "Watching":
    yield
    tag(settings, dict(tagged(settings) or {}, **{key: value}))


def _load(
    session: "Any", path_or_bytes: "Any", sess_options: "Any" = None, *_: "Any", **keywords: "Any"
) -> "Watching":
    yield
    source = source_of(path_or_bytes)
    is_ort = start_of(source)[4:8] == b"ORTM"
    files = ModelFiles({"model.ort": source}, "model.ort") if is_ort else onnx_files(source)
    options, threads = {}, None  # type: Dict[str, Any], Any
    if sess_options is not None:
        level = str(sess_options.graph_optimization_level).rpartition(".")[2]
        options = {"optimization": _LEVELS[level]} if level in _LEVELS else {}
        options.update({"config": tagged(sess_options)} if tagged(sess_options) else {})
        threads = sess_options.intra_op_num_threads or None
    if keywords.get("disabled_optimizers"):
        options["disabled_optimizers"] = sorted(keywords["disabled_optimizers"])
    # Azure's provider comes first in a plain build's list, and takes no ordinary node.
    provider = next(each for each in session.get_providers() if each != "AzureExecutionProvider")
    device = next((kind for kind in PROVIDERS if PROVIDERS[kind] == provider), provider)
    tag(session, files.run_by("onnxruntime", options=options, threads=threads, device=device))


def _run(
    session: "Any", output_names: "Any" = None, input_feed: "Any" = None, *_: "Any", **keywords: "Any"
) -> "Watching":
    feeds = keywords.get("input_dict_ort_values", input_feed)

    def inputs() -> "Dict[str, Any]":
        types = {each.name: each.type for each in session.get_inputs()}
        given = {name: value for name, value in feeds.items() if value is not None}
        return {name: _array(name, value, types.get(name, "tensor(float)")) for name, value in given.items()}

    if tagged(session):
        yield from tagged(session).inference([_shape(feeds[name]) for name in sorted(feeds)], inputs)


def _shape(value: "Any") -> "Any":
    shape = getattr(value, "shape", None)
    return shape() if callable(shape) else shape


def _array(name: str, value: "Any", kind: str) -> "Any":
    """A list takes the type that the model declares."""
    import numpy

    if "seq(" in kind or "map(" in kind:
        raise Unrecordable("the input '{}' is a sequence or a map".format(name))
    if callable(value):
        return value()
    if isinstance(value, (list, tuple)):
        return numpy.array(value, _TYPES.get(kind) or kind.rpartition("(")[2].rstrip(")"))
    return value.numpy() if hasattr(value, "numpy") else value


def _bind(binding: "Any", name: str, arr_on_cpu: "Any" = None, ortvalue: "Any" = None) -> "Watching":
    yield
    tag(binding, dict(tagged(binding) or {}, **{name: arr_on_cpu if ortvalue is None else ortvalue}))


def _bind_address(
    binding: "Any",
    name: str,
    device_type: str,
    device_id: int,
    element_type: "Any",
    shape: "Any",
    buffer_ptr: int,
) -> "Watching":
    """It is read just before the session reads it, so the program must have kept it."""

    def read() -> "Any":
        import ctypes

        import numpy

        if device_type != "cpu" or isinstance(element_type, int):
            raise Unrecordable("the input '{}' is bound to an address that cannot be read".format(name))
        size = numpy.dtype(element_type).itemsize * int(numpy.prod(shape))
        return numpy.frombuffer(ctypes.string_at(buffer_ptr, size), element_type).reshape(shape)

    vars(read)["shape"] = tuple(shape)
    yield from _bind(binding, name, read)


def _unbind(binding: "Any") -> "Watching":
    yield
    tag(binding, {})


def _run_bound(session: "Any", iobinding: "Any", run_options: "Any" = None) -> "Watching":
    yield from _run(session, None, tagged(iobinding) or {})
