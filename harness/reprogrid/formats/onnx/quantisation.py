"""Whether a model is quantised. Such a model turns a rounding error into a whole step of its grid."""

import re
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto

from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.element_types import dtype_name
from reprogrid.formats.onnx.storage import stored_bytes

# The standard operators, onnxruntime's own, and those of other vendors' quantisers.
_OPERATOR = re.compile(r"[Qq]uant|^Q[A-Z]|Integer|NBits|Bnb4|FpQ4|Float8|FP8")
_NARROW = re.compile(r"float[468]_.*|u?int[24]")


def is_quantised(model: ModelProto, folder: Path) -> bool:
    nodes = walk.nodes(model)
    if any(_OPERATOR.search(node.op_type) for node in walk.operators(model)):
        return True
    casts = [(node, _cast_to(node)) for node in nodes if node.op_type in ("Cast", "CastLike")]
    if any(_NARROW.fullmatch(to) for _, to in casts):
        return True
    widened = {node.input[0] for node, to in casts if node.input and ("float" in to or not to)}
    widened |= {node.input[0] for node in nodes if node.op_type == "Gather" and widened & set(node.output)}
    for name, tensor in walk.weights(model):
        dtype = dtype_name(tensor.data_type) or ""
        if _NARROW.fullmatch(dtype):
            return True
        # Bytes that become floats are weights, unless they are a mask.
        is_bytes = dtype in ("int8", "uint8") and name in widened and np.prod(tensor.dims) >= 16
        if is_bytes and stored_bytes(tensor, folder).max(initial=0) > 1:
            return True
    return False


def _cast_to(node: NodeProto) -> str:
    return next((dtype_name(each.i) or "" for each in node.attribute if each.name == "to"), "")
