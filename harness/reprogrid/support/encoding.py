"""Bytes to text, for the files that people save."""

from charset_normalizer import from_bytes

from reprogrid.support.errors import BadInput
from reprogrid.support.text import unix_newlines

# Left to guess among all encodings, the library misreads short Windows-1252 files.
# Latin-1 takes any byte, as a log with a stray one needs.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes, name: str) -> str:
    """The text of a file, with newlines as `\\n`."""
    found = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1).best()
    if found is None:
        raise BadInput(f"{name} is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.")
    return unix_newlines(str(found))
