"""The files in which a model keeps its tensors."""

import re
from pathlib import Path

from reprogrid.formats.onnx import wire

# How protobuf writes the place of a tensor's external data. Finding it so spares importing onnx.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])")


def locations(model: Path) -> set[str]:
    data = wire.split(model)[0]
    spans = [(found.end(), wire.number_at(found[1], 0)[0]) for found in _EXTERNAL_DATA.finditer(data)]
    return {data[start : start + size].decode(errors="replace").replace("\0", "") for start, size in spans}
