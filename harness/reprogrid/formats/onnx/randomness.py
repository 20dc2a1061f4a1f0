"""Find a model's random draws, and read them from a fixed table instead, so that builds can be compared."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.graph import REFUSALS
from reprogrid.formats.onnx.storage import load_graph, save_copy, stored_bytes
from reprogrid.formats.onnx.walk import subgraphs
from reprogrid.verdict.arrays import Array

_TABLED = {"RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli"}
_ALWAYS = {*_TABLED, "Multinomial", "Sampling"}
_TRAINING_INPUT = {"Dropout": 2, "BitmaskDropout": 2, "BiasDropout": 4, "BitmaskBiasDropout": 4}
_TABLE = 65521  # a prime, so that no two rows of a tensor start at the same place


def is_random(model: ModelProto, folder: Path) -> bool:
    return bool(_draws(model, folder))


def derandomised(source: Path, target: Path) -> bool:
    model = load_graph(source)
    draws = _draws(model, source.parent)
    if any(node.op_type not in _TABLED or any(a.ref_attr_name for a in node.attribute) for node in draws):
        return False
    if any(map(_may_wait_for_a_draw, walk.nodes(model))):
        return False
    types = _element_types(model)
    number = 0
    for owner in (model, *model.functions):
        outer = owner.graph if isinstance(owner, ModelProto) else owner
        for body in reversed(walk.within(outer)):
            for index in reversed([i for i, node in enumerate(body.node) if _is_tabled(node)]):
                number += 1
                # A function's names are its own, and its types are its caller's.
                known = types if owner is model else {}
                replacement = _replacement(body.node[index], number, walk.opset(owner), known)
                if replacement is None:
                    return False
                del body.node[index]
                for node in reversed(replacement):
                    body.node.insert(index, node)
    save_copy(model, source, target)
    return True


def _draws(model: ModelProto, folder: Path) -> list[NodeProto]:
    nodes = walk.operators(model)
    off = {
        name
        for name, tensor in walk.weights(model)
        if tensor.data_type == TensorProto.BOOL and not stored_bytes(tensor, folder).any()
    }
    for node in nodes:
        if node.op_type == "Identity" and off & set(node.input):
            off |= set(node.output)

    def trains(node: NodeProto) -> bool:
        place = _TRAINING_INPUT.get(node.op_type)
        return place is not None and len(node.input) > place and node.input[place] not in {"", *off}

    return [node for node in nodes if node.op_type in _ALWAYS or trains(node)]


def _is_tabled(node: NodeProto) -> bool:
    return node.op_type in _TABLED and walk.is_standard(node)


def _may_wait_for_a_draw(loop: NodeProto) -> bool:
    """Each turn of a loop would read the same numbers, so one that computes when to stop might never."""
    if loop.op_type != "Loop":
        return False
    for body in subgraphs(loop):
        if any(_is_tabled(node) for inner in walk.within(body) for node in inner.node):
            makers = {name: node for node in body.node for name in node.output}
            condition = body.output[0].name
            while (maker := makers.pop(condition, None)) and maker.op_type in ("Identity", "Cast"):
                condition = maker.input[0]
            return maker is not None and maker.op_type != "Constant"
    return False


def _element_types(model: ModelProto) -> dict[str, int]:
    with suppress(*REFUSALS):
        model = onnx.shape_inference.infer_shapes(model)  # or else what the model declares may be enough
    types: dict[str, int] = {}
    for graph in walk.within(model.graph):
        assert isinstance(graph, GraphProto)
        found = {each.name: each.data_type for each in graph.initializer}
        for value in (*graph.input, *graph.value_info, *graph.output):
            found[value.name] = value.type.tensor_type.elem_type or found.get(value.name, 0)
        # Two branches may use one name for tensors of different types.
        types |= {name: each if types.get(name, each) == each else 0 for name, each in found.items()}
    return types


def _replacement(
    node: NodeProto, number: int, opset: int, types: Mapping[str, int]
) -> list[NodeProto] | None:
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    like = node.input[0] if node.input else None
    element = given.get("dtype") or (types.get(like) if like else TensorProto.FLOAT)
    made: list[NodeProto] = []

    def add(op: str, *inputs: str, **attributes: object) -> str:
        made.append(helper.make_node(op, inputs, [f"{node.output[0]}/table_{len(made)}"], **attributes))  # type: ignore[arg-type]
        return str(made[-1].output[0])

    def constant(value: Array | int, element: int = TensorProto.INT64) -> str:
        array = np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(element))
        return add("Constant", value=numpy_helper.from_array(array))

    def read(table: Array, element: int | None) -> str:
        """The table, repeated to the draw's shape. Only exact operators are used."""
        stored = constant(table, element or TensorProto.FLOAT)
        shape = add("Shape", like) if like else constant(np.array(given["shape"]))
        size = add("Size", like) if like else constant(int(np.prod(given["shape"])))
        places = add("Mod", add("Range", constant(0), size, constant(1)), constant(_TABLE))
        shaped = add(
            "Reshape", add("Gather", stored, places), shape, **{"allowzero": 1} if opset >= 14 else {}
        )
        return shaped if element else add("CastLike", shaped, str(like))

    rng = np.random.default_rng(number)
    if "Normal" in node.op_type:
        table = rng.normal(given.get("mean", 0.0), abs(given.get("scale", 1.0)), _TABLE)
    else:
        low, high = given.get("low", 0.0), given.get("high", 1.0)
        table = low + (high - low) * rng.uniform(2**-12, 1 - 2**-8, _TABLE)  # no type rounds these to 0 or 1
    if opset < 11 and not like:  # before Range
        constant(np.resize(table, given["shape"]), element or TensorProto.FLOAT)
    elif opset < (11 if element else 15):
        return None
    elif node.op_type == "Bernoulli":
        drawn = add("Less", read(table, TensorProto.FLOAT), add("Cast", str(like), to=TensorProto.FLOAT))
        add("Cast", drawn, to=element) if element else add("CastLike", drawn, str(like))
    else:
        read(table, element)
    made[-1].output[0] = node.output[0]
    return made
