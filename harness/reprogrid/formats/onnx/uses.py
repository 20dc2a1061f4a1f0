"""What a model does with each of its inputs, read from a dry run on inputs that are all ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from onnx import NodeProto

from reprogrid.formats.onnx.dry_run import DryRun, Known, channels, table_size

# Operators that pass on the values of their first input, and those that do so for every input.
_MOVES = frozenset(
    [
        "Abs",
        "Cast",
        "CastLike",
        "Clip",
        "Expand",
        "Flatten",
        "Gather",
        "Identity",
        "Neg",
        "Pad",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    ]
)
_COMBINES = frozenset({"Add", "Concat", "Max", "Min", "Mul", "Sub", "Sum", "Where"})
# Any small number suits these as their first input, and what comes of it is no longer that number.
_ENDS = frozenset(
    [
        "ArgMax",
        "ArgMin",
        "Conv",
        "Div",
        "Gemm",
        "LayerNormalization",
        "MatMul",
        "Mod",
        "Relu",
        "Shape",
        "Sigmoid",
        "Size",
        "Softmax",
        "Tanh",
    ]
)
_COMPARES = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1), ("BatchNormalization", 4)}
_POSITIVE |= {("QuantizeLinear", 1), ("DequantizeLinear", 1)}
# Those whose shape inference refuses inputs that do not fit each other.
_CHECKED = (
    _COMBINES
    | _COMPARES
    | {"And", "Div", "Expand", "Gather", "Gemm", "MatMul", "Or", "Pow", "Reshape", "Slice"}
)
_WORD_LISTS = ("keys_strings", "cats_strings", "pool_strings", "classes_strings")


@dataclass
class InputUse:
    entries: int | None = None  # it holds indices, which must be under this
    is_setting: bool = False  # it may be a size, a count or a divisor
    is_positive: bool = False
    is_zoom: bool = False  # a Resize's scales
    sizes: dict[int, int] = field(default_factory=dict)  # that its axes must have
    words: list[str] = field(default_factory=list)  # that the model knows


def uses(run: DryRun, inputs: Iterable[str]) -> dict[str, InputUse]:
    found = {name: InputUse() for name in inputs}
    sources = {name: {name} for name in found}  # the inputs whose values a tensor holds
    moved = dict(sources)  # those that it holds unchanged
    same = {name: name for name in found}  # the one that also has its shape
    varying = set(found)
    for node, reads in run.steps:
        op = node.op_type
        if varying.intersection(node.input):
            varying.update(filter(None, node.output))
        for place, name in enumerate(node.input):
            is_moved = (op in _MOVES and place == 0) or op == "Concat"
            if name in same and place == 0:
                if op == "ConvInteger" or not varying.intersection(node.input[1:]):  # the rest are weights
                    found[same[name]].sizes |= _sizes(node, reads)
                if op in ("Cast", "Identity", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"):
                    same[node.output[0]] = same[name]
            for each in moved.get(name, ()):
                _note_values(found[each], node, place)
            for output in node.output:
                if is_moved and name in moved:
                    moved[output] = moved.get(output, set()) | moved[name]
                if name in sources and (is_moved or op in _COMBINES):
                    sources[output] = sources.get(output, set()) | sources[name]
            if not (is_moved or op in _COMBINES or op in _COMPARES or (op in _ENDS and place == 0)):
                for each in sources.get(name, ()):
                    _note_index(found[each], node, reads, place)
    return found


def is_conclusive(run: DryRun, inputs: Iterable[str]) -> bool:
    """Whether a dry run would have objected, had two dimensions differed that must be equal."""
    varying = set(inputs)
    for node, _ in run.steps:
        if read := varying.intersection(node.input):
            varying.update(filter(None, node.output))
            if node.op_type == "Einsum" or (len(read) > 1 and node.op_type not in _CHECKED):
                return False
    return run.is_whole


def _note_values(use: InputUse, node: NodeProto, place: int) -> None:
    use.is_positive |= (node.op_type, place) in _POSITIVE
    use.is_zoom |= node.op_type in ("Resize", "Upsample") and place == min(2, len(node.input) - 1)
    for attribute in node.attribute:
        if attribute.name in _WORD_LISTS:
            use.words += [word.decode(errors="replace") for word in attribute.strings]


def _note_index(use: InputUse, node: NodeProto, reads: list[Known], place: int) -> None:
    if not (size := table_size(node, reads, place)):
        use.is_setting = True
        return
    ones = reads[place].value  # what became of them shows any offset that the model adds
    entries = size - max(int(ones.max()) - 1, 0) if ones is not None and ones.size else size
    use.entries = max(1, min(entries, use.entries or entries))


def _sizes(node: NodeProto, reads: list[Known]) -> dict[int, int]:
    if wanted := channels(node, reads):
        return {1: wanted}
    if node.op_type in ("MatMul", "Gemm") and len(reads) > 1 and len(weight := reads[1].shape or ()) == 2:
        flags = {each.name: each.i for each in node.attribute}
        if (inner := weight[bool(flags.get("transB"))]) and not flags.get("transA"):
            return {len(reads[0].shape or ()) - 1: inner}
    return {}
