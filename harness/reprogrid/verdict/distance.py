"""How far one run's values of an output are from another's, and whether noise accounts for that."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import starmap

import numpy as np

from reprogrid.verdict.arrays import Array, Arrays
from reprogrid.verdict.compare import Rules, as_text, chunks, is_identical, is_numeric, tolerances, widened
from reprogrid.verdict.verdicts import RANDOM_ERROR

_QUANTILES = np.linspace(0.01, 0.99, 25)
_SAMPLE = 1 << 20


@dataclass(frozen=True)
class Distance:
    """The first four are infinite where the values cannot be laid side by side."""

    largest: float = 0
    relative: float = 0  # a ratio of root mean squares
    worst: float = 0  # the largest error, in multiples of its default tolerance
    typical: float = 0  # the root mean square of those multiples
    spread: float = 0  # as `relative`, of the quantiles
    length: float = 0  # the logarithm of the ratio of the numbers of values

    def __or__(self, other: "Distance") -> "Distance":
        return Distance(*(max(getattr(self, each.name), getattr(other, each.name)) for each in fields(self)))


class _Squares:
    """Summed as shares of the largest value so far, so that none overflows."""

    def __init__(self) -> None:
        self.count, self.largest, self._sum = 0, 0.0, 0.0

    def add(self, values: Array) -> "_Squares":
        before, self.count = self.largest, self.count + values.size
        self.largest = max(before, float(np.abs(values).max(initial=0)))
        if 0 < self.largest < math.inf:
            self._sum = self._sum * (before / self.largest) ** 2 + float(np.sum((values / self.largest) ** 2))
        return self

    @property
    def root_mean(self) -> float:
        is_plain = 0 < self.largest < math.inf
        return self.largest * math.sqrt(self._sum / self.count) if is_plain else self.largest


def distance(got: Sequence[Arrays], want: Sequence[Arrays], rules: Rules) -> Distance:
    """Each inference's arrays hold one output only: a tensor, or the elements of a sequence or a map."""
    is_aligned = _shapes(got) == _shapes(want)
    pairs = [(a[name], b[name]) for a, b in zip(got, want, strict=True) for name in b] if is_aligned else []
    if is_aligned and all(is_identical(*pair) for pair in pairs):
        return Distance()
    (ours, our_quantiles), (theirs, their_quantiles) = _summary(got), _summary(want)
    scale = theirs.root_mean or ours.root_mean or 1
    spread = 0.0
    if ours.count and theirs.count:
        spread = _Squares().add(our_quantiles - their_quantiles).root_mean / scale
    if not is_aligned:
        length = abs(math.log((ours.count + 1) / (theirs.count + 1)))
        return Distance(math.inf, math.inf, math.inf, math.inf, spread, length)
    errors, multiples = _Squares(), _Squares()
    with np.errstate(all="ignore"):
        for absolute, in_tolerances in (each for pair in pairs for each in _errors(*pair, rules)):
            errors.add(absolute)
            multiples.add(in_tolerances)
    return Distance(errors.largest, errors.root_mean / scale, multiples.largest, multiples.root_mean, spread)


def is_within(found: Distance, noise: Distance, values: int) -> bool:
    """`noise` is the most that a few passing runs showed. The fewer the values, the more another may show."""
    margin = 2 + 8 / math.sqrt(max(values, 1))
    alike = found.worst <= 2 * margin * noise.worst and found.typical <= max(1, margin * noise.typical)
    if noise.relative < RANDOM_ERROR:
        return alike
    margin = max(5, 2 * margin)
    return (
        alike and found.spread <= max(1e-3, margin * noise.spread) and found.length <= margin * noise.length
    )


def furthest(got: Array, want: Array, most: int) -> list[tuple[float, int]]:
    """The errors and flat indices of the values that are furthest off. A NaN on one side only is first."""
    found, start = list[tuple[float, int]](), 0
    for ours, theirs in chunks(got, want):
        errors = _apart(ours, theirs)
        places = np.flatnonzero(errors > (found[-1][0] if len(found) == most else 0))
        places = places[np.argsort(-errors[places], kind="stable")[:most]]
        found += [(float(errors[each]), start + int(each)) for each in places]
        found, start = sorted(found, key=lambda each: -each[0])[:most], start + ours.size
    return found


def _shapes(run: Sequence[Arrays]) -> list[dict[str, tuple[int, ...]]]:
    return [{name: array.shape for name, array in arrays.items()} for arrays in run]


def _apart(got: Array, want: Array) -> Array:
    """How far each value is off. Texts that differ are 1 apart."""
    if not (is_numeric(got) and is_numeric(want)):
        return np.asarray(as_text(got) != as_text(want), float)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(widened(got) - widened(want)), nan=np.inf, posinf=np.inf)
    # Large integers can differ by less than a float shows.
    least = 1 if want.dtype.kind in "iu" else np.finfo(float).tiny
    same = (got == want) | ((got != got) & (want != want))
    return np.where(same, 0, np.where(errors, errors, least))


def _errors(got: Array, want: Array, rules: Rules) -> Iterator[tuple[Array, Array]]:
    """Each chunk's: as they are, and in multiples of their default tolerance."""
    if not (is_numeric(got) and is_numeric(want)):
        yield from ((wrong, 2 * wrong) for wrong in starmap(_apart, chunks(got, want)))
        return
    relative, absolute = (
        (0, 0.5)
        if want.dtype.kind in "biu"
        else tolerances(want, want.dtype.name, rules.replace(tolerance=None), {})
    )
    for ours, theirs in chunks(got, want):
        errors = _apart(ours, theirs)
        yield errors, errors / (absolute + relative * np.nan_to_num(np.abs(widened(theirs)), posinf=0))


def _summary(run: Sequence[Arrays]) -> tuple[_Squares, Array]:
    """Of its finite values. The quantiles of many come from a sample, at the same places in every run."""
    arrays = [array for each in run for array in each.values() if is_numeric(array)]
    share, rng = _SAMPLE / max(1, sum(array.size for array in arrays)), np.random.default_rng(0)
    squares, sample = _Squares(), [np.zeros(0)]
    for (piece,) in (each for array in arrays for each in chunks(array)):
        values = np.abs(widened(piece)) if piece.dtype.kind == "c" else widened(piece)
        finite = np.isfinite(values)
        squares.add(values[finite])
        sample.append(values[finite & (rng.random(values.size) < share)])
    drawn = np.concatenate(sample)
    return squares, np.quantile(drawn if drawn.size else np.zeros(1), _QUANTILES)
