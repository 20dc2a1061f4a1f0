"""During a reduction, large weights stay in the user's files. The kernel copies them into a candidate."""

from pathlib import Path

from onnx import ModelProto, TensorProto
from onnx.external_data_helper import uses_external_data

from reprogrid.formats.base import is_inside
from reprogrid.formats.onnx import storage, walk, wire

_ANYWHERE = Path()  # their locations are absolute


def load(path: Path) -> ModelProto:
    """Raises ValueError for external data that is not all there, or not beside the model."""
    model, folder = storage.load_outline(path), path.absolute().parent
    for place, tensor in enumerate(walk.tensors(model)):  # the graph's own initializers come first
        if not uses_external_data(tensor):
            continue
        names = [each.value for each in tensor.external_data if each.key == "location"]
        if not (names and all(map(is_inside, names))):
            raise ValueError(f"that of {tensor.name} is outside the model's folder")
        span = storage.span_of(tensor, folder)
        size = span.file.stat().st_size if span.file.is_file() else -1
        if not 0 <= span.offset <= span.offset + span.length <= size:
            raise ValueError(f"{span.file.name} does not hold all of {tensor.name}")
        storage.point_to(tensor, span)
        if place >= len(model.graph.initializer) or len(span) < wire.LARGE:
            tensor.CopyFrom(in_memory(tensor))
    return model


def in_memory(tensor: TensorProto) -> TensorProto:
    if not uses_external_data(tensor):
        return tensor
    copy = TensorProto()
    copy.CopyFrom(tensor)
    copy.raw_data = storage.stored_bytes(tensor, _ANYWHERE).tobytes()
    storage.point_to(copy, None)
    return copy


def save(model: ModelProto, path: Path, *, apart: bool) -> None:
    """With `apart`, the large weights go into a file beside it. This changes `model`."""
    weights = model.graph.initializer
    spans = {
        n: storage.span_of(each, _ANYWHERE) for n, each in enumerate(weights) if uses_external_data(each)
    }
    if not apart:
        for place in spans:
            storage.point_to(weights[place], None)
        wire.join(model.SerializeToString(), spans, path)
        return
    name = Path(f"{path.name}.data")
    with (path.parent / name).open("wb") as file:
        for place, tensor in enumerate(weights):
            if place in spans or len(tensor.raw_data) >= wire.LARGE:
                file.write(bytes(-file.tell() % storage.PAGE))
                start = file.tell()
                if place in spans:
                    spans[place].copy_to(file)
                else:
                    file.write(tensor.raw_data)
                    tensor.ClearField("raw_data")
                storage.point_to(tensor, wire.FileSpan(name, start, file.tell() - start))
    path.write_bytes(model.SerializeToString())
