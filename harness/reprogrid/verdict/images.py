"""Whether two pictures show the same. A few pixels never decide."""

import numpy as np

from reprogrid.verdict.arrays import Array
from reprogrid.verdict.compare import CHUNK, is_identical

_FEW = 0.001  # of the pixels
_REACH = 2  # pixels by which a line or a letter may move
# In 255ths of the picture's own range, so that a mask of small class numbers is held as tightly as a photo.
_OTHER_COLOUR, _OTHER_SHADE, _OTHER_MEAN = 32, 6, 1.5


def image_difference(before: Array, after: Array) -> str:
    """Both have rows, columns and channels of 8 bits. Empty if they show the same."""
    sizes = list(zip(before.shape[:2], after.shape[:2], strict=True))
    # A plot that is cropped to its labels grows and shrinks with the font.
    if any(abs(old - new) > old // 100 for old, new in sizes):
        return f"it has {after.shape[1]} x {after.shape[0]} pixels, not {before.shape[1]} x {before.shape[0]}"
    height, width = map(min, sizes)
    reach = _REACH + min(max(abs(old - new) for old, new in sizes), 6)
    before, after = before[:height, :width], after[:height, :width]
    if is_identical(before, after):
        return ""
    level, pixels, rows = max(int(np.ptp(before)), 1) / 255, height * width, max(8 * reach, CHUNK // width)
    strange, shaded, sums = 0, 0, np.zeros(before.shape[2])
    for top in range(0, height, rows):  # each band with the rows that are in reach of it
        start = max(top - reach, 0)
        old, new = (each[start : top + rows + reach].astype(np.int16) for each in (before, after))
        band, margin = slice(top - start, top - start + rows), _OTHER_COLOUR * level
        strange += int((_outside(new, old, reach, margin) | _outside(old, new, reach, margin))[band].sum())
        shaded += int((np.abs(new - old)[band] > _OTHER_SHADE * level).any(axis=2).sum())
        sums += (new - old)[band].sum(axis=(0, 1))
    if strange > max(_FEW * pixels, min(4, pixels // 100)) or shaded > pixels / 4:
        return f"{100 * shaded / pixels:.2g}% of its pixels differ"
    shift = float(np.abs(sums).max()) / pixels
    return f"its mean colour is off by {shift:.2g}" if shift > _OTHER_MEAN * level and pixels > 400 else ""


def _outside(image: Array, other: Array, reach: int, margin: float) -> Array:
    """The pixels whose colour the other image has nowhere near."""
    low, high = other.copy(), other.copy()
    for extreme, pick in ((low, np.minimum), (high, np.maximum)):
        for view in (extreme, extreme.swapaxes(0, 1)):
            for _ in range(reach):
                view[1:] = pick(view[1:], view[:-1])
                view[:-1] = pick(view[:-1], view[1:])
    return np.asarray(((low - image > margin) | (image - high > margin)).any(axis=2))
