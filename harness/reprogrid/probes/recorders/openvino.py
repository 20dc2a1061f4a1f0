"""Core.compile_model, from 2022 on. A model that the program built or changed is recorded as IR."""

import os
import sys

from ..recording import (
    ModelFiles,
    discard,
    draft,
    note,
    onnx_files,
    source_of,
    start_of,
    tag,
    tagged,
    watch,
)
from ..sdks.openvino import DEVICES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

    from ..recording import Watching

_read = {}  # type: Dict[str, Tuple[int, ModelFiles]]  # by each model's unique name, with its outline then


def attach(api: "Any") -> None:
    if not hasattr(api, "Core"):  # 2022 has it in openvino.runtime
        return
    watch(api.Core, "read_model", _read_model)
    watch(api.Core, "compile_model", _compile)
    watch(api.Core, "import_model", _import)
    watch(api.CompiledModel, "create_infer_request", _create_request)
    watch(api.CompiledModel, "infer_new_request", _infer_once)
    watch(api.InferRequest, "infer", _infer)
    watch(api.InferRequest, "start_async", _infer)
    watch(api.AsyncInferQueue, "__init__", _create_queue)
    watch(api.AsyncInferQueue, "start_async", _infer)


def _files(model: "Any", weights: "Any") -> "Optional[ModelFiles]":
    """None for a format that is replayed as IR."""
    source = source_of(model)
    suffix = "" if isinstance(source, bytes) else os.path.splitext(source)[1].lower()
    if not isinstance(source, bytes) and not os.path.isfile(source):
        return None
    start = start_of(source)
    if start.lstrip().startswith(b"<"):
        beside = os.path.splitext(source)[0] + ".bin" if suffix else ""
        weights = weights.data.tobytes() if hasattr(weights, "element_type") else weights
        weights = source_of(weights) if weights else beside if os.path.isfile(beside) else b""
        return ModelFiles({"model.xml": source, "model.bin": weights}, "model.xml", "model.bin")
    if start[4:8] == b"TFL3" or suffix == ".pb":
        name = "model.pb" if suffix == ".pb" else "model.tflite"
        return ModelFiles({name: source}, name)
    return onnx_files(source) if suffix in ("", ".onnx") else None


def _outline(model: "Any") -> int:
    """It changes with a reshape, with preprocessing, and with any other edit of the graph."""
    ports = [
        (sorted(port.get_names()), str(port.get_partial_shape()), str(port.get_element_type()))
        for port in list(model.inputs) + list(model.outputs)
    ]
    return hash(str([ports, [node.get_name() for node in model.get_ordered_ops()]]))


def _read_model(core: "Any", model: "Any", weights: "Any" = None, *_: "Any", **__: "Any") -> "Watching":
    result = yield
    files = _files(model, weights)
    if files:
        _read[result.get_name()] = _outline(result), files


def _as_ir(model: "Any") -> ModelFiles:
    outline, original = _read.get(model.get_name(), (None, None))
    if original and outline == _outline(model):
        return original
    api = sys.modules["openvino" if hasattr(sys.modules["openvino"], "serialize") else "openvino.runtime"]
    model, place = model.clone(), draft()
    model = model if isinstance(model, api.Model) else api.Model(model)  # ov.compile_model has unwrapped it
    for kind, ports in (("input", model.inputs), ("output", model.outputs)):
        for number, port in enumerate(ports):
            if not port.get_names():
                port.get_tensor().set_names({"{}_{}".format(kind, number)})
    paths = {name: os.path.join(place, name) for name in ("model.xml", "model.bin")}
    try:
        api.serialize(model, paths["model.xml"], paths["model.bin"])
        files = ModelFiles(paths, "model.xml", "model.bin")
    finally:
        discard(place)
    files.name = original.name if original else ""
    return files


def _compile(
    core: "Any", model: "Any", device_name: "Any" = None, config: "Any" = None, **keywords: "Any"
) -> "Watching":
    compiled = yield
    if hasattr(model, "get_ordered_ops"):
        files = _as_ir(model)
    else:
        files = _files(model, keywords.get("weights")) or _as_ir(core.read_model(model))
    given = {str(key): str(value).rpartition(".")[2] for key, value in (config or {}).items()}
    options = {key: given[key] for key in ("PERFORMANCE_HINT",) if key in given}
    threads = 1 if given.get("INFERENCE_NUM_THREADS") == "1" else None
    used = str(device_name or "AUTO")
    if used.startswith("AUTO"):
        used = "CPU"  # where it always starts
    device = next((kind for kind in sorted(DEVICES) if used.startswith(DEVICES[kind])), used)
    recorded = files.run_by("openvino", options=options, threads=threads, device=device)
    tag(compiled, recorded and (recorded, _inputs(compiled)))


def _inputs(compiled: "Any") -> "List[Tuple[List[str], Any]]":
    """The names and the type of each. A port itself would keep the model alive."""
    return [
        (sorted(port.get_names()) or ["input_{}".format(number)], port.get_element_type())
        for number, port in enumerate(compiled.inputs)
    ]


def _import(*_: "Any", **__: "Any") -> "Watching":
    yield
    note("openvino", "a model from import_model is compiled for one release")


def _create_request(compiled: "Any") -> "Watching":
    tag((yield), tagged(compiled))


def _create_queue(queue: "Any", model: "Any", jobs: int = 0) -> "Watching":
    yield
    tag(queue, tagged(model))


def _infer_once(compiled: "Any", inputs: "Any" = None) -> "Watching":
    """Before 2023 it makes its request natively."""
    if inputs is not None:
        yield from _infer(compiled, inputs)


def _infer(request: "Any", inputs: "Any" = None, *_: "Any", **__: "Any") -> "Watching":
    if not tagged(request):
        return
    recorded, ports = tagged(request)
    if hasattr(inputs, "items"):
        values = {_position(key, ports): value for key, value in inputs.items()}
    elif isinstance(inputs, (list, tuple)) and not (len(ports) == 1 and _is_plain(inputs)):
        values = dict(enumerate(inputs))
    else:
        values = {} if inputs is None else {0: inputs}
    for number in set(range(len(ports))) - set(values):  # it was set beforehand
        holder = request[request.get_idle_request_id()] if hasattr(request, "is_ready") else request
        values[number] = holder.get_input_tensor(number)
    yield from recorded.inference(
        [str(getattr(values[number], "shape", None)) for number in sorted(values)],
        lambda: {names[0]: _array(values[number], kind) for number, (names, kind) in enumerate(ports)},
    )


def _is_plain(values: "Any") -> bool:
    """A list of numbers is one input, and a list of arrays is several."""
    return not any(hasattr(each, "shape") for each in values)


def _position(key: "Any", ports: "List[Tuple[List[str], Any]]") -> int:
    if isinstance(key, int):
        return key
    given = {key} if isinstance(key, str) else set(key.get_names())
    found = [number for number, (names, _) in enumerate(ports) if given.intersection(names)]
    return found[0] if found or len(ports) > 1 else 0


def _array(value: "Any", kind: "Any") -> "Any":
    """OpenVINO converts an array to the input's type."""
    import numpy

    is_tensor = hasattr(value, "element_type")
    if kind.get_type_name() == "string":
        return value.str_data if is_tensor else numpy.asarray(value)
    return numpy.asarray(value.data if is_tensor else value, kind.to_dtype())
