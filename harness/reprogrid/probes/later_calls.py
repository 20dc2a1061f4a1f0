"""Holds each timed call to the first with the same inputs. execution/later_calls.py judges what differs."""

import os
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Tuple

    from .events import Events

_PLAINLY_WRONG = 0.5  # past this relative error, the earlier call is the better evidence


class LaterOutputs:
    def __init__(self, folder: str, flatten: "Callable[[Any], Any]") -> None:
        import numpy

        self._numpy, self._folder, self._flatten, self._made = numpy, folder, flatten, 0
        self._digests = []  # type: List[Dict[str, Any]]  # of each step's first outputs
        # By step and output: the largest error, its call, and what that gave.
        self._worst = {}  # type: Dict[Tuple[int, str], Tuple[float, int, Any]]

    def check(self, step: int, result: "Any") -> None:
        """The first outputs go to files, so that they do not add to the peak of memory."""
        numpy, outputs = self._numpy, dict(self._flatten(result))
        digests = {
            name: (each.shape, each.dtype, zlib.crc32(numpy.ascontiguousarray(each)))
            for name, each in outputs.items()
        }
        self._made += 1
        if step == len(self._digests):
            self._digests.append(digests)
            for name, array in outputs.items():
                numpy.save(self._file(step, name), array, allow_pickle=False)
        first = self._digests[step]
        for name in set(first).union(digests) if digests != first else ():
            known = self._worst.get((step, name), (0.0,))[0]
            if known < _PLAINLY_WRONG and digests.get(name) != first.get(name):
                is_alike = name in first and name in digests and first[name][:2] == digests[name][:2]
                error = self._error(outputs[name], self._first(step, name)) if is_alike else 1.0
                if error > known:
                    self._worst[step, name] = error, self._made, name in outputs and outputs[name].copy()

    def dump(self, events: "Events") -> None:
        """If any differed: one pass of first outputs, and one with the worst of each."""
        if not self._worst:
            return
        with open(os.path.join(self._folder, "outputs"), "wb") as file:
            for number, digests in enumerate(self._digests * 2):
                outputs = {name: self._first(number % len(self._digests), name) for name in digests}
                for (step, name), worst in self._worst.items():
                    if step + len(self._digests) == number:
                        outputs[name] = worst[2]
                names = sorted(name for name in outputs if outputs[name] is not False)
                for name in names:
                    self._numpy.save(file, outputs[name], allow_pickle=False)
                file.flush()
                events.send("outputs", inference=number + 1, names=names)
        events.send("timing", phase="outputs", call=max(self._worst.values(), key=lambda each: each[0])[1])

    def _file(self, step: int, name: str) -> str:
        return os.path.join(
            self._folder, "first-{}-{}.npy".format(step, sorted(self._digests[step]).index(name))
        )

    def _first(self, step: int, name: str) -> "Any":
        return self._numpy.load(self._file(step, name))

    def _error(self, got: "Any", want: "Any") -> float:
        """The largest, against each value's own size and the output's usual one."""
        numpy = self._numpy
        if want.dtype.kind not in "fc":
            return 1.0
        with numpy.errstate(all="ignore"):
            differs = (got != want) & ((got == got) | (want == want))
            usual = numpy.abs(want[numpy.isfinite(want)]).sum(dtype=float) / want.size
            errors = numpy.abs(got[differs] - want[differs]) / (
                numpy.abs(want[differs]).astype(float) + usual
            )
        return float(numpy.where(numpy.isfinite(errors), errors, 1).max()) if errors.size else 0.0
