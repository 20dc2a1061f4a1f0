"""How an oracle's attempts are made: on smoke-tested builds, in fresh processes or in forks."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.execution.answers import attempt_by_parts
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.cell import CellResult, run_cell
from reprogrid.execution.forks import can_fork, forked
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.slowdown import baseline_of
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.timing import Pair, run_pair, thread_counts
from reprogrid.formats.workload import Reference, Workload
from reprogrid.runners import debugger
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.scenario.sdk import Release
from reprogrid.search.attempts import ATTEMPTS_TO_SHOW
from reprogrid.support.concurrency import Once


@dataclass(frozen=True, kw_only=True)
class How:
    forked: bool = False  # if it can be
    traced: bool = False  # gdb looks at a crash, which takes many times as long as the attempt
    timed: tuple[str, ...] = ()  # phases
    compared: bool = True  # its outputs are held to a reference, unless it is timed
    with_outputs: bool = False


class Runs:
    """Safe to share between threads."""

    def __init__(self, host: Host, device_model: str | None = None) -> None:
        self.host, self._device_model, self._once = host, device_model, Once()
        self._servers: ExitStack | None = None
        self._imports: tuple[Workload | None, Sequence[str]] = None, ()

    def allow_forks(
        self, servers: ExitStack | None, script: Workload | None = None, modules: Sequence[str] = ()
    ) -> None:
        """For any model, or else for a script that begins by importing `modules`. None forbids them again."""
        self._servers, self._imports = servers, (script, modules)

    def start_forks(self, cell: Cell, servers: ExitStack) -> None:
        """For any model. The cell's release is imported meanwhile."""
        self.allow_forks(servers)
        self._forked(cell, self.host.setup(cell))

    def setup(self, cell: Cell) -> Setup:
        """Raises Blocked or Broken if the build cannot be run."""

        def tested() -> Setup:
            return smoke_test(cell, self.host)

        return self._once(_build(cell), tested)

    def attempt(self, cell: Cell, workload: Workload, how: How) -> AttemptResult:
        def reference() -> Reference:
            if workload is self.host.workload(cell):
                return reference_of_cell(cell, workload, self.host)
            return Reference(workload.expected, why_none="no reference has run this candidate")

        traced = how.traced or any(each.frame for each in cell.row.failures)
        if cell.row.is_about_parts and not how.timed:
            model, traced = self._device_model, traced and debugger.is_available()
            setup = self.setup(cell)
            return attempt_by_parts(cell, workload, setup, self.host, device_model=model, native_stack=traced)
        return run_attempt(
            cell,
            workload,
            self._forked(cell, self.setup(cell)) if how.forked else self.setup(cell),
            self.host,
            reference if how.compared and not how.timed else None,
            device_model=self._device_model,
            native_stack=traced and debugger.is_available(),
            timed=how.timed,
            timed_threads=(cell.row.sdk_threads,) if how.timed else (),
            with_outputs=how.with_outputs,
            sees_all_files=bool(cell.project) and not how.compared,
        )

    def pair(self, builds: tuple[Cell, Cell], workload: Workload, phases: tuple[str, ...]) -> Pair:
        for each in builds:
            self.setup(each)
        return run_pair(
            builds, workload, self.host, phases, thread_counts(builds[0].row, workload, parallel=False)
        )

    def cell(self, cell: Cell) -> CellResult:
        return run_cell(cell, self.host, native_stacks=False)

    def baseline(self, cell: Cell, failure: Failure) -> Release:
        """That a failure with `than` is measured against."""
        return self._once(failure.than, lambda: baseline_of(cell, failure, self.host).release)

    def _forked(self, cell: Cell, fresh: Setup) -> Setup:
        if not ((servers := self._servers) and can_fork(cell, fresh)):
            return fresh
        return self._once(("forked", _build(cell)), lambda: forked(cell, fresh, servers, *self._imports))


def _build(cell: Cell) -> Hashable:
    return cell.release.version, cell.release.digest, cell.row.requires


def show(
    cell: Cell, host: Host, reference: Callable[[], Reference] | None = None, attempts: int = ATTEMPTS_TO_SHOW
) -> CellResult:
    """Run the cell until it does not pass. An attempt at a slowdown is many rounds already."""
    repeat = 1 if cell.row.is_relative else max(attempts, cell.row.repeat)
    cell = replace(cell, row=replace(cell.row, repeat=repeat))
    return run_cell(cell, host, reference=reference, native_stacks=False, until_failure=True)
