"""Follow some inputs through a model without running it, to learn whether it would take them.

Every tensor gets its shape, and a small one its value. No SDK is asked, so the answer is the same on
every machine and cannot come from the release under test.
"""

import math
import warnings
from collections import ChainMap
from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from reprogrid.formats.onnx import storage, walk
from reprogrid.formats.onnx.walk import subgraphs
from reprogrid.verdict.arrays import Array, Arrays

Shape = tuple[int | None, ...]

_SMALL = 4096  # elements
_HUGE = 1 << 28
_COMPUTED = frozenset(
    [
        "Abs",
        "Add",
        "And",
        "Cast",
        "Ceil",
        "Clip",
        "Concat",
        "Constant",
        "ConstantOfShape",
        "CumSum",
        "Div",
        "Equal",
        "Expand",
        "Flatten",
        "Floor",
        "Gather",
        "GatherElements",
        "GatherND",
        "Greater",
        "GreaterOrEqual",
        "Identity",
        "Less",
        "LessOrEqual",
        "Max",
        "Min",
        "Mod",
        "Mul",
        "Neg",
        "Not",
        "Or",
        "Pow",
        "Range",
        "Reciprocal",
        "ReduceMax",
        "ReduceMin",
        "ReduceProd",
        "ReduceSum",
        "Reshape",
        "ScatterElements",
        "ScatterND",
        "Slice",
        "Split",
        "Sqrt",
        "Squeeze",
        "Sub",
        "Tile",
        "Transpose",
        "Unsqueeze",
        "Where",
    ]
)
# For each operator that looks up: which input holds the indices, and which the table.
_LOOKUPS = {
    "Gather": {1: 0},
    "GatherElements": {1: 0},
    "GatherBlockQuantized": {1: 0},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
    "QEmbedLayerNormalization": {0: 2, 1: 4},
}


@dataclass(frozen=True)
class Known:
    type: TypeProto | None = None
    value: Array | None = None  # if it is small
    whole: Any = None  # its value of any size, or a sequence's list

    @property
    def shape(self) -> Shape | None:
        if self.type is None or not self.type.tensor_type.HasField("shape"):
            return None
        dims = self.type.tensor_type.shape.dim
        return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)

    @property
    def size(self) -> int | None:
        sizes = [size for size in self.shape or () if size is not None]
        return math.prod(sizes) if self.shape is not None and len(sizes) == len(self.shape) else None


@dataclass
class DryRun:
    objections: set[str] = field(default_factory=set)  # the nodes that would fail, by their outputs
    steps: list[tuple[NodeProto, list[Known]]] = field(default_factory=list)  # each node, and what it reads
    is_whole: bool = True  # every tensor's shape was found
    progress: float = math.inf  # the nodes up to the first objection
    taken: set[str] = field(default_factory=set)  # the branches that surely run, if a Tracer made it


Scope = MutableMapping[str, Known]


