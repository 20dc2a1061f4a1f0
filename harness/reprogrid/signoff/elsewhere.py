"""A sign-off on other machines. Each takes some checks whole, and sends back its folders of the ledger."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from reprogrid.devices.device import Device
from reprogrid.execution.cell import CellResult
from reprogrid.execution.host import Host
from reprogrid.ledger.read import Ledger
from reprogrid.ledger.write import RunWriter
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.pool import Task
from reprogrid.signoff.evidence import PairEvidence
from reprogrid.signoff.pairs import Pair, pair_of
from reprogrid.signoff.result import Thresholds
from reprogrid.signoff.running import complete
from reprogrid.signoff.screening import batched, still_open
from reprogrid.support.errors import BadInput

_SHARES, _LARGEST_SHARE = 8, 200


class Workers(Protocol):
    """As cluster/dispatch.py offers it."""

    def devices(self, kind: str) -> list[Device]: ...

    def perform(
        self, tasks: Sequence[tuple[Sequence[Cell], Task]], host: Host, deliver: Callable[[Cell, Any], None]
    ) -> None: ...


@dataclass(frozen=True)
class _Done:
    checks: int
    runs: dict[str, dict[str, bytes]]  # each one's files
    problems: list[BadInput]


def complete_in(
    lab: Workers,
    pairs: list[Pair],
    host: Host,
    results: Path,
    ledger: Ledger,
    thresholds: Thresholds,
    problems: list[BadInput],
) -> None:
    undone = still_open(pairs, ledger, thresholds)
    shares = batched(undone, _SHARES, _LARGEST_SHARE)
    writer = RunWriter(results)

    def deliver(_: Cell, result: _Done | CellResult | BadInput) -> None:
        if isinstance(result, CellResult):  # no worker ran it
            writer.append(result.record)
            return
        for problem in result.problems if isinstance(result, _Done) else [result]:
            problems.append(problem)
            host.observer.problem(problem)
        if isinstance(result, _Done):
            for run, files in result.runs.items():
                RunWriter(results, run).take_over(files)
            host.observer.tell(f"A worker has finished {result.checks:,} of the {len(undone):,} checks.")

    lab.perform([task for share in shares for task in _tasks(share, thresholds)], host, deliver)


def _tasks(share: list[PairEvidence], thresholds: Thresholds) -> Iterator[tuple[list[Cell], Task]]:
    """One for each model of device that a row asks for, since no worker may have them all."""
    records = tuple(record for each in share for record in (*each.baseline, *each.candidate))
    known = Ledger(records, (), {}, tuple(comparison for each in share for comparison in each.comparisons))
    first = share[0].pair
    cells = [cell for each in share for cell in (each.pair.candidate, each.pair.baseline)]
    for model in first.models if first.candidate.row.need.each and first.models else [None]:
        yield (
            [replace(cell, device_model=model) for cell in cells],
            partial(_complete_here, known, thresholds),
        )


def _complete_here(known: Ledger, thresholds: Thresholds, cells: Sequence[Cell], host: Host) -> _Done:
    model, problems = cells[0].device_model, list[BadInput]()

    def devices(kind: str) -> list[Device]:
        return [each for each in host.device_pool.devices(kind) if model in (None, each.model)]

    cells = [replace(cell, device_model=None) for cell in cells]
    pairs = [pair_of(*both, host, devices) for both in zip(cells[::2], cells[1::2], strict=True)]
    records = tuple(each for each in known.records if not model or each.device_model == model)
    with scratch() as results:
        complete(pairs, host, results, Ledger(records, (), {}, known.comparisons), thresholds, problems)
        runs = {
            run.name: {
                str(file.relative_to(run)): file.read_bytes() for file in run.rglob("*") if file.is_file()
            }
            for run in results.iterdir()
        }
    return _Done(len(pairs), runs, problems)
