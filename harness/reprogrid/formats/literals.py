"""Arrays as Python source that a person can read, and that the oldest numpy takes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from reprogrid.support.formatting import LINE
from reprogrid.verdict.arrays import Array

GENERATOR = "rng = np.random.RandomState(0)"  # what a stand-in is drawn from

_MOST_VALUES = 300  # more would not fit into a short script anyway
_FEW_VALUES = 16
_FEW_FLOATS = 5
_WIDTH = 100


class NoLiteral(Exception):
    """It is too large to be written out, or of a kind that cannot be."""


def array_code(array: Array, *, stand_in: bool = False) -> str:
    """Bit for bit. With `stand_in`, many irregular values become random ones of the same range."""
    shape, flat, dtype = list(array.shape), array.ravel(), dtype_name(array)
    if not array.size:
        return f"np.zeros({shape}, {dtype!r})"
    if stand_in and dtype == "str" and max(map(len, flat)) > _WIDTH // 2:
        return _stand_in(array)
    if array.size > 4 and flat[1:].tobytes() == flat[:-1].tobytes():
        return f"np.full({shape}, {_text(flat[0]) if dtype == 'str' else number(flat[0])}{_as(dtype)})"
    if array.size > 8 and dtype != "str" and _counts_up(flat):
        return f"np.arange({array.size}, dtype={dtype!r})" + _reshaped(shape)
    # A few integers are usually a shape or the like, and a few floats scales.
    if stand_in and array.size > (_FEW_FLOATS if array.dtype.kind == "f" else _FEW_VALUES):
        return _stand_in(array)
    if array.size > _MOST_VALUES:
        raise NoLiteral
    items = [_text(each) if dtype == "str" else number(each) for each in flat]
    nested = _nested(np.array(items, object).reshape(shape).tolist())
    if len(nested) <= _WIDTH - 30:
        return f"np.array({nested}{_as(dtype)})"
    # A formatter gives each item of a long list a line of its own, but leaves a sum of short lists alone.
    lines = textwrap.wrap(", ".join(items), _WIDTH, break_long_words=False, break_on_hyphens=False)
    rows = [", ".join(items)] if dtype == "str" else [line.rstrip(",") for line in lines]
    values = " + ".join(f"[{row}]" for row in rows)
    made = f"np.array({values})" if dtype == "str" else f"np.{dtype.replace('bool', 'bool_')}({values})"
    return made + _reshaped(shape)


def list_code(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]"


def packed(name: str, items: Sequence[str]) -> list[str]:
    """In as few lines as will hold them, where a formatter would give each item its own."""
    rows: list[list[str]] = [[]]
    for item in items:
        if rows[-1] and len(f"{name} += {list_code([*rows[-1], item])}") > LINE:
            rows.append([])
        rows[-1].append(item)
    return [f"{name} {'+=' if place else '='} {list_code(row)}" for place, row in enumerate(rows)]


def number(value: Any) -> str:
    """The shortest text that gives a numpy scalar again."""
    if value.dtype.kind == "c":
        return f"complex({number(value.real)},{number(value.imag)})"
    if value.dtype.kind == "f" and not np.isfinite(value):
        return "np.nan" if np.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return str(value)


def dtype_name(array: Array) -> str:
    if array.dtype.kind == "U":
        return "str"
    if array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2:  # 2: from a package such as ml_dtypes
        raise NoLiteral
    return str(array.dtype.name)


def _as(dtype: str) -> str:
    return "" if dtype == "str" else f", {dtype!r}"


def _text(value: Any) -> str:
    text = str(value)
    if len(text) <= _WIDTH // 2:
        return ascii(text)
    period = (text + text).find(text, 1)
    if period > _WIDTH // 2:
        raise NoLiteral
    return f"{text[:period]!a} * {len(text) // period}"


def _counts_up(flat: Array) -> bool:
    with np.errstate(all="ignore"):
        return flat.dtype.kind != "b" and flat.tobytes() == np.arange(flat.size, dtype=flat.dtype).tobytes()


def _reshaped(shape: list[int]) -> str:
    return f".reshape({shape})" if len(shape) != 1 else ""


def _nested(value: Any) -> str:
    return f"[{', '.join(map(_nested, value))}]" if isinstance(value, list) else str(value)


def _stand_in(array: Array) -> str:
    shape, dtype = list(array.shape), dtype_name(array)
    if dtype == "str":
        return f"np.full({shape}, 'x' * {max(map(len, array.flat))})"
    if array.dtype.kind == "c" or not np.isfinite(array).all():
        raise NoLiteral
    low, high = array.min(), array.max()
    if array.dtype.kind == "f":
        return f"rng.uniform({low:.2g}, {high:.2g}, {shape}).astype({dtype!r})"
    return f"rng.randint({int(low)}, {int(high) + 1}, {shape}, {dtype!r})"