class DryRunner:
    def __init__(self, model: ModelProto, folder: Path) -> None:
        if model.functions:
            with suppress(onnx.checker.ValidationError, RuntimeError, ValueError):
                model = onnx.inliner.inline_local_functions(model)
        self.model, self.folder = model, folder
        others = [each for each in model.opset_import if each.domain not in ("", "ai.onnx")]
        self.opsets = [helper.make_opsetid("", walk.opset(model)), *others]
        self._answers: dict[object, list[Known] | None] = {}

    def __call__(self, inputs: Arrays, *, only_shapes: bool = False) -> DryRun:
        run, given = DryRun(), self._given(inputs)
        given = {name: Known(each.type) for name, each in given.items()} if only_shapes else given
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self._graph(self.model.graph, {}, given, run)
        return run

    def _given(self, inputs: Arrays) -> dict[str, Known]:
        return {name: known(each) for name, each in inputs.items()}

    def _graph(self, graph: GraphProto, outer: Scope, given: Scope, run: DryRun) -> list[Known]:
        scope = ChainMap({each.name: self._weight(each) for each in graph.initializer} | dict(given), outer)
        declared = {each.name: each.type for each in (*graph.value_info, *graph.output)}
        for node in graph.node:
            reads = [scope.get(name, Known()) for name in node.input]
            run.steps.append((node, reads))
            found = (
                self._control(node, reads, scope, run) if any(subgraphs(node)) else self._node(node, reads)
            )
            if found is None:
                run.objections.add(" ".join(node.output))
                run.progress = min(run.progress, len(run.steps))
            for name, output in zip(node.output, found or [Known()] * len(node.output), strict=False):
                if name and output.size is None:
                    run.is_whole = False
                if name and output.type is None and name in declared:
                    output = Known(declared[name], whole=output.whole)
                scope[name] = output
        return [scope.get(each.name, Known()) for each in graph.output]

    def _control(self, node: NodeProto, reads: list[Known], scope: Scope, run: DryRun) -> list[Known]:
        """The branch that is taken, or a loop's first turn."""
        bodies = {each.name: each.g for each in node.attribute if each.HasField("g")}
        if node.op_type == "If" and len(bodies) == 2 and reads:
            if (condition := reads[0].value) is not None:
                return self._graph(
                    bodies["then_branch" if condition.any() else "else_branch"], scope, {}, run
                )
            first, second = (self._graph(body, scope, {}, run) for body in bodies.values())
            return [Known(a.type if a.type == b.type else None) for a, b in zip(first, second, strict=False)]
        for body in bodies.values():
            first_turn = [known(np.array(0)), known(np.array(True)), *reads[2:]] * (node.op_type == "Loop")
            given = {each.name: Known(each.type) for each in body.input}
            self._graph(body, scope, given | dict(zip(given, first_turn, strict=False)), run)
        return []

    def _weight(self, tensor: TensorProto) -> Known:
        value = None
        if math.prod(tensor.dims) <= _SMALL and tensor.data_type != TensorProto.STRING:
            with suppress(ValueError, KeyError, TypeError, OSError):
                value = np.array(storage.values(tensor, self.folder))
        return Known(helper.make_tensor_type_proto(tensor.data_type, tensor.dims), value, value)

    def _node(self, node: NodeProto, reads: list[Known]) -> list[Known] | None:
        """None if it would fail. Most nodes read the same in every run, and as the next layer's do."""
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            return [self._weight(node.attribute[0].t)]
        key = (
            (node.domain, node.op_type, *map(bool, node.output), None, *map(bool, node.input)),
            tuple(each.SerializeToString() for each in node.attribute),
            tuple(each.type and each.type.SerializeToString() for each in reads),
            tuple(None if each.value is None else each.value.tobytes() for each in reads),
        )
        if key not in self._answers:
            try:
                self._answers[key] = None if _is_refused(node, reads) else self._outputs(node, reads)
            except (onnx.shape_inference.InferenceError, IndexError, ValueError):
                self._answers[key] = None
        return self._answers[key]

    def _outputs(self, node: NodeProto, reads: list[Known]) -> list[Known] | None:
        named = {name: each for name, each in zip(node.input, reads, strict=True) if name}
        types = {name: each.type for name, each in named.items() if each.type is not None}
        values = {name: each.value for name, each in named.items() if each.value is not None}
        domain = "" if walk.is_standard(node) else node.domain
        if len(types) < len(named):
            return []
        if node.op_type in ("Shape", "Size") and reads[0].size is not None:
            sizes = np.array(reads[0].shape, np.int64)
            span = slice(_attribute(node, "start", 0), _attribute(node, "end", sizes.size))
            return [known(sizes[span] if node.op_type == "Shape" else np.array(sizes.prod()))]
        if not onnx.defs.has(node.op_type, domain):
            return []
        graph = helper.make_graph(
            [node],
            "one",
            [helper.make_value_info(name, each) for name, each in types.items() if name not in values],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
            [numpy_helper.from_array(value, name) for name, value in values.items()],
        )
        alone = ModelProto(ir_version=onnx.IR_VERSION, opset_import=self.opsets, graph=graph)
        try:
            outputs = onnx.shape_inference.infer_shapes(alone, strict_mode=True).graph.output
        except (onnx.checker.ValidationError, RuntimeError):
            return []
        inferred = {each.name: each.type for each in outputs if each.type.WhichOneof("value")}
        found = [Known(inferred.get(name)) for name in node.output]
        is_reshaped = node.op_type == "Reshape" and None not in (found[0].size, reads[0].size)
        if any((each.size or 0) > _HUGE for each in found) or (
            is_reshaped and found[0].size != reads[0].size
        ):
            return None
        is_small = all(each.size is not None and each.size <= _SMALL for each in found)
        if not (is_small and not domain and node.op_type in _COMPUTED and len(values) == len(named)):
            return found
        from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none

        try:
            results = ReferenceEvaluator(alone).run(None, {})
        except (RuntimeError, TypeError, KeyError, AttributeError):  # it lacks this form of the operator
            return found
        results = [np.asarray(each) for each in results]
        return [Known(a.type, b, b) if b.shape == a.shape else a for a, b in zip(found, results, strict=True)]


