"""Text as people save it and as programs print it."""

import codecs
import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\^_])")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 (PowerShell's default) or Windows-1252, with newlines as `\\n`."""
    sample = data[:400]
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        text = data.decode("utf-32", "replace")
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif sample[1::2].count(0) > len(sample) / 3:
        text = data.decode("utf-16-le", "replace")
    elif sample[0::2].count(0) > len(sample) / 3:
        text = data.decode("utf-16-be", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            # One stray byte does not make UTF-8 text Windows-1252.
            is_utf8 = re.search(rb"[\xc2-\xef][\x80-\xbf]", data)
            text = data.decode("utf-8-sig" if is_utf8 else "cp1252", "replace")
    return _unix_newlines(text)


def without_colour(text: str) -> str:
    return _unix_newlines(_ESCAPES.sub("", text) if "\x1b" in text else text)


def plain(text: str) -> str:
    """Drop colour codes, and replace whatever else a terminal or an XML parser would act on."""
    return _UNPRINTABLE.sub("\ufffd", without_colour(text))


def inert(text: str) -> str:
    """Plain text in which a CI runner finds no workflow command."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", plain(text)).replace("##[", "## [")


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def _unix_newlines(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
