"""The ledger, arranged once for every format."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from reprogrid.ledger.decision import DecisionRecord
from reprogrid.ledger.read import read_explanations, read_ledger
from reprogrid.ledger.record import Record
from reprogrid.reports.build_order import BuildOrder
from reprogrid.reports.causes import Cause, causes
from reprogrid.reports.cell_status import Entry, entries
from reprogrid.reports.changes import Span, span
from reprogrid.reports.current import current_scenarios
from reprogrid.reports.grid import Line, grids
from reprogrid.reports.history import History, load_history
from reprogrid.reports.markup import some
from reprogrid.reports.ranges import alarms, bad_ranges, story
from reprogrid.reports.recency import newest
from reprogrid.scenario.project import Project
from reprogrid.support import versions
from reprogrid.support.errors import BadInput
from reprogrid.support.text import count, plain
from reprogrid.verdict.judge import PRECEDENCE
from reprogrid.verdict.verdicts import FAILED


class Strip(Struct, frozen=True, gc=False):
    """One line of a grid."""

    label: str
    entries: tuple[Entry, ...]  # oldest release first
    story: str
    spans: tuple[Span, ...]  # of the reported failure
    regressions: tuple[Span, ...]  # of any failure that follows a pass
    stale: bool  # all of it, and so the story and the spans too


@dataclass(frozen=True)
class Sheet:
    sdk: str
    order: BuildOrder
    strips: tuple[Strip, ...]

    @property
    def releases(self) -> tuple[str, ...]:
        return self.order.releases


@dataclass(frozen=True)
class LedgerReport:
    sheets: tuple[Sheet, ...]
    entries: tuple[Entry, ...]  # in the order of the sheets
    totals: dict[str, int]  # a stale cell counts under `stale` alone
    period: str
    damaged: tuple[str, ...]  # relative to the ledger
    unchecked: dict[str, str]  # scenario -> why it is not known whether its records are stale
    folders: dict[str, Path]  # by run
    causes: tuple[Cause, ...] = ()
    damaged_causes: tuple[str, ...] = ()
    history: History = field(default_factory=History)


def load_report(project: Project, results: Path, *others: Path) -> LedgerReport:
    """Of the `others`, only the sign-offs are read."""
    ledger, history = read_ledger(results), load_history(project.root, [results, *others])
    damaged = tuple(plain(os.path.relpath(place, results)) for place in ledger.damaged)
    if not (ledger.records or history.decisions):
        raise _nothing_in(results, damaged)
    now = current_scenarios(project, {record.scenario for record in ledger.records})
    found = {id(entry.record): entry for entry in entries(ledger.records, now)}
    sheets = tuple(
        Sheet(grid.sdk, grid.order, tuple(_strip(line, found, grid.order) for line in grid.lines))
        for grid in grids((entry.record for entry in found.values()), ledger.records)
    )
    ordered = tuple(entry for sheet in sheets for strip in sheet.strips for entry in strip.entries)
    totals = _totals(ordered) | {"regressions": len(regressions(sheets))}
    explanations, unreadable = read_explanations(ledger)
    return LedgerReport(
        sheets,
        ordered,
        totals,
        _period(ledger.records or history.decisions),
        damaged,
        now.unknown,
        ledger.folders,
        causes([(strip.entries, sheet.order) for sheet in sheets for strip in sheet.strips], explanations),
        tuple(plain(os.path.relpath(place, results)) for place in unreadable),
        history,
    )


def headline(report: LedgerReport) -> str:
    """Says "no unexpected results" without a reservation only if every cell was measured."""
    totals, decisions = report.totals, report.history.decisions
    if not totals["cells"]:
        return f"{count(len(decisions), 'sign-off')}, and the last was {decisions[-1].decision.upper()}"
    unmeasured = totals["error"] + totals["blocked"] + totals["stale"]
    if unmeasured == totals["cells"]:
        return "Nothing current was measured" if totals["stale"] else "Nothing was measured"
    current = (entry.record for entry in report.entries if not entry.stale)
    parts = alarms(current, [bool(each.first_fixed) for _, each in regressions(report.sheets)])
    if unmeasured:
        parts.append(f"{count(unmeasured, 'cell')} {'stale or ' if totals['stale'] else ''}not measured")
    if report.damaged:
        parts.append(count(len(report.damaged), "damaged line"))
    if decisions and decisions[-1].decision != "go":
        parts.append(f"and the last sign-off was {decisions[-1].decision.upper()}")
    return ", ".join(parts)


def regressions(sheets: Sequence[Sheet]) -> list[tuple[Strip, Span]]:
    strips = (strip for sheet in sheets for strip in sheet.strips if not strip.stale)
    return [(strip, each) for strip in strips for each in strip.regressions]


def newest_release(sheet: Sheet) -> str:
    """How the release stands that people would install today. Its known failures are no unexpected result."""
    # Where an index could not be asked, a specifier stands in for its releases, and sorts last.
    release = next(filter(versions.is_version, reversed(sheet.releases)), sheet.releases[-1])
    cells = (each for strip in sheet.strips for each in strip.entries if each.record.release == release)
    verdicts = [each.record.verdict for each in cells if not each.stale]
    failing, passing = sum(verdict in FAILED for verdict in verdicts), verdicts.count("pass")
    numbers = {"failing": failing, "passing": passing, "not measured": len(sheet.strips) - failing - passing}
    return f"{sheet.order.label(release)}: " + ", ".join(
        f"{number} {name}" for name, number in numbers.items() if number
    )


def warnings(report: LedgerReport) -> Iterator[str]:
    """What a reader must know before trusting the rest."""
    if report.damaged:
        yield (
            f"{count(len(report.damaged), 'damaged line')} in the ledger, so cells may be missing: "
            f"{some(report.damaged, 5)}. Copy that run again, or use `reprogrid run --resume`."
        )
    yield from report.history.problems
    if report.damaged_causes:
        yield f"Causes may be missing, since lines are damaged: {some(report.damaged_causes, 5)}."
    if stale := report.totals["stale"]:
        names = sorted({entry.record.scenario for entry in report.entries if entry.stale})
        yield (
            f"{count(stale, 'stale cell')}: the scenario or its SDK's recipe has changed since the record "
            f"was made ({some(names, 5)}). Use `reprogrid run --resume`, with any --results given here."
        )
    reasons = defaultdict(list)
    for name, reason in report.unchecked.items():
        reasons[reason].append(name)
    for reason, names in reasons.items():
        yield f"Shown as recorded, and perhaps stale: {some(names, 5)} ({reason})."


def unmeasured_expectation(record: Record) -> str:
    if record.measured or not record.claim:
        return ""
    return f"{record.claim} (reported, not measured)"


def bundle_of(entry: Entry, report: LedgerReport) -> Path | None:
    """The newest minimal repro of this cell. A later plain run does not lose it."""
    if linked := [each for each in entry.history if each.bundle and each.hash == entry.record.hash]:
        record = newest(linked)
        return report.folders[record.run] / str(record.bundle)
    return None


def _strip(line: Line, found: dict[int, Entry], order: BuildOrder) -> Strip:
    cells = tuple([found[id(record)] for record in line.records])
    # Records of two forms of a scenario never make one range.
    evidence = [entry.record for entry in cells if not entry.stale]
    if stale := not evidence:
        wanted = newest(line.records).hash
        evidence = [record for record in line.records if record.hash == wanted]
    shown = bad_ranges(evidence, order)
    told = story(evidence, order, shown)
    if not told:
        expected = evidence[0].reported
        told = f"{expected} (reported, not measured)" if expected else "not measured"
    elif missing := len(cells) - sum(record.measured for record in evidence):
        told += f"; {count(missing, 'release')} not measured"
    told = f"stale: {told}" if stale else told
    reported = [each for each in shown if each.first_bad.verdict == "reproduced"]
    return Strip(
        line.label,
        cells,
        told,
        tuple(span(each, each.first_fixed, evidence, line.records) for each in reported),
        tuple(span(each, each.next_good, evidence, line.records) for each in shown if each.last_good),
        stale,
    )


def _totals(cells: tuple[Entry, ...]) -> dict[str, int]:
    current = [entry for entry in cells if not entry.stale]
    verdicts = Counter(entry.record.verdict for entry in current)
    return {
        "cells": len(cells),
        **{verdict: verdicts[verdict] for verdict in PRECEDENCE},
        "stale": len(cells) - len(current),
        "surprises": sum(bool(entry.surprise) for entry in current),
        "flaky": sum(entry.flaky for entry in current),
    }


def _period(lines: Sequence[Record | DecisionRecord]) -> str:
    return " to ".join(dict.fromkeys(lines[end].time[:10] for end in (0, -1)))


def _nothing_in(results: Path, damaged: tuple[str, ...]) -> BadInput:
    if damaged:
        return BadInput(f"every line under {results} is damaged: {some(damaged, 5)}", "Copy the runs again.")
    if results.is_file():
        return BadInput(f"{results} is a file", "Give --results the folder that holds it.")
    return BadInput(
        f"no records under {results}", "Use `reprogrid run` first, or name a ledger with --results."
    )
