"""Read and copy a model's tensors one piece at a time, so that a model of any size fits in memory."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.external_data_helper import uses_external_data

from reprogrid.formats.onnx import wire
from reprogrid.formats.onnx.walk import tensors
from reprogrid.verdict.arrays import Array

Bytes = NDArray[np.uint8]

PAGE = 4096  # an SDK maps a tensor that starts on one, and reads any other


def load_graph(path: Path) -> ModelProto:
    """Without its external data."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def load_outline(path: Path) -> ModelProto:
    """Large initializers stay in the file, as if they were its external data."""
    data, spans = wire.split(path)
    model = onnx.load_model_from_string(data)
    for place, span in spans.items():
        if not uses_external_data(tensor := model.graph.initializer[place]):
            point_to(tensor, wire.FileSpan(Path(path.name), span.offset, span.length))
    return model


def span_of(tensor: TensorProto, folder: Path) -> wire.FileSpan:
    """Of a tensor with external data."""
    place = {each.key: each.value for each in tensor.external_data}
    length = int(place.get("length") or 0) or _size(tensor)
    return wire.FileSpan(folder / place["location"], int(place.get("offset") or 0), length)


def point_to(tensor: TensorProto, span: wire.FileSpan | None) -> None:
    """With None, it no longer has external data."""
    del tensor.external_data[:]
    tensor.ClearField("data_location")
    if span is not None:
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": span.file, "offset": span.offset, "length": span.length}.items():
            tensor.external_data.add(key=key, value=str(value))


def stored_bytes(tensor: TensorProto, folder: Path) -> Bytes:
    """External data is mapped, not read. onnx's own reader refuses the links of a hub's cache."""
    if not uses_external_data(tensor):
        data = tensor.raw_data if tensor.HasField("raw_data") else numpy_helper.to_array(tensor).tobytes()
        return np.frombuffer(data, np.uint8)
    span = span_of(tensor, folder)
    return np.memmap(span.file, np.uint8, "r", span.offset, (span.length,)) if span else np.empty(0, np.uint8)


def values(tensor: TensorProto, folder: Path) -> Array:
    """Of a type with whole bytes."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    return stored_bytes(tensor, folder).view(dtype).reshape(tuple(tensor.dims))


def save_copy(
    model: ModelProto,
    source: Path,
    target: Path,
    rewrite: Callable[[TensorProto, Bytes], Iterable[Array] | None] = lambda *_: None,
) -> None:
    """Save what `load_graph(source)` gave. All of its external data goes into one file beside the target.

    `rewrite` may give an external tensor new content of the same size, in pieces.
    """
    external = [tensor for tensor in tensors(model) if uses_external_data(tensor)]
    target.parent.mkdir(parents=True, exist_ok=True)
    if external:
        name = "weights.data" if len(target.name.encode()) > 100 else f"{target.name}.data"
        with (target.parent / name).open("wb") as file:
            for tensor in external:
                data = stored_bytes(tensor, source.parent)
                file.write(bytes(-file.tell() % PAGE))
                span = wire.FileSpan(Path(name), file.tell(), data.size)
                for piece in rewrite(tensor, data) or [data]:
                    file.write(piece.view(np.uint8).data)
                point_to(tensor, span)
    target.write_bytes(model.SerializeToString())


def _size(tensor: TensorProto) -> int:
    count, name = int(np.prod(tensor.dims)), TensorProto.DataType.Name(tensor.data_type)
    packed = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
    bits = packed.get(name) or 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return -(-count * bits // 8)
