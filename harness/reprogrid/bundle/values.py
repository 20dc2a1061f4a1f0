"""The expected and the actual values of a wrong output, side by side."""

from collections.abc import Iterator

import numpy as np

from reprogrid.reports.markup import markdown_table, markdown_text
from reprogrid.support.text import one_line
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import type_of
from reprogrid.verdict.distance import furthest

_ROWS = 8


def side_by_side(name: str, actual: Array | None, expected: Array | None) -> Iterator[str]:
    """A small output is shown whole. Of a large one, the values that are furthest off."""
    header = [name, "Expected", "Actual"]
    if actual is None or expected is None or actual.shape != expected.shape:
        yield markdown_table(header, [["type and shape", _form(expected), _form(actual)]])
        return
    rows = [["type", type_of(expected), type_of(actual)]] if type_of(expected) != type_of(actual) else []
    want, got = expected.ravel(), actual.ravel()
    shown = range(want.size) if want.size <= _ROWS else worst(actual, expected, _ROWS)
    for place in shown:
        index = ", ".join(map(str, np.unravel_index(place, expected.shape)))
        rows.append([f"[{index}]", one_line(str(want[place]), 80), one_line(str(got[place]), 80)])
    yield markdown_table(header, rows)
    if 0 < len(shown) < want.size:
        yield markdown_text(f"These are the {len(shown)} that are furthest off, in {_form(expected)}.")


def worst(actual: Array, expected: Array, most: int) -> list[int]:
    """The flat indices of the values that are furthest off, in order."""
    return sorted(place for _, place in furthest(actual, expected, most))


def _form(array: Array | None) -> str:
    return "no such output" if array is None else f"{type_of(array)} {array.shape}"
