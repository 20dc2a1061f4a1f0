"""Whether a candidate that is right at first stays so. probes/later_calls.py is the other side."""

from dataclasses import replace

from msgspec import structs

from reprogrid.execution.host import Host
from reprogrid.execution.jobs import rules
from reprogrid.execution.side_by_side import against_baseline
from reprogrid.execution.timing import Pair
from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.drift import NoiseModel, compare_outputs
from reprogrid.verdict.verdicts import OutputComparison


class LaterCalls:
    def __init__(self, builds: tuple[Cell, Cell], workload: Workload) -> None:
        self._builds, self._workload, self._steps = builds, workload, len(workload.inputs)
        self._unsteady: set[str] = set()  # on the baseline, as with a model that keeps a state
        self._suspects: dict[str, AttemptResult] = {}

    def note(self, timed: Pair) -> None:
        self._unsteady |= {each.name for each in self._moved(timed[0])}
        self._suspects = {each.name: timed[1] for each in self._moved(timed[1])} | self._suspects

    def drifted(self, host: Host) -> tuple[dict[str, OutputComparison], int]:
        """Against the baseline's first outputs, and by which call that showed."""
        one, other = (structs.replace(c, row=structs.replace(c.row, iterations=None)) for c in self._builds)
        found: dict[str, OutputComparison] = {}
        calls = 0
        for name, result in self._suspects.items():
            if name in self._unsteady or name in found:
                continue
            call = next(each["call"] for each in result.observation.timings if each["phase"] == "outputs")
            later = replace(result, outputs=result.outputs[self._steps :])
            for each in against_baseline(later, (one, other), self._workload, host) or self._moved(result):
                if each.result == "drifted" and each.name not in self._unsteady:
                    detail = f"{each.detail}. It was right at first, and wrong in call {call}"
                    found[each.name], calls = structs.replace(each, detail=detail), max(calls, call)
        return found, calls

    def _moved(self, timed: AttemptResult) -> list[OutputComparison]:
        held_to = rules(self._builds[0].row, self._workload).computed_in(timed.observation.precision)
        found = compare_outputs(
            timed.outputs[self._steps :], timed.outputs[: self._steps], NoiseModel(held_to)
        )
        return [each for each in found if each.result == "drifted"]
