"""Arrays on their way to and from an attempt: one .npy file for each, which the oldest numpy reads."""

import os
import re
from collections import OrderedDict

import numpy as np

from ..verdict.compare import compare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Tuple

    from ..verdict.arrays import Array, Arrays
    from ..verdict.compare import Rules
    from ..verdict.observation import Difference

    Step = Dict[str, str]
    Dumps = Sequence[Tuple[int, List[str]]]  # each dumped inference's number and output names

_NUMBERED = re.compile(r"(.+)@(\d{1,6})")
_LARGE = 4 << 20  # bytes


def as_steps(arrays: "Arrays") -> "List[Dict[str, Array]]":
    """Keys x@0, x@1... are a sequence of inferences, and a key without @ is part of each.

    Raises KeyError with the first number that is left out.
    """
    shared = OrderedDict((key, arrays[key]) for key in arrays if not _NUMBERED.fullmatch(key))
    numbered = {}  # type: Dict[int, Dict[str, Array]]
    for key in arrays:
        found = _NUMBERED.fullmatch(key)
        if found:
            numbered.setdefault(int(found.group(2)), shared.copy())[found.group(1)] = arrays[key]
    return [numbered[number] for number in range(len(numbered))] or [shared]


def save_steps(steps: "Sequence[Arrays]", folder: "Path", prefix: str) -> "Tuple[Step, ...]":
    saved = []
    for number, step in enumerate(steps):
        files = OrderedDict()  # type: Step
        for index, name in enumerate(step):
            files[name] = os.path.join(str(folder), "{}-{}-{}.npy".format(prefix, number, index))
            np.save(files[name], step[name], allow_pickle=False)
        saved.append(files)
    return tuple(saved)


def load_step(step: "Step", mapped: bool = False) -> "Dict[str, Array]":
    """Large arrays may be `mapped`, if nothing writes to their files again."""
    return OrderedDict(
        (name, np.load(file, "r" if mapped and os.path.getsize(file) > _LARGE else None, allow_pickle=False))
        for name, file in step.items()
    )


def read_dumps(folder: "Path", dumps: "Dumps") -> "Iterator[Tuple[int, Dict[str, Array]]]":
    """The outputs that a probe wrote, one inference at a time."""
    if dumps:
        with (folder / "outputs").open("rb") as file:
            for inference, names in dumps:
                yield inference, {name: np.load(file, allow_pickle=False) for name in names}


def differences(
    outputs: "Iterable[Tuple[int, Arrays]]",
    inputs: "Sequence[Step]",
    expected: "Optional[Sequence[Step]]",
    rules: "Rules",
) -> "Tuple[Difference, ...]":
    """Over all inferences, in the order of their first showing, and each at its worst."""
    found = OrderedDict()  # type: Dict[Tuple[str, str, int], Difference]
    for inference, got in outputs:
        step = (inference - 1) % len(inputs)
        want = load_step(expected[step]) if expected else {}
        # Inputs only lend their scale to an output that is all zeros.
        given = load_step(inputs[step]) if any(not np.count_nonzero(each) for each in want.values()) else {}
        for new in compare(got, want, rules, given):
            key = new.output, new.kind, step
            first = found.get(key) or new.replace(inference=inference, step=step)
            found[key] = first.replace(size=max(first.size, new.size), share=max(first.share, new.share))
    return tuple(found.values())
