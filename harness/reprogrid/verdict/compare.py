"""The one place where outputs are compared with what they should be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reprogrid.verdict.observation import Difference

Array = NDArray[Any]
Arrays = Mapping[str, Array]

DEFAULT_TOLERANCE = 1e-3
HALF_TOLERANCE = 2e-2  # float16 itself rounds by 1e-3


def compare(
    got: Arrays, want: Arrays | None, tolerance: float | None, inference: int = 1
) -> Difference | None:
    """Shapes and integers must be exact. With nothing to compare with, only a NaN is wrong."""
    if want is None:
        for name, array in got.items():
            if array.dtype.kind in "fc" and np.isnan(array).any():
                return Difference(inference, "NaN", f"{name} holds NaN")
        return None
    for name, wanted in want.items():
        if name not in got:
            return Difference(inference, "outputs", f"{name} is missing")
        array = got[name]
        if array.shape != wanted.shape:
            return Difference(inference, "shape", f"{name} has shape {array.shape}, not {wanted.shape}")
        if array.dtype == wanted.dtype and np.array_equal(array, wanted):
            continue
        if wanted.dtype.kind in "SU" or array.dtype.kind not in "biufc":
            if not np.array_equal(array.astype(str), wanted.astype(str)):
                return Difference(inference, "values", f"{name} differs")
        elif difference := _numbers(name, array, wanted, tolerance, inference):
            return difference
    return None


def _numbers(
    name: str, got: Array, want: Array, tolerance: float | None, inference: int
) -> Difference | None:
    if tolerance is None:
        tolerance = HALF_TOLERANCE if np.float16 in (got.dtype, want.dtype) else DEFAULT_TOLERANCE
    with np.errstate(all="ignore"):
        if (np.isnan(got) & ~np.isnan(want)).any():
            return Difference(inference, "NaN", f"{name} holds a new NaN")
        wide = np.result_type(got, want, np.float64)
        if want.dtype.kind in "biu" or got.dtype.kind in "biu":
            wrong = got != want
        else:
            wrong = ~np.isclose(got.astype(wide), want.astype(wide), tolerance, tolerance, equal_nan=True)
        if not wrong.any():
            return None
        largest = np.abs(got[wrong].astype(wide) - want[wrong].astype(wide)).max()
    text = f"{name} is off by up to {largest:.4g} in {int(wrong.sum())} of {wrong.size} values"
    return Difference(inference, "values", text)
