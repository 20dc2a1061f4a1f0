"""Patterns for the place where one output says something that another does not."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from reprogrid.verdict.printed import text_answers
from reprogrid.verdict.volatile import Surroundings, masked

_TOKENS = 12  # in a pattern
_MOST_TRIED = 500
_TOKEN = re.compile(r"[^\W\d]\w*|(?P<number>[-+]?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?)|\S")
_DIGITS = re.compile(r"([-+]?(?:0*\.0*\d{4}|[1-9]\d*\.\d{3}))\d+(.*)")


def telling(texts: Sequence[str], other: str, around: Surroundings) -> Iterator[str]:
    """Each matches all of `texts`, and not the other. Later lines come first: results follow their steps."""
    theirs = set(other.splitlines())
    lines = (
        each for each in reversed(texts[0].splitlines()) if each not in theirs and _is_answer(each, around)
    )
    for pattern in islice((each for line in lines for each in _patterns(line)), _MOST_TRIED):
        if not re.search(pattern, other, re.M) and all(re.search(pattern, each, re.M) for each in texts):
            yield pattern


def _is_answer(line: str, around: Surroundings) -> bool:
    natures = {each.nature for each in text_answers(line, around).values()}
    return masked(line, around) == line and bool(natures) and natures <= {"answer", "error"}


def _patterns(line: str) -> Iterator[str]:
    """Of a long line, stretches that overlap. Padding, last digits and the sign of a zero are left open."""
    pieces = [_number(each[0]) if each["number"] else re.escape(each[0]) for each in _TOKEN.finditer(line)]
    for start in range(0, max(1, len(pieces) - _TOKENS // 2), _TOKENS // 2):
        is_last = start + _TOKENS >= len(pieces)
        ends = r"(?<![\w.-])" * (start > 0 and pieces[start][-1].isalnum()), r"\s*$" if is_last else ""
        yield (ends[0] if start else r"^\s*") + r"\s*".join(pieces[start : start + _TOKENS]) + ends[1]


def _number(text: str) -> str:
    if found := _DIGITS.fullmatch(text):
        return re.escape(found[1]) + r"\d*" + re.escape(found[2])
    exact = "[-+]?" + re.escape(text.lstrip("+-")) if float(text) == 0 else re.escape(text)
    return exact + r"(?!\.?\d)"
