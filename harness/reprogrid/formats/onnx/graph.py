"""A model with its inputs and its recorded tensors. Candidates share all that they do not change."""

import math
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from reprogrid.formats.onnx.walk import subgraphs
from reprogrid.verdict.arrays import Array, Arrays

# What onnx's checker and shape inference raise for a model that they do not take.
REFUSALS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, ValueError)
_SMALL = 1024  # bytes; shape inference reads weights up to this size, such as a Reshape's target


@dataclass(frozen=True, eq=False)
class Node:
    proto: NodeProto

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and whatever its subgraphs take from outside."""
        return tuple(dict.fromkeys(_reads(self.proto)))

    @cached_property
    def writes(self) -> tuple[str, ...]:
        return tuple(filter(None, self.proto.output))

    @cached_property
    def defines(self) -> frozenset[str]:
        """What it writes, and every tensor of its subgraphs."""
        return frozenset(_defines(self.proto))

    @cached_property
    def key(self) -> bytes:
        return bytes(self.proto.SerializeToString())


@dataclass(frozen=True, eq=False)
class Graph:
    shell: ModelProto  # IR version, opsets, functions, sparse weights
    nodes: tuple[Node, ...]
    weights: Mapping[str, TensorProto]
    overridable: frozenset[str]  # weights that the model also lists as inputs
    steps: tuple[Arrays, ...]  # the inputs of each inference
    outputs: tuple[str, ...]
    types: Mapping[str, ValueInfoProto]
    values: tuple[Arrays, ...] | None = None  # each inference's tensors, as the reference computes them

    @cached_property
    def key(self) -> Hashable:
        weights = tuple(
            (name, tuple(tensor.dims), _small_content(tensor)) for name, tensor in self.weights.items()
        )
        steps = tuple((n, a.shape, zlib.crc32(a.tobytes())) for step in self.steps for n, a in step.items())
        return tuple(node.key for node in self.nodes), weights, len(self.steps), steps, self.outputs

    @property
    def expected(self) -> list[Arrays] | None:
        if self.values is None:
            return None
        found: list[Arrays] = [
            {
                name: array
                for name, array in step.items()
                if name in self.outputs or name.partition("[")[0] in self.outputs
            }
            for step in self.values
        ]
        return found if all(found) else None

    def arrays(self, name: str) -> list[Array] | None:
        """A tensor's value in each inference, if it is known."""
        for source in (self.steps, self.values or ()):
            if source and all(name in step for step in source):
                return [step[name] for step in source]
        return None


def of(model: ModelProto, steps: Sequence[Arrays]) -> Graph:
    graph, shell = model.graph, ModelProto(ir_version=model.ir_version)
    shell.opset_import.extend(model.opset_import)
    shell.functions.extend(model.functions)
    shell.graph.name = "repro"
    shell.graph.sparse_initializer.extend(graph.sparse_initializer)
    return Graph(
        shell=shell,
        nodes=tuple(map(Node, graph.node)),
        weights={tensor.name: tensor for tensor in graph.initializer if tensor.name not in steps[0]},
        overridable=frozenset(value.name for value in graph.input) - steps[0].keys(),
        steps=tuple(steps),
        outputs=tuple(value.name for value in graph.output),
        types={value.name: value for value in (*graph.value_info, *graph.output, *graph.input)},
    )


def to_model(graph: Graph, *, every_tensor: bool = False, skeleton: bool = False) -> ModelProto:
    """`every_tensor` makes each an output, untyped. A `skeleton` takes its large weights as inputs."""
    model = ModelProto()
    model.CopyFrom(graph.shell)
    called = b"".join(node.key for node in graph.nodes)
    if not any(function.name.encode() in called for function in model.functions):
        del model.functions[:]
    model.graph.node.extend(node.proto for node in graph.nodes)
    model.graph.input.extend(declaration(graph, name) for name in graph.steps[0])
    for name, tensor in graph.weights.items():
        left_out = skeleton and weight_size(tensor) > _SMALL
        if not left_out:
            model.graph.initializer.append(tensor)
        if left_out or name in graph.overridable or model.ir_version < 4:
            model.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    if every_tensor:
        names = dict.fromkeys([*graph.outputs, *(name for node in graph.nodes for name in node.writes)])
        used = {*graph.outputs, *(name for node in graph.nodes for name in node.reads)}
        model.graph.output.extend(ValueInfoProto(name=name) for name in names if name in used)
    else:
        model.graph.output.extend(declaration(graph, name) for name in graph.outputs)
    return model


def declaration(graph: Graph, name: str) -> ValueInfoProto:
    """A tensor's type as its values have it. A dimension that was open, or that varies, stays open."""
    declared = graph.types.get(name, ValueInfoProto(name=name))
    if not (arrays := graph.arrays(name)):
        return declared
    first, dims = arrays[0], declared.type.tensor_type.shape.dim
    element = TensorProto.STRING if first.dtype.kind == "U" else helper.np_dtype_to_tensor_dtype(first.dtype)
    if any(array.ndim != first.ndim for array in arrays):
        return helper.make_tensor_value_info(name, element, None)
    shape: list[int | str] = []
    for axis, size in enumerate(first.shape):
        was_open = len(dims) == first.ndim and not dims[axis].HasField("dim_value")
        varies = any(array.shape[axis] != size for array in arrays)
        symbol = (dims[axis].dim_param if was_open else "") or f"{name}_{axis}"
        shape.append(symbol if was_open or varies else size)
    return helper.make_tensor_value_info(name, element, shape)


def with_inferred_types(graph: Graph, *, strict: bool) -> Graph | None:
    """With `strict`, None if the model is invalid."""
    model = to_model(replace(graph, values=None), every_tensor=True, skeleton=True)
    del model.graph.output[:]
    try:
        if strict:
            onnx.checker.check_model(model)
        inferred = onnx.shape_inference.infer_shapes(model, check_type=strict, strict_mode=strict)
    except REFUSALS:
        return None if strict else graph
    # What was declared may say more than inference can, but a pass may have changed the sizes since.
    shaped = {
        each.name: each
        for each in inferred.graph.value_info
        if each.type.tensor_type.HasField("shape") or each.type.HasField("sequence_type")
    }
    return replace(
        graph, types={**{each.name: each for each in inferred.graph.value_info}, **graph.types, **shaped}
    )


def weight_size(tensor: TensorProto) -> int:
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def node_count(graph: Graph) -> int:
    def within(node: NodeProto) -> int:
        return 1 + sum(within(inner) for body in subgraphs(node) for inner in body.node)

    return sum(within(node.proto) for node in graph.nodes)


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for body in subgraphs(node):
        own = {each.name for each in (*body.input, *body.initializer)} | {
            n for inner in body.node for n in inner.output
        }
        used = [
            *(name for inner in body.node for name in _reads(inner)),
            *(each.name for each in body.output),
        ]
        yield from (name for name in used if name not in own)


def _defines(node: NodeProto) -> Iterator[str]:
    yield from node.output
    for body in subgraphs(node):
        yield from (each.name for each in (*body.input, *body.initializer))
        yield from (name for inner in body.node for name in _defines(inner))


def _small_content(tensor: TensorProto) -> bytes:
    return tensor.SerializeToString() if weight_size(tensor) <= _SMALL else b""
