"""What one run gave for one part, as words and numbers, and whether two runs gave the same."""

import hashlib
import re
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from reprogrid.support.text import one_line
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import Rules, is_bfloat16, tolerances
from reprogrid.verdict.images import image_difference
from reprogrid.verdict.volatile import Nature

# "14." is a float in an array, and a whole number at the end of a sentence.
_POINT = r"\.(?=[eE][-+\d]|\s{0,20}[-\d\],)]|\s{1,20}(?:nan|inf)\b)"
_NUMBER = rf"[-+]?(?:(?:\d++(?:\.\d++|{_POINT})?|\.\d++)(?:[eE][-+]?\d{{1,3}})?|nan|NaN|inf|Infinity)"
IS_NUMBER = re.compile(_NUMBER)
_UNITS = r"[mnuµμ]?s|secs?|min|j|[kKMGT]i?B|[kMGx]|[mck]?m|px|dB|fps|it"
# A number stands alone or before its unit. The digits in `R2`, `top-5` and `3fa9` belong to their words.
TOKEN = re.compile(
    rf"(?<![\w.])(?<![A-Za-z]-)(?P<number>{_NUMBER})(?=(?:{_UNITS})?(?!\w|\.\d))|<\w+>|\w+(?:[-.@]\w+)*|\S"
)
_NUMPY_SCALAR = re.compile(
    r"\b(?:np|numpy)\.(?:(?:u?int|float|complex|longdouble|str_|bytes_)\d*\(([^()]{0,200})\)|(True|False)_)"
)
_NUMPY_SHAPE = re.compile(r"(?<=\]),\s+shape=\([\d, ]*\)")

# Only the `order` of the words counts. The last three are files that were not read, with a digest as their
# one word. The bytes of a `rendered` one say more of a library's release than of the program's results.
Form = Literal["plain", "order", "image", "rendered", "opaque", "large"]

MOST_NAMES = 500  # of one stream's or file's parts. The rest are taken together
_SHOWN = 80
_CHUNK = 1 << 18
_LONGEST_INTEGER = 15  # digits that a float holds exactly
_FLOORS = {"error": 1e-5}
_FLOOR = 1e-12  # of a single number, which has no others to give it a scale


@dataclass(frozen=True, eq=False)
class Answer:
    words: Sequence[str] = ()  # compared exactly
    numbers: Array = field(default_factory=lambda: np.zeros(0))
    # Of numbers that were text: what each one's last digit is worth, or 0 for a whole number.
    steps: Array | None = None
    shown: str = ""
    nature: Nature = "answer"
    form: Form = "plain"
    lines: int = 0


class Collected:
    """An answer that is being read."""

    def __init__(self, nature: Nature) -> None:
        self.nature, self.words, self.shown, self.lines = nature, list[str](), "", 0
        self.numbers, self.steps = array("d"), array("f")

    def number(self, text: str) -> None:
        digits, _, exponent = text.lower().partition("e")
        is_whole = text.lstrip("+-").isdigit()
        if is_whole and len(text) > _LONGEST_INTEGER:
            self.words.append(text)
            return
        place = int(exponent or 0) - len(digits.partition(".")[2])
        self.numbers.append(float(text))
        self.steps.append(0 if is_whole else 10.0 ** min(max(place, -37), 37))

    def text(self, text: str) -> None:
        for token in TOKEN.finditer(plain_numbers(text)):
            self.words.append("#" if token["number"] else sys.intern(token[0]))
            if token["number"]:
                self.number(token[0])

    def show(self, text: str) -> None:
        if len(self.shown) <= _SHOWN:
            self.shown += (", " if self.shown else "") + text[: 2 * _SHOWN]

    def answer(self) -> Answer:
        numbers, steps = np.asarray(self.numbers), np.asarray(self.steps)
        return Answer(self.words, numbers, steps, one_line(self.shown, _SHOWN), self.nature, lines=self.lines)


def plain_numbers(text: str) -> str:
    """As numpy 1 printed them."""
    return (
        _NUMPY_SHAPE.sub("", _NUMPY_SCALAR.sub(r"\1\2", text))
        if "np." in text or "numpy." in text or "shape=" in text
        else text
    )


def difference(before: Answer | None, after: Answer | None, tolerance: float | None = None) -> str:
    """How they differ. Empty if they are the same, within tolerance."""
    if before is None or after is None:
        return "" if before is after else "it is missing" if after is None else "it is new"
    if before.form == after.form == "image":
        return image_difference(before.numbers, after.numbers)
    if before.form == "order":
        is_shuffled = before.words != after.words and sorted(before.words) == sorted(after.words)
        return "the order is another" if is_shuffled else ""
    return other_words(before, after) or other_numbers(before, after, tolerance)


