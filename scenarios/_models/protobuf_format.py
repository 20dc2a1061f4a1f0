"""Protocol buffers written without their schemas, since builders have neither Caffe nor TensorFlow."""

import json
from typing import Any


def binary(number: int, value: int | str | bytes) -> bytes:
    """One field. A message is its fields, joined."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def text(message: dict[str, Any], indent: str = "") -> str:
    """A list repeats its key, and a string in capitals is an enum's value."""
    lines = []
    for key, given in message.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, dict):
                lines.append(f"{indent}{key} {{\n{text(value, indent + '  ')}{indent}}}\n")
            else:
                is_enum = isinstance(value, str) and value.isupper()
                lines.append(f"{indent}{key}: {value if is_enum else json.dumps(value)}\n")
    return "".join(lines)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
