"""How far one run's values of an output are from another's, and whether noise accounts for that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from reprogrid.verdict.arrays import Array, Arrays
from reprogrid.verdict.compare import Rules, is_numeric, tolerances
from reprogrid.verdict.verdicts import RANDOM_ERROR

_QUANTILES = np.linspace(0.01, 0.99, 25)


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


def distance(got: Sequence[Arrays], want: Sequence[Arrays], rules: Rules) -> Distance:
    """Each inference's arrays hold one output only: a tensor, or the elements of a sequence or a map."""
    ours, theirs = _numbers(got), _numbers(want)
    scale = _root_mean_square(theirs) or _root_mean_square(ours) or 1
    spread = 0.0
    if ours.size and theirs.size:
        spread = _root_mean_square(np.quantile(ours, _QUANTILES) - np.quantile(theirs, _QUANTILES)) / scale
    length = abs(math.log((ours.size + 1) / (theirs.size + 1)))
    if _shapes(got) != _shapes(want):
        return Distance(math.inf, math.inf, math.inf, math.inf, spread, length)
    pairs = [_errors(a[name], b[name], rules) for a, b in zip(got, want, strict=True) for name in b]
    errors, multiples = (np.concatenate([np.zeros(0), *(pair[side] for pair in pairs)]) for side in (0, 1))
    return Distance(
        largest=float(errors.max(initial=0)),
        relative=_root_mean_square(errors) / scale,
        worst=float(multiples.max(initial=0)),
        typical=_root_mean_square(multiples),
        spread=spread,
    )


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


def _shapes(run: Sequence[Arrays]) -> list[dict[str, tuple[int, ...]]]:
    return [{name: array.shape for name, array in arrays.items()} for arrays in run]


def _errors(got: Array, want: Array, rules: Rules) -> tuple[Array, Array]:
    got, want = got.ravel(), want.ravel()
    if not (is_numeric(got) and is_numeric(want)):
        wrong = (got.astype(str) != want.astype(str)).astype(float)
        return wrong, 2 * wrong
    dtype, wide = want.dtype.name, np.result_type(got, want, np.float64)
    is_exact, got, want = want.dtype.kind in "biu", got.astype(wide), want.astype(wide)
    with np.errstate(all="ignore"):
        same = (got == want) | (np.isnan(got) & np.isnan(want))
        errors = np.where(same, 0, np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf))
        relative, absolute = (
            (0, 0.5) if is_exact else tolerances(want, dtype, rules.replace(tolerance=None), {})
        )
        return errors, errors / (absolute + relative * np.nan_to_num(np.abs(want), posinf=0))


def _numbers(run: Sequence[Arrays]) -> Array:
    arrays = [array.ravel() for arrays in run for array in arrays.values() if is_numeric(array)]
    values: Array = np.concatenate([np.zeros(0), *(np.abs(a) if a.dtype.kind == "c" else a for a in arrays)])
    finite: Array = values[np.isfinite(values)]
    return finite


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max(initial=0))
    return largest * math.sqrt(np.mean((values / largest) ** 2)) if 0 < largest < math.inf else largest
