"""What a model declares of its outputs, and the precision in which it computes."""

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto

from reprogrid.formats.onnx import walk
from reprogrid.formats.workload import Output, Precision

# ONNX's name in lower case is numpy's, except for these.
_NUMPY_NAMES = {
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "STRING": "str",
    "FLOAT4E2M1": "float4_e2m1fn",
    "FLOAT6E2M3": "float6_e2m3fn",
    "FLOAT6E3M2": "float6_e3m2fn",
    "FLOAT8E8M0": "float8_e8m0fnu",
}
_TYPE_ATTRIBUTES = frozenset({"to", "dtype", "output_dtype", "output_datatype"})
_FLOAT32_BY_DEFAULT = {"ConstantOfShape": "value", "RandomNormal": "dtype", "RandomUniform": "dtype"}


def dtype_name(element: int) -> str | None:
    """numpy's name for an element type, or that of ml_dtypes where numpy has none."""
    if not element or element not in TensorProto.DataType.values():
        return None
    name: str = TensorProto.DataType.Name(element)
    return _NUMPY_NAMES.get(name) or name.lower().replace("float8e", "float8_e")


def as_output(value: ValueInfoProto) -> Output:
    name, declared = value.name, value.type
    match declared.WhichOneof("value"):
        case "map_type":
            return Output(name, kind="map")
        case "sequence_type":
            return Output(name, _element_name(declared), kind="sequence")
        case "optional_type":
            return Output(name, _element_name(declared), kind="optional")
    tensor = declared.tensor_type
    sizes = [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in tensor.shape.dim]
    return Output(name, _element_name(declared), tuple(sizes) if tensor.HasField("shape") else None)


def precision(model: ModelProto) -> Precision:
    """Half precision anywhere in a model shows in its outputs, whatever their own type."""
    graphs = [body for body in walk.bodies(model) if isinstance(body, GraphProto)]
    used = {element for graph in graphs for element in _declared_in(graph)}
    used |= set(_named_by_attributes(model))
    names = {dtype_name(element) or "" for element in used}
    if names & {"float16", "bfloat16"}:
        return "half"
    floats = {name for name in names if name.startswith(("float", "complex"))}
    return "double" if floats and floats <= {"float64", "complex128"} else "single"


def _element_name(declared: TypeProto) -> str | None:
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _element_name(getattr(declared, kind).elem_type)
    return None if kind == "map_type" else dtype_name(_element(declared))


def _element(declared: TypeProto) -> int:
    """The type of the numbers in a value, however they are nested."""
    match kind := declared.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type":
            return int(getattr(declared, kind).elem_type)
        case "sequence_type" | "optional_type":
            return _element(getattr(declared, kind).elem_type)
        case "map_type":
            return _element(declared.map_type.value_type)
    return TensorProto.UNDEFINED


def _declared_in(graph: GraphProto) -> Iterator[int]:
    yield from (tensor.data_type for tensor in graph.initializer)
    yield from (tensor.values.data_type for tensor in graph.sparse_initializer)
    yield from (_element(value.type) for value in (*graph.input, *graph.output, *graph.value_info))


def _named_by_attributes(model: ModelProto) -> Iterator[int]:
    attributes = [each for function in model.functions for each in function.attribute_proto]
    for node in walk.nodes(model):
        attributes += node.attribute
        if (key := _FLOAT32_BY_DEFAULT.get(node.op_type)) and all(a.name != key for a in node.attribute):
            yield TensorProto.FLOAT
    # A function's Cast may take its type from an attribute of the call, which can have any name.
    naming = set(_TYPE_ATTRIBUTES)
    while passed_on := {each.ref_attr_name for each in attributes if each.name in naming} - naming - {""}:
        naming |= passed_on
    for each in attributes:
        yield from (each.t.data_type, each.sparse_tensor.values.data_type, _element(each.tp))
        yield from (tensor.data_type for tensor in each.tensors)
        if each.name in naming:
            yield each.i
        elif each.name in ("value_float", "value_floats"):
            yield TensorProto.FLOAT