def table_size(node: NodeProto, reads: list[Known], place: int) -> int | None:
    """How many entries the node's input at this place can index, if it holds indices."""
    table = _LOOKUPS.get(node.op_type, {}).get(place)
    shape = reads[table].shape if table is not None and table < len(reads) else None
    axis = _attribute(node, "axis", _attribute(node, "gather_axis", 0))
    return shape[axis] if shape and -len(shape) <= axis < len(shape) else None


def channels(node: NodeProto, reads: list[Known]) -> int | None:
    """How many the node's first input must have, if it is a convolution."""
    place = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}.get(node.op_type, len(reads))
    if place >= len(reads) or not (shape := reads[place].shape) or len(shape) < 3:
        return None
    return (
        shape[0] if node.op_type == "ConvTranspose" else shape[1] and shape[1] * _attribute(node, "group", 1)
    )


def _is_refused(node: NodeProto, reads: list[Known]) -> bool:
    """What shape inference lets through."""
    for place, value in enumerate(each.value for each in reads):
        size = table_size(node, reads, place)
        if size is not None and value is not None and ((value >= size) | (value < -size)).any():
            return True
    shapes = [each.shape or () for each in reads]
    if (wanted := channels(node, reads)) and len(shapes[0]) > 1 and shapes[0][1] not in (None, wanted):
        return True
    if _is_under_the_kernel(node, shapes):
        return True
    if node.op_type == "Gemm" and len(shapes[0]) == len(shapes[1]) == 2:
        inner = {shapes[0][1 - _attribute(node, "transA", 0)], shapes[1][_attribute(node, "transB", 0)]}
        return len(inner - {None}) > 1
    divisor = reads[1].value if node.op_type in ("Div", "Mod") else None
    is_empty = any(size is not None and size < 0 for shape in shapes for size in shape)
    return is_empty or (divisor is not None and divisor.dtype.kind in "iu" and not divisor.all())


def _is_under_the_kernel(node: NodeProto, shapes: list[Shape]) -> bool:
    if node.op_type not in ("Conv", "MaxPool", "AveragePool"):
        return False
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if given.get("auto_pad", b"").startswith(b"SAME") or given.get("ceil_mode"):
        return False
    kernel = given.get("kernel_shape") or (shapes[1][2:] if len(shapes) > 1 else ())
    pads = given.get("pads") or [0] * 2 * len(kernel)
    return any(
        size is not None and width is not None and size + pads[axis] + pads[axis + len(kernel)] < width
        for axis, (size, width) in enumerate(zip(shapes[0][2:], kernel, strict=False))
    )


def known(array: Array) -> Known:
    is_text = array.dtype.kind == "U"
    element = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
    is_kept = array.size <= _SMALL and not is_text
    return Known(helper.make_tensor_type_proto(element, array.shape), array if is_kept else None, array)


def _attribute(node: NodeProto, name: str, default: int) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), default)
