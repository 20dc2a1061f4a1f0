"""Take large weights out of a model's bytes and put them back, without reading them.

Protobuf's own parser copies every byte twice, which for a large model is most of the time and memory.
"""

import itertools
import mmap
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

LARGE = 1 << 16  # bytes

_SIZED = 2  # the wire type of a message or of bytes
_GRAPH, _INITIALIZER, _RAW_DATA = (number << 3 | _SIZED for number in (7, 5, 9))
_WIDTHS = {1: 8, 5: 4}

Data = bytes | mmap.mmap


@dataclass(frozen=True)
class FileSpan:
    file: Path
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length

    def copy_to(self, target: BinaryIO) -> None:
        target.flush()
        with self.file.open("rb") as source:
            done = 0
            while done < self.length:
                if not (
                    sent := os.sendfile(
                        target.fileno(), source.fileno(), self.offset + done, self.length - done
                    )
                ):
                    raise OSError(f"{self.file.name} has become shorter")
                done += sent
        target.seek(0, os.SEEK_END)


class _Field(NamedTuple):
    key: int
    start: int
    body: int
    end: int


def split(path: Path) -> tuple[bytes, dict[int, FileSpan]]:
    """The model without its large initializers' data, and where that lies, by the initializer's place."""
    if path.stat().st_size < LARGE:
        return path.read_bytes(), {}
    spans = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def emptied(place: int, tensor: _Field) -> list[bytes | FileSpan]:
            fields = _fields(data, tensor.body, tensor.end) if tensor.end - tensor.body > LARGE else ()
            raw = [each for each in fields if each.key == _RAW_DATA]
            if len(raw) != 1 or raw[0].end - raw[0].body < LARGE:
                return [data[tensor.body : tensor.end]]
            spans[place] = FileSpan(path, raw[0].body, raw[0].end - raw[0].body)
            return [data[tensor.body : raw[0].start], data[raw[0].end : tensor.end]]

        try:
            return b"".join(each for each in _edited(data, emptied) if isinstance(each, bytes)), spans
        except (IndexError, KeyError):  # not a whole model; its reader will say so
            return data[:], {}


def join(data: bytes, spans: Mapping[int, FileSpan], path: Path) -> None:
    """The reverse of `split`."""

    def filled(place: int, tensor: _Field) -> list[bytes | FileSpan]:
        return [
            data[tensor.body : tensor.end],
            *(_framed(_RAW_DATA, [spans[place]]) if place in spans else ()),
        ]

    with path.open("wb") as file:
        for piece in _edited(data, filled) if spans else [data]:
            if isinstance(piece, FileSpan):
                piece.copy_to(file)
            else:
                file.write(piece)


def number_at(data: Data, start: int) -> tuple[int, int]:
    """A varint's value, and where it ends."""
    value = 0
    for place in range(10):
        value |= ((byte := data[start + place]) & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise IndexError(start)


def _edited(data: Data, edit: Callable[[int, _Field], list[bytes | FileSpan]]) -> list[bytes | FileSpan]:
    pieces: list[bytes | FileSpan] = []
    places = itertools.count()
    for outer in _fields(data, 0, len(data)):
        if outer.key != _GRAPH:
            pieces.append(data[outer.start : outer.end])
            continue
        body: list[bytes | FileSpan] = []
        for inner in _fields(data, outer.body, outer.end):
            if inner.key == _INITIALIZER:
                body += _framed(_INITIALIZER, edit(next(places), inner))
            else:
                body.append(data[inner.start : inner.end])
        pieces += _framed(_GRAPH, body)
    return pieces


def _fields(data: Data, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        key, body = number_at(data, start)
        if key & 7 == _SIZED:
            length, body = number_at(data, body)
        else:
            length = _WIDTHS[key & 7] if key & 7 else number_at(data, body)[1] - body
        if body + length > end or key < 8:
            raise IndexError(start)
        yield _Field(key, start, body, body + length)
        start = body + length


def _framed(key: int, pieces: list[bytes | FileSpan]) -> list[bytes | FileSpan]:
    head, length = [key], sum(map(len, pieces))
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*head, length]), *pieces]
