"""Bytes to text, for the files that people save."""

from pathlib import Path

from reprogrid.support.errors import BadInput
from reprogrid.support.text import unix_newlines

# Left to choose among all encodings, the library misreads short Windows-1252 files.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def encoding_of(data: bytes) -> str:
    if (
        data.isascii() and b"\0" not in data
    ):  # every command reads such files, and the library is slow to load
        return "utf-8"
    import chardet

    # It names none for what is rich in control codes, as a log in colours is.
    return chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def read_text(path: Path, most_bytes: int, remedy: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "Check the path and its permissions.") from None
    if len(data) > most_bytes:
        raise BadInput(f"{path}: larger than {most_bytes >> 20} MiB", remedy)
    return decode(data, str(path))


def decode(data: bytes, name: str) -> str:
    """The text of a file, with newlines as `\\n`."""
    text = data.decode(encoding_of(data), "replace")
    if "\0" in text:
        raise BadInput(f"{name} is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.")
    return unix_newlines(text)