def digests_of(before: Answer | None, after: Answer | None) -> tuple[str, str, str]:
    """Of each, and of all in `after` but its finite numbers."""

    def digests(answer: Answer) -> tuple[str, str]:
        numbers = np.ascontiguousarray(answer.numbers)
        odd = int((~np.isfinite(numbers)).sum()) if numbers.dtype.kind in "fc" else 0
        found = hashlib.sha256(ascii((list(answer.words), numbers.shape, odd)).encode())
        words = found.hexdigest()[:16]
        found.update(numbers.reshape(-1).view(np.uint8).data)
        return found.hexdigest()[:16], words

    old, new = (digests(each) if each else ("absent", "absent") for each in (before, after))
    return old[0], new[0], new[1]


def shift(before: Answer | None, after: Answer | None) -> float:
    """How far the numbers moved in all. It is negative if their sum fell."""
    if after is None:
        return 0
    new = after.numbers.reshape(-1)
    old = before.numbers.reshape(-1) if before and before.numbers.size == new.size else None
    length = total = 0.0
    for start in range(0, new.size, _CHUNK):
        where = slice(start, start + _CHUNK)
        with np.errstate(all="ignore"):
            moved = np.nan_to_num(
                _wide(new[where]) - (0 if old is None else _wide(old[where])), posinf=0, neginf=0
            )
            length, total = length + float(np.abs(moved).sum()), total + float(moved.real.sum())
    return -length if total < 0 else length


def other_words(before: Answer, after: Answer) -> str:
    if before.words == after.words:
        return ""
    pairs = zip(before.words, after.words, strict=False)
    at = next(
        (n for n, (old, new) in enumerate(pairs) if old != new), min(map(len, (before.words, after.words)))
    )
    old, new = (one_line(" ".join(each.words[at : at + 4]), 60) for each in (before, after))
    return f"'{old}' became '{new}'" if old and new else f"'{old}' is missing" if old else f"'{new}' is new"


def other_numbers(before: Answer, after: Answer, tolerance: float | None = None) -> str:
    size = before.numbers.size
    if size != after.numbers.size:
        return f"it has {after.numbers.size} numbers, not {size}"
    relative, absolute = allowed(before, after, tolerance)
    wrong, rounded, largest, first = 0, 0, 0.0, ""
    for start in range(0, size, _CHUNK):
        where = slice(start, start + _CHUNK)
        old, new = before.numbers[where], after.numbers[where]
        with np.errstate(all="ignore"):
            off, by_a_step = _off(before, after, where, relative, absolute)
            errors = np.abs(_wide(new[off]) - _wide(old[off]))
        if off.any():
            at = int(off.argmax())
            first = first or f"{_written(before, start + at)} became {_written(after, start + at)}"
            wrong, rounded = wrong + int(off.sum()), rounded + int((off & by_a_step).sum())
            largest = max(largest, float(errors[~np.isnan(errors)].max(initial=0)))
    # Among many rounded numbers, the least change tips a few over to the next.
    if wrong == rounded and wrong <= size // 100:
        return ""
    by = f" by up to {largest:.4g}" if largest else ""
    return first if size == 1 else f"{wrong} of {size} numbers differ{by}: {first}"


def allowed(before: Answer, after: Answer, tolerance: float | None) -> tuple[float, float]:
    """The relative and the absolute tolerance, which are those of a model's output."""
    sample, other = (each.numbers[:: 1 + each.numbers.size // _CHUNK] for each in (before, after))
    is_half = sample.dtype == np.float16 or (is_bfloat16(sample) and is_bfloat16(other))
    rules = Rules(tolerance=tolerance)
    relative, absolute = tolerances(_wide(sample), "float16" if is_half else "float32", rules, {})
    floor = _FLOORS.get(before.nature, _FLOOR if sample.size == 1 else 0)
    return relative, absolute if tolerance is not None else max(absolute, floor)


def _off(
    before: Answer, after: Answer, where: slice, relative: float, absolute: float
) -> tuple[Array, Array]:
    """Which numbers differ, and which are only one step of their last digit apart."""
    old, new = before.numbers[where], after.numbers[where]
    if old.dtype.kind in "biu" and new.dtype.kind in "biu":
        return old != new, np.zeros(old.shape, bool)
    old, new = _wide(old), _wide(new)
    off = ~np.isclose(new, old, relative, absolute, equal_nan=True)
    if before.steps is None or after.steps is None:
        return off, np.zeros(old.shape, bool)
    was_whole, is_whole = before.steps[where] == 0, after.steps[where] == 0
    step = np.maximum(before.steps[where], after.steps[where])
    by_a_step = (np.abs(new - old) <= 1.01 * step) & ~was_whole & ~is_whole
    off &= ~(by_a_step & (step <= np.abs(old) / 200))
    retyped = (was_whole != is_whole) & (old == np.round(old)) & (new == np.round(new))
    return np.where(was_whole & is_whole, old != new, off | retyped), by_a_step


def _wide(numbers: Array) -> Array:
    return np.asarray(numbers, np.result_type(numbers, np.float64))


def _written(answer: Answer, at: int) -> str:
    number = answer.numbers[at]
    return str(int(number) if answer.steps is not None and not answer.steps[at] else number)
