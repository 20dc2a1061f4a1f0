"""Run what the ledger lacks for a sign-off."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from reprogrid.execution import needs
from reprogrid.execution.comparison import compare_builds
from reprogrid.execution.host import Host
from reprogrid.execution.opened_files import is_outdated
from reprogrid.ledger.read import Ledger, read_ledger
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.scenario.cell import Cell
from reprogrid.schedule.matrix import run_plan
from reprogrid.schedule.plan import Plan
from reprogrid.signoff.comparison import is_lacking
from reprogrid.signoff.evidence import gather
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.result import Thresholds
from reprogrid.signoff.rules import missing, rule
from reprogrid.signoff.screening import screened
from reprogrid.support.errors import BadInput


def complete(
    pairs: list[Pair],
    host: Host,
    results: Path,
    ledger: Ledger,
    thresholds: Thresholds,
    problems: list[BadInput],
) -> Ledger:
    """Returns the ledger with what was added to it."""
    pairs, ledger = screened(pairs, host, results, ledger, thresholds)
    ledger = _run_missing(pairs, host, results, ledger, problems)
    return _run_comparisons(pairs, host, results, ledger, thresholds)


def _run_missing(
    pairs: list[Pair], host: Host, results: Path, ledger: Ledger, problems: list[BadInput]
) -> Ledger:
    """Run what is missing, each cell once. A result may call for more, as a flaky baseline does."""
    tried: set[tuple[object, ...]] = set()
    while True:
        cells: list[Cell] = []
        for number, evidence in enumerate(gather(pairs, ledger.records)):
            for cell in missing(evidence):
                key = (number, cell.release.version, cell.device_model, cell.row.repeat, cell.has_baseline)
                if key not in tried:
                    tried.add(key)
                    cells.append(cell)
        if not cells:
            return ledger
        done = run_plan(Plan(cells, []), host, results)
        problems += done.problems
        ledger = ledger.with_run(done.folder, done.records) if done.folder else ledger


def current_ledger(results: Path, pairs: list[Pair]) -> Ledger:
    """A record of a script whose files have changed is about another script, whether it passed or not."""
    ledger = read_ledger(results)
    cells = {(pair.candidate.scenario, pair.hash): pair.candidate for pair in pairs}

    def is_kept(record: Record) -> bool:
        return not ((cell := cells.get((record.scenario, record.hash))) and is_outdated(record, cell))

    comparisons = tuple(each for each in ledger.comparisons if is_kept(each.candidate))
    return replace(ledger, records=tuple(filter(is_kept, ledger.records)), comparisons=comparisons)


def _run_comparisons(
    pairs: list[Pair], host: Host, results: Path, ledger: Ledger, thresholds: Thresholds
) -> Ledger:
    """One at a time, and after all cells, so that nothing of this run disturbs a timing."""
    writer, made = RunWriter(results), []
    for evidence in gather(pairs, ledger.records, ledger.comparisons):
        pair, cell = evidence.pair, evidence.pair.candidate
        settings = [
            each.setting for each in rule(evidence) if each.setting and is_lacking(each, evidence, thresholds)
        ]
        # Where several models of device will do, both builds must get the same.
        models = {
            setting.model if setting.model in pair.models else min(pair.models, default=None)
            for setting in settings
            if setting.runner == pair.runner and (setting.model in pair.models or not cell.row.need.each)
        }
        for model in sorted(models, key=str):
            builds = (
                structs.replace(pair.baseline, device_model=model),
                structs.replace(cell, device_model=model),
            )
            if not any(needs.missing(each, host) for each in builds):
                with host.observer.doing(f"running both builds side by side on {cell.scenario}"):
                    made.append(writer.append_comparison(*compare_builds(builds, host, thresholds.of)))
    return ledger.with_run(writer.folder, comparisons=made)
