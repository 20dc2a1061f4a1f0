"""OpenVINO, from 2021 on. Options are properties of the device, such as PERFORMANCE_HINT."""

import importlib
import re

from . import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..inference import Arrays, Context, Infer

_HALF = ("bf16", "f16")
DEVICES = {"cpu": "CPU", "intel-gpu": "GPU", "npu": "NPU", "ncs": "MYRIAD", "ncs2": "MYRIAD"}


def _api() -> "Any":
    """2023.1 and later have openvino.Core, 2022 has openvino.runtime.Core, and 2021 has IECore."""
    import openvino

    if hasattr(openvino, "Core"):
        return openvino
    from importlib.util import find_spec

    return importlib.import_module(
        "openvino.runtime" if find_spec("openvino.runtime") else "openvino.inference_engine"
    )


def import_sdk() -> str:
    text = str(_api().get_version())
    found = re.search(r"20\d\d\.\d+(\.\d+)?", text)  # 2021 puts the API's version in front
    return found.group(0) if found else text


def load(context: "Context") -> "Infer":
    if context.device not in DEVICES:
        context.blocked("the openvino probe runs on: " + ", ".join(sorted(DEVICES)))
    api = _api()
    config = {name: _property(value) for name, value in context.options.items()}
    return _load(api, context, config) if hasattr(api, "Core") else _load_2021(api, context, config)


def _property(value: "Any") -> str:
    return ("YES" if value else "NO") if isinstance(value, bool) else str(value)


def _load(api: "Any", context: "Context", config: "Dict[str, str]") -> "Infer":
    core = api.Core()
    if config:
        try:
            core.set_property(DEVICES[context.device], config)
            core.get_property(DEVICES[context.device], "SUPPORTED_PROPERTIES")  # the plugin reads them now
        except RuntimeError as error:
            context.broken("OpenVINO does not take these options: " + str(error).strip().splitlines()[-1])
    model = (
        core.read_model(context.model, context.weights) if context.weights else core.read_model(context.model)
    )
    if context.device in ("cpu", "intel-gpu"):
        config.setdefault("INFERENCE_PRECISION_HINT", "f32")  # some devices default to 16 bits
    if context.device == "cpu":
        config.setdefault("INFERENCE_NUM_THREADS", str(context.threads))
        if "ENABLE_CPU_PINNING" in core.get_property("CPU", "SUPPORTED_PROPERTIES"):
            config.setdefault("ENABLE_CPU_PINNING", "NO")  # or attempts side by side all take the first cores
    context.phase("compile")
    compiled = core.compile_model(model, DEVICES[context.device], config)
    _require_precision(compiled, context)
    request = compiled.create_infer_request()
    context.ran_on(_device_of(compiled, context.device))
    # Outputs keep the model's order, but not always its names.
    declared = list(context.outputs)
    names = (
        declared if len(declared) == len(compiled.outputs) else [o.get_any_name() for o in compiled.outputs]
    )
    known = {name for port in compiled.inputs for name in port.get_names()}

    def infer(feeds: "Arrays") -> "Arrays":
        if not declared:
            unfed = [port.get_any_name() for port in compiled.inputs if not port.get_names() & set(feeds)]
            _checks.inputs(context, feeds, known, unfed + sorted(known & set(feeds)))
        request.infer(
            {name: array for name, array in feeds.items() if name in known}
        )  # unused inputs are dropped
        return {name: _array(request.get_output_tensor(index), context) for index, name in enumerate(names)}

    return infer


def _array(tensor: "Any", context: "Context") -> "Any":
    """For a type that numpy lacks, `data` holds the bits as if they were of another."""
    kind = tensor.element_type.get_type_name()
    if kind == "string":
        return tensor.str_data.copy()
    if not re.fullmatch("boolean|char|[iu](8|16|32|64)|f(16|32|64)", kind):
        context.blocked("an output is {}, which reprogrid cannot compare. Convert it to f32.".format(kind))
    return tensor.data.copy()


def _require_precision(compiled: "Any", context: "Context") -> None:
    """A processor that lacks a precision computes in 32 bits, without a word."""
    asked = str(context.options.get("INFERENCE_PRECISION_HINT"))
    try:
        used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() if asked in _HALF else asked
    except (RuntimeError, TypeError):
        return  # 2022 cannot say, and refuses a precision that the processor lacks
    if used != asked:
        context.blocked("this device ignores INFERENCE_PRECISION_HINT: " + asked + ". Use one that has it.")


def _device_of(compiled: "Any", asked: str) -> str:
    try:
        used = "".join(compiled.get_property("EXECUTION_DEVICES"))
    except (RuntimeError, TypeError):
        return asked  # older releases cannot say, and never fall back from a named device
    return asked if used.startswith(DEVICES[asked]) else used.lower()


def _load_2021(api: "Any", context: "Context", config: "Dict[str, str]") -> "Infer":
    core = api.IECore()
    if config:
        try:
            core.set_config(config, DEVICES[context.device])
            core.get_metric(DEVICES[context.device], "SUPPORTED_CONFIG_KEYS")  # the plugin reads them now
        except RuntimeError as error:
            context.broken("OpenVINO does not take these options: " + str(error).strip().splitlines()[-1])
    network = (
        core.read_network(context.model, context.weights)
        if context.weights
        else core.read_network(context.model)
    )
    if context.device == "cpu":
        config.setdefault("ENFORCE_BF16", "NO")
        config.setdefault("CPU_THREADS_NUM", str(context.threads))
        config.setdefault("CPU_BIND_THREAD", "NO")
    context.phase("compile")
    executable = core.load_network(network, DEVICES[context.device], config)
    context.ran_on(context.device)
    known = list(network.input_info)

    def infer(feeds: "Arrays") -> "Arrays":
        if not context.outputs:
            _checks.inputs(context, feeds, known, known)
        # This API gives every output as float32 or int32.
        return {name: context.as_declared(name, array) for name, array in executable.infer(feeds).items()}

    return infer
