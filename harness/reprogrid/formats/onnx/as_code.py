"""A small model as Python source. An SDK comes without the onnx package, so the source writes protobuf."""

import keyword
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from reprogrid.formats.literals import NoLiteral, array_code, dtype_name, list_code, number, packed
from reprogrid.formats.onnx import storage, walk
from reprogrid.support.formatting import LINE

_MOST_NODES = 20
_WRITER = """\
# A writer of protobuf, so that the onnx package is not needed. The keys are the field numbers of onnx.proto.
varint = lambda n: bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)
sized = lambda k, data: varint(8 * k + 2) + varint(len(data)) + data
pack = lambda v: v.encode() if type(v) is str else proto(v) if type(v) is dict else v
"""
_FIELD = "field = lambda k, v: varint(8 * k) + varint(v % 2**64) if type(v) is int else sized(k, pack(v))\n"
_FIELD_OR_FLOAT = """\
other = lambda k, v: varint(8 * k + 5) + np.float32(v).tobytes() if type(v) is float else sized(k, pack(v))
field = lambda k, v: varint(8 * k) + varint(v % 2**64) if type(v) is int else other(k, v)
"""
_PROTO = (
    'proto = lambda m: b"".join(field(k, v) for k in m for v in (m[k] if type(m[k]) is list else [m[k]]))\n'
)
_NODE = "node = lambda op, inputs, outputs: {1: inputs, 2: outputs, 4: op}\n"
# An attribute's value goes into the field after the number of its type, and a list's type is 5 higher.
_NODE_WITH_ATTRIBUTES = """\
kind = lambda v: 5 + kind(v[0]) if type(v) is list else {float: 1, int: 2, str: 3, dict: 4, bytes: 5}[type(v)]
node = lambda op, i, o, **kw: {1: i, 2: o, 4: op, \
5: [{1: k, 20: kind(v), kind(v) + 1: v} for k, v in kw.items()]}
"""
_TENSOR = "tensor = lambda name, a: {1: list(a.shape), 2: TYPES[a.dtype.name], 8: name, 9: a.tobytes()}\n"
_VALUE = (
    "value = lambda name, dtype, shape: {1: name, 2: {1: {1: TYPES[dtype], 2: {1: [DIM for n in shape]}}}}\n"
)
_GRAPH = 'graph = lambda nodes, i, o, weights=[]: proto({1: nodes, 2: "g", 5: weights, 11: i, 12: o})\n'


def as_code(path: Path, *, stand_in: bool, quoted: str) -> str:
    model = storage.load_graph(path)
    if model.functions or len(walk.nodes(model)) > _MOST_NODES:
        raise NoLiteral
    source = _ModelSource(stand_in, quoted)
    nodes, inputs, outputs, weights = source.parts(model.graph)
    opsets = [{1: each.domain, 2: each.version} for each in model.opset_import]
    ends = [f"ins, outs = {list_code(inputs)}, {list_code(outputs)}"]
    whole = f"graph(nodes, ins, outs{', weights' * bool(weights)})"
    lines = [
        *source.subgraphs,
        f"nodes = {list_code(nodes)}",
        *(packed("weights", weights) if weights else []),
        *(ends if len(ends[0]) <= LINE else [*packed("ins", inputs), *packed("outs", outputs)]),
        f"model = proto({{1: {model.ir_version}, 8: {opsets}, 7: {whole}}})"
        f"  # IR version {model.ir_version}, opset {walk.opset(model)}",
    ]
    return "".join(source.helpers()) + "\n" + "\n".join(lines)


