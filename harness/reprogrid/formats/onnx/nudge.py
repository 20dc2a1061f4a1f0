"""A copy of a model with each weight moved by about a rounding error.

How far its outputs move is how far rounding alone can move them.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from onnx.external_data_helper import uses_external_data

from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.storage import Bytes, load_graph, save_copy, stored_bytes
from reprogrid.verdict.arrays import Array

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_NOISE = {4: 2.0**-20, 8: 2.0**-45}  # by the size of an element; a half moves by one last place
_FEWEST = 16  # a smaller tensor is a setting, such as a Resize's scales
_PIECE = 1 << 22


def nudged(source: Path, target: Path, seed: int) -> bool:
    model = load_graph(source)
    chosen = [tensor for _, tensor in walk.weights(model) if _is_weight(tensor, source.parent)]
    lists = [
        each
        for node in walk.nodes(model)
        for each in node.attribute
        if (node.op_type, each.name) == ("Constant", "value_floats") and _varies(np.array(each.floats))
    ]
    if not chosen and not lists:
        return False
    for each in lists:
        each.floats[:] = np.concatenate([*_moved(np.array(each.floats, np.float32), seed)]).tolist()
    for tensor in chosen:
        if not uses_external_data(tensor):
            pieces = _moved(_typed(tensor, stored_bytes(tensor, source.parent)), seed)
            tensor.raw_data = b"".join(piece.tobytes() for piece in pieces)
            for field in ("float_data", "double_data", "int32_data"):
                tensor.ClearField(field)
    external = {tensor.SerializeToString() for tensor in chosen if uses_external_data(tensor)}

    def rewrite(tensor: TensorProto, data: Bytes) -> Iterator[Array] | None:
        return _moved(_typed(tensor, data), seed) if tensor.SerializeToString() in external else None

    save_copy(model, source, target, rewrite)
    return True


def _is_weight(tensor: TensorProto, folder: Path) -> bool:
    return tensor.data_type in _FLOATS and _varies(_typed(tensor, stored_bytes(tensor, folder)))


def _typed(tensor: TensorProto, data: Bytes) -> Array:
    return data.view(helper.tensor_dtype_to_np_dtype(tensor.data_type))


def _varies(flat: Array) -> bool:
    """Whole numbers may be indices or a mask, and equal ones a pattern that an optimiser looks for."""
    if flat.size < _FEWEST:
        return False
    fractional, low, high = False, np.inf, -np.inf
    for piece in _pieces(flat):
        wide = piece.astype(np.float64)
        if (finite := wide[np.isfinite(wide)]).size:
            fractional = fractional or bool((finite != np.rint(finite)).any())
            low, high = min(low, finite.min()), max(high, finite.max())
            if fractional and low < high:
                return True
    return False


def _moved(flat: Array, seed: int) -> Iterator[Array]:
    # Seeded by the content, so that equal tensors stay equal, as tied weights and paired scales must.
    rng = np.random.default_rng([seed % 2**32, zlib.crc32(flat[:4096].tobytes())])
    for piece in _pieces(flat):
        with np.errstate(all="ignore"):
            if piece.itemsize == 2:
                moved = (piece.view(np.int16) + rng.integers(-1, 2, piece.size, np.int16)).view(piece.dtype)
            else:
                noise = _NOISE[piece.itemsize] * rng.uniform(-1, 1, piece.size)
                moved = (piece * (1 + noise)).astype(piece.dtype)
            ordinary = np.isfinite(piece) & np.isfinite(moved) & (piece != 0) & (moved != 0)
        yield np.where(ordinary, moved, piece)


def _pieces(flat: Array) -> Iterator[Array]:
    return (np.asarray(flat[start : start + _PIECE]) for start in range(0, flat.size, _PIECE))
