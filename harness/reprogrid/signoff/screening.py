"""Settle by screening the checks that hold nothing against the candidate. The others run one by one."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path

from msgspec import structs

from reprogrid.execution.host import Host
from reprogrid.execution.screened_model import Screened, group_of
from reprogrid.execution.screening import FEWEST, screen
from reprogrid.ledger.read import Ledger
from reprogrid.ledger.write import RunWriter
from reprogrid.scenario.cell import Cell
from reprogrid.signoff.comparison import final_rulings, is_lacking
from reprogrid.signoff.evidence import PairEvidence, failures, gather
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.result import NO_GO, Thresholds
from reprogrid.signoff.rules import missing, rule, runs_elsewhere
from reprogrid.support.text import count
from reprogrid.verdict.matching import new_symptoms

_MOST_AT_ONCE = 3000  # before the ledger is written


def screened(
    pairs: list[Pair], host: Host, results: Path, ledger: Ledger, thresholds: Thresholds
) -> tuple[list[Pair], Ledger]:
    """The pairs that are left to run, and the ledger with what settled the others."""
    undone = still_open(pairs, ledger, thresholds)
    writer, settled = RunWriter(results), set[int]()
    for batch in [each for each in batched(undone, 1, _MOST_AT_ONCE) if len(each) > 1]:
        with host.observer.doing(f"screening {len(batch):,} models"):
            seen = screen(list(map(_cells, batch)), host, thresholds.of)
        found = {
            place: each for place, each in sorted(seen.items()) if _settles(each, batch[place], thresholds)
        }
        records, comparisons = writer.append_screened(
            [(cell.record, cell.logs) for each in found.values() for cell in (each.baseline, each.candidate)],
            [each.comparison for each in found.values() if each.comparison],
        )
        ledger = ledger.with_run(writer.folder, records, comparisons)
        settled |= {id(batch[place]) for place in found}
        host.observer.tell(f"Screening left {count(len(batch) - len(found), 'model')} to run one by one.")
    return [each.pair for each in undone if id(each) not in settled], ledger


def still_open(pairs: list[Pair], ledger: Ledger, thresholds: Thresholds) -> list[PairEvidence]:
    return [
        each
        for each in gather(pairs, ledger.records, ledger.comparisons)
        if any(missing(each)) or any(is_lacking(ruling, each, thresholds) for ruling in rule(each))
    ]


def batched(undone: Iterable[PairEvidence], wanted: int, most: int) -> list[list[PairEvidence]]:
    """Those that can be screened together, in about `wanted` batches, and each of the others alone."""
    groups: dict[Hashable, list[PairEvidence]] = defaultdict(list)
    for number, each in enumerate(undone):
        has_failed = failures(
            [record for record in (*each.candidate, *each.baseline) if not record.is_screened]
        )
        group = None if has_failed or each.pair.is_watched else group_of(each.pair.candidate)
        groups[group or number].append(each)
    found = []
    for alike in groups.values():
        parts = max(min(wanted, len(alike) // (8 * FEWEST)), -(-len(alike) // most))
        parts = len(alike) if len(alike) < FEWEST else parts
        found += [alike[part::parts] for part in range(parts)]
    return found


def _cells(evidence: PairEvidence) -> tuple[Cell, Cell]:
    baseline, candidate = (
        structs.replace(cell, has_baseline=True, follows=runs_elsewhere(records))
        for cell, records in (
            (evidence.pair.baseline, evidence.baseline),
            (evidence.pair.candidate, evidence.candidate),
        )
    )
    return baseline, candidate


def _settles(found: Screened, earlier: PairEvidence, thresholds: Thresholds) -> bool:
    """Whether fresh processes have nothing to add."""
    before, now = found.baseline.record, found.candidate.record
    records = [*earlier.baseline, *earlier.candidate, before, now]
    (evidence,) = gather([earlier.pair], records, [found.comparison] if found.comparison else ())
    outcomes = {each.outcome for each in final_rulings(evidence, thresholds)}
    if not any(each.is_screened for each in evidence.candidate) or not outcomes.isdisjoint(NO_GO):
        return False
    is_alike = before.verdict == now.verdict and not new_symptoms(
        now.observations[0].symptoms, [before.observations[0].symptoms]
    )
    never_runs = is_alike and all(each.verdict != "pass" for each in evidence.candidate)
    return bool(found.comparison) or never_runs or outcomes <= {"fixed", "not-compared"}
