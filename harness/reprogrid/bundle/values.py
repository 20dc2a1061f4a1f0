"""The expected and the actual values of a wrong output, side by side."""

from collections.abc import Iterator

import numpy as np

from reprogrid.reports.markup import markdown_table, markdown_text
from reprogrid.support.text import one_line
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import is_numeric, type_of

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
    errors = _errors(actual.ravel(), expected.ravel())
    return sorted(int(each) for each in np.argsort(-errors, kind="stable")[:most] if errors[each] > 0)


def _form(array: Array | None) -> str:
    return "no such output" if array is None else f"{type_of(array)} {array.shape}"


def _errors(got: Array, want: Array) -> Array:
    """A NaN on one side only is as far off as can be."""
    if not (is_numeric(got) and is_numeric(want)):
        return np.asarray(got.astype(str) != want.astype(str), float)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(got.astype(complex) - want.astype(complex)), nan=np.inf, posinf=np.inf)
    # Large integers can differ by less than a float shows.
    same = (got == want) | ((got != got) & (want != want))
    return np.where(same, 0, np.maximum(errors, np.finfo(float).tiny))
