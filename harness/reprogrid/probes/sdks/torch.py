"""PyTorch: an exported program, or TorchScript. Options: `compile`, `method`, `optimize` and `tf32`."""

import importlib.util
import re
import zipfile

from . import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Tuple

    from ..inference import Arrays, Context, Infer

    Call = Tuple[Any, Dict[str, Any]]  # arguments by position and by name
    Loaded = Tuple[Any, Callable[[Arrays], Call]]

_RULES = {"compile": _checks.FLAG, "method": _checks.NAME, "optimize": _checks.FLAG, "tf32": _checks.FLAG}


def import_sdk() -> str:
    return str(importlib.import_module("torch").__version__)


def load(context: "Context") -> "Infer":
    torch = importlib.import_module("torch")
    _checks.options(context, "torch", _RULES)
    if context.device not in ("cpu", "cuda"):
        context.blocked("the torch probe runs on: cpu, cuda")
    if context.device == "cuda" and not torch.cuda.is_available():
        context.broken(
            "this build of torch cannot use the GPU. Check the driver, and that it is no +cpu build."
        )
    torch.set_num_threads(context.threads)
    if "tf32" in context.options:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = context.options["tf32"]
    is_script = _is_torchscript(context)
    model, call_for = (_script if is_script else _program)(torch, context)
    if context.device == "cuda":
        context.computed_in(_precision(torch, model.inlined_graph if is_script else model.graph, context))
    if "method" in context.options and not is_script:
        context.broken("an exported program has no methods. Remove 'method'.")
    if context.options.get("compile"):
        if is_script:
            context.broken("torch.compile takes no TorchScript. Remove 'compile', or export the model.")
        model = torch.compile(model)
    context.ran_on(context.device)

    def infer(feeds: "Arrays") -> "Arrays":
        arguments, keywords = call_for(feeds)
        torch.manual_seed(0)
        with torch.no_grad(), torch.jit.optimized_execution(context.options.get("optimize", True)):
            result = _arrays(torch, model(*arguments, **keywords))
        return (
            {str(key): each for key, each in result.items()}
            if isinstance(result, dict)
            else {"output": result}
        )

    return infer


def _precision(torch: "Any", graph: "Any", context: "Context") -> str:
    """By default cuDNN takes float32 products in TF32, and cuBLAS does not."""
    uses_cudnn = re.search(r"aten(::|\.)\w*(conv|lstm|gru|rnn)", str(graph))
    is_on = torch.backends.cuda.matmul.allow_tf32 or (uses_cudnn and torch.backends.cudnn.allow_tf32)
    return "tf32" if is_on and context.allows_tf32 else "single"


def _is_torchscript(context: "Context") -> bool:
    """By its content. A checkpoint has the same suffixes, and the SDK's refusal would pass for a failure."""
    try:
        with zipfile.ZipFile(context.model) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        names = []
    if any(name.partition("/")[2] == "constants.pkl" and "/" in name for name in names):
        return True
    if any("/aotinductor/" in "/" + name for name in names):
        context.blocked("the model is compiled by AOTInductor, for one release. Run it from a 'script'.")
    if not any(name.endswith(".json") for name in names):
        context.broken(
            "the model is only weights, or is cut short. Save it with torch.export.save or torch.jit.save."
        )
    return False


def _script(torch: "Any", context: "Context") -> "Loaded":
    model = torch.jit.load(context.model, map_location=context.device).eval()
    method = context.options.get("method", "forward")
    if not hasattr(getattr(model, method, None), "schema"):
        context.broken("the model has no {} method. Run it from a 'script'.".format(method))
    parameters = {each.name: each for each in getattr(model, method).schema.arguments[1:]}
    needed = [name for name, each in parameters.items() if not each.has_default_value()]
    kinds = {name: str(each.type).replace("Optional[", "").rstrip("]") for name, each in parameters.items()}
    floats = {
        each.dtype for each in model.state_dict().values() if getattr(each, "is_floating_point", bool)()
    }

    def value(name: str, array: "Any") -> "Any":
        kind = "Tensor" if "[" in name else kinds[name]
        if kind in ("int", "float", "bool", "str", "List[int", "List[float"):
            return array.tolist()
        if kind != "Tensor":
            context.blocked(
                "the input '{}' is no tensor or number. Run the model from a 'script'.".format(name)
            )
        if array.dtype.name == "float64" and floats and torch.float64 not in floats:  # numpy's default
            _checks.fit(context, name, array, "float32", array.shape)
        tensor = torch.from_numpy(array).to(context.device)
        return tensor.bfloat16() if floats == {torch.bfloat16} and tensor.is_floating_point() else tensor

    def call_for(feeds: "Arrays") -> "Call":
        _checks.inputs(context, {name.partition("[")[0] for name in feeds}, parameters, needed)
        given = {name: value(name, array) for name, array in feeds.items() if "[" not in name}
        # The tensors of a list, a tuple or a dictionary are x[0], x[1] or x[key].
        for name in sorted(set(feeds) - set(given)):
            whole, _, key = name[:-1].partition("[")
            given.setdefault(whole, {})[key] = value(name, feeds[name])
        for name in set(given) - set(feeds):
            if not kinds[name].startswith("Dict["):
                items = [given[name][key] for key in sorted(given[name], key=lambda key: (len(key), key))]
                given[name] = tuple(items) if kinds[name].startswith("Tuple[") else items
        return (), given

    return model if method == "forward" else getattr(model, method), call_for


def _program(torch: "Any", context: "Context") -> "Loaded":
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 2):
        context.blocked("the torch probe loads exported programs from release 2.2 on")
    program = importlib.import_module("torch.export").load(context.model)
    if context.device != "cpu" and importlib.util.find_spec("torch.export.passes"):
        # This also moves the tensors that the graph itself creates.
        program = importlib.import_module("torch.export.passes").move_to_device_pass(program, context.device)
    given = [each.arg for each in program.graph_signature.input_specs if each.kind.name == "USER_INPUT"]
    examples = {node.name: node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder"}
    names = [each.name for each in given if not hasattr(each, "value")]  # a constant has one
    pytree = importlib.import_module("torch.utils._pytree")

    def value(name: str, array: "Any") -> "Any":
        example = examples[name]
        if not isinstance(example, torch.Tensor):
            return array.tolist()
        dtype = str(example.dtype).replace("torch.", "").replace("bfloat16", "float32")
        _checks.fit(context, name, array, dtype, [n if isinstance(n, int) else -1 for n in example.shape])
        return torch.from_numpy(array).to(context.device, example.dtype)

    def call_for(feeds: "Arrays") -> "Call":
        _checks.inputs(context, feeds, names, names)
        flat = [
            each.value if hasattr(each, "value") else value(each.name, feeds[each.name]) for each in given
        ]  # type: List[Any]
        arguments, keywords = pytree.tree_unflatten(flat, program.call_spec.in_spec)
        return arguments, keywords

    module = program.module()
    return module if context.device == "cpu" else module.to(context.device), call_for


def _arrays(torch: "Any", value: "Any") -> "Any":
    """Copies in host memory, so a GPU has finished. Types that numpy lacks become float32."""
    if isinstance(value, dict):
        return {key: _arrays(torch, each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_arrays(torch, each) for each in value]
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    value = (
        value.dequantize()
        if value.is_quantized
        else value
        if value.layout == torch.strided
        else value.to_dense()
    )
    if value.is_floating_point() and value.dtype not in (torch.float16, torch.float32, torch.float64):
        value = value.float()
    return value.clone().numpy()
