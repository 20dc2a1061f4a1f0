"""Edit what lies inside compressed files and archives, nested or not. They are told by their first bytes."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

MOST_UNPACKED = 512 << 20  # bytes from one file, over all its levels
_DEEPEST = 6
_STREAMS: dict[bytes, tuple[Callable[[IO[bytes]], Any], Callable[[bytes], bytes]]] = {
    b"\x1f\x8b\x08": (gzip.open, partial(gzip.compress, mtime=0)),
    b"BZh": (bz2.open, bz2.compress),
    b"\xfd7zXZ\0": (lzma.open, lzma.compress),
}
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")  # as joblib writes
_ZIP = b"PK\x03\x04"
_CLOSED = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "rar",
    b"\x5d\0\0\x80\0": "lzma",
    b"PAR1": "Parquet",
    b"%PDF-": "PDF",
}
# zipfile raises RuntimeError for a member that is encrypted, or packed in a way that it does not know.
_DAMAGED = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)


class _TooLarge(Exception):
    pass


def is_packed(start: bytes) -> bool:
    return start.startswith((*_STREAMS, _ZIP, *_CLOSED)) or _is_tar(start)


@dataclass
class Rewriter:
    """For one file. What `edit` leaves alone stays as it is, byte for byte."""

    edit: Callable[[str, bytes], bytes]  # takes a plain file's name and content
    room: int = MOST_UNPACKED
    problems: list[str] = field(default_factory=list)  # why a part could not be read

    def rewritten(self, name: str, content: bytes, depth: int = 0) -> bytes:
        inner = partial(self.rewritten, depth=depth + 1)
        try:
            if kind := next((kind for magic, kind in _CLOSED.items() if content.startswith(magic)), None):
                self.problems.append(f"{kind} is not unpacked")
                return content
            if depth > _DEEPEST and (is_packed(content) or content.startswith(_ZLIB)):
                self.problems.append(f"it has over {_DEEPEST} levels")
                return content
            if _is_tar(content):
                return self._tar(content, inner)
            if content.startswith(_ZIP):
                return self._zip(content, inner)
            for magic, (unpack, pack) in _STREAMS.items():
                if content.startswith(magic):
                    before = self._read(unpack(io.BytesIO(content)))
                    after = inner(name.rpartition(".")[0], before)
                    return content if after == before else pack(after)
            if content.startswith(_ZLIB) and (before := self._inflated(content)):
                return content if (after := inner(name, before)) == before else zlib.compress(after)
        except _TooLarge:
            self.problems.append(f"it unpacks to over {MOST_UNPACKED >> 20} MiB")
            return content
        except (*_DAMAGED, zipfile.BadZipFile, tarfile.TarError):
            self.problems.append("it is damaged or encrypted")
        return self.edit(name, content)

    def _zip(self, content: bytes, inner: Callable[[str, bytes], bytes]) -> bytes:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            before = [(each, self._read(archive.open(each))) for each in archive.infolist()]
        after = [(each, inner(each.filename, data)) for each, data in before]
        if after == before:
            return content
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for member, data in after:
                archive.writestr(member, data)
        return buffer.getvalue()

    def _tar(self, content: bytes, inner: Callable[[str, bytes], bytes]) -> bytes:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            before = [
                (each, self._read(file) if each.isfile() and (file := archive.extractfile(each)) else b"")
                for each in archive
            ]
        after = [(each, inner(each.name, data)) for each, data in before]
        if after == before:
            return content
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            for member, data in after:
                member.size = len(data)
                member.pax_headers = {k: v for k, v in member.pax_headers.items() if k != "size"}
                archive.addfile(member, io.BytesIO(data))
        return buffer.getvalue()

    def _inflated(self, content: bytes) -> bytes:
        """Empty if it only begins like zlib, as any two bytes may."""
        stream = zlib.decompressobj()
        try:
            data = self._counted(stream.decompress(content, max(1, self.room + 1)))
        except zlib.error:
            return b""
        return data if stream.eof and not stream.unused_data else b""

    def _read(self, file: IO[bytes]) -> bytes:
        with file:
            return b"".join(iter(lambda: self._counted(file.read(1 << 20)), b""))

    def _counted(self, data: bytes) -> bytes:
        self.room -= len(data)
        if self.room < 0:
            raise _TooLarge
        return data


def _is_tar(content: bytes) -> bool:
    return content[257:263] in (b"ustar\0", b"ustar ")
