"""The reference during a reduction: it computes every tensor of a candidate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.forks import forked
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import rules
from reprogrid.execution.reference import as_voter
from reprogrid.formats.base import ModelFormat
from reprogrid.formats.registry import format_for, format_of
from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Blocked, Broken
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.compare import agree
from reprogrid.workloads.case import Case


@dataclass(frozen=True)
class Recorder:
    name: str | None
    run: Callable[[Workload], AttemptResult]
    is_reference: bool = True  # and not a good release of the SDK under test

    @classmethod
    def of(cls, cell: Cell, setup: Setup, host: Host, *, is_reference: bool = True) -> "Recorder":
        return cls(
            setup.environment.label, lambda its: run_attempt(cell, its, setup, host, None), is_reference
        )

    def record(self, case: Case) -> Case | None:
        """The case with its tensors, or None if the reference cannot give them."""
        with scratch() as folder:
            editor = case.editor
            result = self.run(
                editor.write_for_recording(case.model, case.workload, folder, by_reference=self.is_reference)
            )
        if not (result.observation.finished or case.is_code):
            return None
        case = replace(case, model=editor.with_tensors(case.model, result.outputs))
        return None if case.tensors is None else case


def recorders(cell: Cell, host: Host, servers: ExitStack, good: Release | None = None) -> Iterator[Recorder]:
    """Fastest first, and never the release under test. Each starts importing as it is yielded.

    A good release comes last, and only where expected outputs can vouch for it.
    """
    for each in _format(cell, host).recorders:
        if voter := as_voter(each, host, avoid=cell):
            yield Recorder.of(voter[0], forked(*voter, servers), host)
    workload = host.workload(cell)
    if good and workload.expected and format_of(workload).recorders:
        row = structs.replace(cell.row, failure=None, iterations=None)
        on_good = structs.replace(cell, release=good, row=row)
        with suppress(Blocked, Broken):
            yield Recorder.of(on_good, host.setup(on_good), host, is_reference=False)


def _format(cell: Cell, host: Host) -> ModelFormat:
    """By its name if it can be, so that the recorder's import need not wait for the model to be checked."""
    model = cell.row.model
    return format_for(model) if isinstance(model, str) else format_of(host.workload(cell))


def agrees(case: Case, trusted: Sequence[Arrays]) -> bool:
    values, asked = case.tensors, rules(case.cell.row, case.workload)
    return values is not None and all(agree(a, b, asked) for a, b in zip(values, trusted, strict=True))
