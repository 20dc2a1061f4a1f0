"""One more attempt at a bundle's own case, for what its report shows: the values, the stack, the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from reprogrid.devices.device import Device
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import criteria, rules
from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.compare import compare
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.symptoms import Symptom


@dataclass(frozen=True)
class Evidence:
    seen: Observation
    symptom: Symptom
    device: Device
    actual: Arrays  # of the first inference that was wrong, if one was
    expected: Arrays
    reference: str | None = None  # that gave `expected`, if it is not the bundle's

    @property
    def differences(self) -> Sequence[Difference]:
        return self.seen.differences


def gather(
    cell: Cell,
    workload: Workload,
    expected: Sequence[Arrays],
    attempts: int,
    host: Host,
    made: AttemptResult | None = None,
) -> Evidence | None:
    """None if the failure stayed away. An attempt that was `made` already is looked at first."""
    row, setup = cell.row, host.setup(cell)
    traced = any(each.kind == "crash" for each in row.failures)
    inputs = list(map(load_step, workload.inputs)) if expected else []
    more = (run_attempt(cell, workload, setup, host, None, native_stack=traced) for _ in range(attempts))
    for result in chain([made] if made else [], more):
        seen = result.observation
        pair: tuple[Arrays, Arrays] = {}, {}
        for number, got in enumerate(result.outputs if expected else ()):
            step = number % len(inputs)
            if wrong := compare(
                got, expected[step], rules(row, workload).computed_in(seen.precision), inputs[step]
            ):
                seen = seen.replace(differences=tuple(each.replace(inference=number + 1) for each in wrong))
                pair = got, expected[step]
                break
        if (judgement := judge(seen, criteria(row))).verdict == "reproduced":
            return Evidence(seen, judgement.symptoms[0], result.device, *pair)
    return None
