"""Whether two pictures show the same. A few pixels never decide."""

import numpy as np

from reprogrid.verdict.arrays import Array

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
    old, new = (each[:height, :width].astype(np.int16) for each in (before, after))
    if np.array_equal(old, new):
        return ""
    level = max(int(np.ptp(old)), 1) / 255
    strange = _outside(new, old, reach, _OTHER_COLOUR * level) | _outside(
        old, new, reach, _OTHER_COLOUR * level
    )
    shaded = (np.abs(new - old) > _OTHER_SHADE * level).any(axis=2)
    if strange.sum() > max(_FEW * strange.size, min(4, strange.size // 100)) or shaded.mean() > 0.25:
        return f"{100 * shaded.mean():.2g}% of its pixels differ"
    shift = float(np.abs((new - old).mean(axis=(0, 1))).max())
    return (
        f"its mean colour is off by {shift:.2g}" if shift > _OTHER_MEAN * level and shaded.size > 400 else ""
    )


def _outside(image: Array, other: Array, reach: int, margin: float) -> Array:
    """The pixels whose colour the other image has nowhere near."""
    low, high = other.copy(), other.copy()
    for extreme, pick in ((low, np.minimum), (high, np.maximum)):
        for view in (extreme, extreme.swapaxes(0, 1)):
            for _ in range(reach):
                view[1:] = pick(view[1:], view[:-1])
                view[:-1] = pick(view[:-1], view[1:])
    return np.asarray(((low - image > margin) | (image - high > margin)).any(axis=2))
