"""What a 64-bit shared library links, and for which GPUs it holds code. An SDK brings no ELF reader."""

import collections
import mmap
import os
import struct

Library = collections.namedtuple("Library", "needed rpath runpath machine_code ptx")

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_DYNAMIC = 6
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
_PTX, _CUBIN = 1, 2


def read(path):
    """Architectures are numbers such as 86. A file that is no such library, or is damaged, gives None."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _library(data, os.path.dirname(path)) if data[:6] == _ELF64_LITTLE_ENDIAN else None
    except (OSError, ValueError, IndexError, struct.error):
        return None


def _library(data, folder):
    (table,), (size, count, names) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<3H", data, 58)
    sections = [struct.unpack_from("<II16xQQI", data, table + size * number) for number in range(count)]
    needed, paths, code = [], {_RPATH: [], _RUNPATH: []}, {_PTX: set(), _CUBIN: set()}
    for name, kind, start, length, link in sections:
        if kind == _DYNAMIC:
            for tag, value in struct.iter_unpack("<qQ", data[start : start + length]):
                if tag == _NEEDED:
                    needed.append(_text(data, sections[link][2] + value))
                elif tag in paths:
                    text = _text(data, sections[link][2] + value).replace("${ORIGIN}", "$ORIGIN")
                    paths[tag] += [each.replace("$ORIGIN", folder) for each in text.split(":") if each]
        elif _text(data, sections[names][2] + name) == ".nv_fatbin":
            for form, architecture in _images(data, start, start + length):
                code.get(form, set()).add(architecture)
    return Library(needed, paths[_RPATH], paths[_RUNPATH], code[_CUBIN], code[_PTX])


def _images(data, place, end):
    """The section has a container for each source file, and that has an image for each architecture."""
    place = data.find(_FATBIN_MAGIC, place, end)
    while place >= 0:
        header, length = struct.unpack_from("<HQ", data, place + 6)
        place, last = place + max(header, 4), place + header + length
        while place < last <= end:
            form, header, length, architecture = struct.unpack_from("<H2xIQ12xI", data, place)
            if not header:
                break
            yield form, architecture
            place += header + length
        place = data.find(_FATBIN_MAGIC, place, end)


def _text(data, start):
    return os.fsdecode(data[start : data.find(b"\0", start)])