class _ModelSource:
    """Notes which helpers the expressions that it gives will need."""

    def __init__(self, stand_in: bool, quoted: str) -> None:
        self._stand_in, self._quoted = stand_in, quoted
        self._types: dict[str, int] = {}
        self._has_attributes = self._has_floats = self._has_tensors = self._has_open_sizes = False
        self.subgraphs: list[str] = []

    def helpers(self) -> Iterator[str]:
        yield from (_WRITER, _FIELD_OR_FLOAT if self._has_floats else _FIELD, _PROTO)
        yield f"TYPES = {self._types}\n"
        yield _NODE_WITH_ATTRIBUTES if self._has_attributes else _NODE
        yield _TENSOR * self._has_tensors
        if self._has_open_sizes:
            yield "dim = lambda n: {1: n} if type(n) is int else {2: n} if n else {}\n"
        yield _VALUE.replace("DIM", "dim(n)" if self._has_open_sizes else "{1: n}")
        yield _GRAPH

    def parts(self, graph: GraphProto) -> list[list[str]]:
        if graph.sparse_initializer:
            raise NoLiteral
        return [
            list(map(self._node, graph.node)),
            list(map(self._value, graph.input)),
            list(map(self._value, graph.output)),
            list(map(self._tensor, graph.initializer)),
        ]

    def _node(self, node: NodeProto) -> str:
        arguments = [ascii(node.op_type), ascii(list(node.input)), ascii(list(node.output))]
        for each in node.attribute:
            name = each.name
            if (
                not (name.isidentifier() and name.isascii())
                or keyword.iskeyword(name)
                or name in ("op", "i", "o")
            ):
                raise NoLiteral
            self._has_attributes = True
            arguments.append(f"{name}={self._attribute(node, each)}")
        more = [f"3: {node.name!a}"] if node.name and node.name in self._quoted else []
        more += [f"7: {node.domain!a}"] if node.domain else []
        call = f"node({', '.join(arguments)})"
        return f"{{**{call}, {', '.join(more)}}}" if more else call

    def _attribute(self, node: NodeProto, attribute: AttributeProto) -> str:
        value = helper.get_attribute_value(attribute)
        if (node.op_type, attribute.name) == ("Cast", "to") and isinstance(value, int):
            return f"TYPES[{self._type(value)}]"
        if not isinstance(value, list):
            return self._item(attribute.name, value)
        if not value:  # nothing would tell its type
            raise NoLiteral
        return f"[{', '.join(self._item(attribute.name, each) for each in value)}]"

    def _item(self, name: str, value: object) -> str:
        if isinstance(value, int):
            return str(value)
        if isinstance(value, float):
            self._has_floats = True
            return number(np.float32(value))
        if isinstance(value, bytes) and value.decode(errors="ignore").encode() == value:
            return ascii(value.decode())
        if isinstance(value, TensorProto):
            return self._tensor(value)
        if not isinstance(value, GraphProto):
            raise NoLiteral
        parts = self.parts(value)[: 4 if value.initializer else 3]
        variable = f"{name}_{len(self.subgraphs) + 1}"
        self.subgraphs.append(f"{variable} = graph({', '.join(map(list_code, parts))})")
        return variable

    def _tensor(self, tensor: TensorProto) -> str:
        if tensor.data_location == TensorProto.EXTERNAL or tensor.data_type == TensorProto.STRING:
            raise NoLiteral
        array = numpy_helper.to_array(tensor)
        self._has_tensors, self._types[dtype_name(array)] = True, tensor.data_type
        return f"tensor({tensor.name!a}, {array_code(array, stand_in=self._stand_in)})"

    def _value(self, value: ValueInfoProto) -> str:
        if not value.HasField("type"):
            return f"{{1: {value.name!a}}}"
        if not value.type.HasField("tensor_type"):
            raise NoLiteral
        declared = value.type.tensor_type
        dtype = self._type(declared.elem_type)
        if not declared.HasField("shape"):
            return f"{{1: {value.name!a}, 2: {{1: {{1: TYPES[{dtype}]}}}}}}"
        shape = [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in declared.shape.dim]
        self._has_open_sizes |= not all(isinstance(each, int) for each in shape)
        return f"value({value.name!a}, {dtype}, {shape!a})"

    def _type(self, element: int) -> str:
        try:
            name = (
                "string" if element == TensorProto.STRING else helper.tensor_dtype_to_np_dtype(element).name
            )
        except KeyError:
            raise NoLiteral from None
        self._types[name] = element
        return repr(name)
