"""The files in which a model keeps its tensors."""

import mmap
import re
from pathlib import Path

# How protobuf writes the place of a tensor's external data. Finding it so spares importing onnx.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])")


def locations(model: Path) -> set[str]:
    if not model.stat().st_size:
        return set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [(found.end(), _varint(found[1])) for found in _EXTERNAL_DATA.finditer(data)]
        return {
            data[start : start + size].decode(errors="replace").replace("\0", "") for start, size in spans
        }


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data))
