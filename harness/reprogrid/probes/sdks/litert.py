"""LiteRT's interpreter on a CPU. Options: `kernels`, `keep_state`, `resize` and `signature`."""

import importlib
import os

from . import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Tuple

    from ..inference import Arrays, Context, Infer

MODULE = "REPROGRID_LITERT_MODULE"  # a recorded model may have run in tflite_runtime or TensorFlow
KERNELS = {"xnnpack": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}
_RULES = {
    "kernels": (", ".join(sorted(KERNELS)), lambda value: value in list(KERNELS)),
    "keep_state": _checks.FLAG,
    "resize": _checks.FLAG,
    "signature": _checks.NAME,
}  # type: Dict[str, _checks.Rule]


def _api() -> "Any":
    return importlib.import_module(os.environ.get(MODULE, "ai_edge_litert.interpreter"))


def import_sdk() -> str:
    return str(getattr(importlib.import_module(_api().__name__.partition(".")[0]), "__version__", ""))


def load(context: "Context") -> "Infer":
    _checks.options(context, "litert", _RULES)
    interpreter, infer = _load(context)
    # Nothing resets a resource variable but a new interpreter.
    has_resources = any(each["op_name"] == "ASSIGN_VARIABLE" for each in interpreter._get_ops_details())
    if not has_resources or context.options.get("keep_state") or context.measured:
        return infer
    unused = [infer]
    return lambda feeds: (unused.pop() if unused else _load(context)[1])(feeds)


def _load(context: "Context") -> "Tuple[Any, Infer]":
    api = _api()
    resolver = getattr(api.OpResolverType, KERNELS[context.options.get("kernels", "xnnpack")])
    interpreter = api.Interpreter(
        model_path=context.model, num_threads=context.threads, experimental_op_resolver_type=resolver
    )
    context.ran_on("cpu")
    if "signature" in context.options:
        return interpreter, _by_signature(interpreter, context)
    inputs = {each["name"]: each for each in interpreter.get_input_details()}
    outputs = {each["name"]: each["index"] for each in interpreter.get_output_details()}
    if len(outputs) < len({each["index"] for each in interpreter.get_output_details()}):
        context.blocked("two of the model's outputs have one name, so only one could be compared")
    shapes = {}  # type: Dict[str, Any]
    # A free dimension is 1 until it is set, which may not suit the model.
    if not any(-1 in each["shape_signature"] for each in inputs.values()):
        interpreter.allocate_tensors()
        shapes = {name: tuple(each["shape"]) for name, each in inputs.items()}

    def infer(feeds: "Arrays") -> "Arrays":
        _checks.inputs(context, feeds, inputs, inputs)
        for name, array in feeds.items():
            dtype, declared = inputs[name]["dtype"].__name__, inputs[name]["shape_signature"].tolist()
            declared = array.shape if context.options.get("resize") else declared
            _checks.fit(context, name, array, "str" if dtype == "bytes_" else dtype.rstrip("_"), declared)
        resized = {name: array.shape for name, array in feeds.items() if array.shape != shapes.get(name)}
        for name, shape in resized.items():
            interpreter.resize_tensor_input(inputs[name]["index"], shape)
        if resized:
            interpreter.allocate_tensors()
            shapes.update(resized)
        if not context.options.get("keep_state"):
            interpreter.reset_all_variables()
        for name, array in feeds.items():
            interpreter.set_tensor(inputs[name]["index"], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in outputs.items()}

    return interpreter, infer


def _by_signature(interpreter: "Any", context: "Context") -> "Infer":
    signatures, name = interpreter.get_signature_list(), context.options["signature"]
    if name not in signatures:
        known = ", ".join(sorted(signatures)) or "none"
        context.broken("the model has no signature '{}'. It has: {}.".format(name, known))
    runner, inputs = interpreter.get_signature_runner(name), signatures[name]["inputs"]

    def infer(feeds: "Arrays") -> "Arrays":
        _checks.inputs(context, feeds, inputs, inputs)
        return dict(runner(**feeds))

    return infer
