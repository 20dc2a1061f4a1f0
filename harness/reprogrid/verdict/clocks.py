"""Which of an answer's numbers are times or rates, whatever their label: those that follow a faster clock."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from reprogrid.verdict.answers import Answer
from reprogrid.verdict.arrays import Array

PACE = 100  # of the faster clock
_NOISE = 4  # by which a time may differ between two runs


def following(usual: Sequence[Answer | None], hurried: Answer | None) -> Array | None:
    """For each number, whether it is about PACE times greater or smaller than in some usual run."""
    if hurried is None or hurried.form != "plain" or hurried.numbers.dtype.kind not in "iuf":
        return None
    found = np.zeros(hurried.numbers.shape, bool)
    for each in usual:
        if each and each.numbers.shape == found.shape and each.numbers.dtype.kind in "iuf":
            with np.errstate(all="ignore"):
                ratio = hurried.numbers.astype(float) / each.numbers
                found |= np.abs(np.abs(np.log(ratio)) - np.log(PACE)) < np.log(_NOISE)
    return found if found.any() else None


def either(one: Mapping[str, Array], other: Mapping[str, Array]) -> dict[str, Array]:
    """By part. A time that one build rounds to 0 shows only on the other."""
    both = {
        part: one[part] | its for part, its in other.items() if part in one and one[part].shape == its.shape
    }
    return {**other, **one, **both}


def without(answer: Answer, readings: Array | None) -> Answer:
    if readings is None or readings.shape != answer.numbers.shape:
        return answer
    kept = ~readings
    steps = None if answer.steps is None else answer.steps[kept]
    return replace(
        answer, numbers=answer.numbers[kept], steps=steps, nature=answer.nature if kept.any() else "time"
    )
