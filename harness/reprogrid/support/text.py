"""Text as programs print it."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\^_])")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def without_colour(text: str) -> str:
    return unix_newlines(_ESCAPES.sub("", text) if "\x1b" in text else text)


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
    return "{} {}".format(number, noun) + ("" if number == 1 else "s")


def unix_newlines(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
