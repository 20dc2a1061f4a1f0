"""Triage's last step: the setting that avoids the failure, as two sections of the bug report."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from reprogrid.bundle import layout
from reprogrid.bundle.privacy import Masker
from reprogrid.bundle.unfinished import command_in
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.recording import blank_record
from reprogrid.explain.settings.effects import SettingTests
from reprogrid.explain.settings.workaround_search import WorkaroundSearch, show
from reprogrid.ledger.causes import Explanation
from reprogrid.ledger.read import read_ledger
from reprogrid.ledger.record import Record
from reprogrid.reports import workarounds
from reprogrid.reports.markup import markdown_block, markdown_text
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.budget import Budget, OutOfBudget
from reprogrid.schedule.search import SearchContext
from reprogrid.triage.findings import ScenarioFolder
from reprogrid.workloads.registry import kind_of

_SECONDS = 20  # of a machine that is all ours; `reprogrid explain` takes as long as it needs
_MOST_PATIENCE = 4  # times that, on a busy one
_NO_TIME = "triage had no more time for it"


def add_cause(
    context: SearchContext,
    target: Path,
    original: Cell,
    measured: Sequence[Record],
    scenario: ScenarioFolder,
    good: Release | None,
    budget: Budget,
) -> Explanation | None:
    """Search on the scenario, and confirm on the original, of which `measured` has the records.

    It never raises, since the rest of triage's work is done.
    """
    # A switch is set from within the Python that reprogrid starts.
    if not original.sdk.recipe.switches or kind_of(original.row).interpreter or original.row.command:
        return None
    try:
        found = _explained(context, original, measured, scenario.cell(), good, budget)
        for heading, paragraphs in _sections(
            found, Masker.of([original]), command_in(target, "explain", original)
        ):
            layout.add_section(target, heading, *paragraphs)
    except Exception as error:
        context.host.observer.warn(f"no cause was found: {str(error) or type(error).__name__}")
        return None
    return found


def as_json(found: Explanation | None) -> dict[str, object]:
    """The keys that triage's last line gains."""
    if found is None:
        return {"cause": None, "cures": [], "unconfirmed": [], "tried": 0}
    cause = workarounds.cause(found) if found.workarounds else None
    return {
        "cause": cause,
        "cures": found.workarounds,
        "unconfirmed": found.unconfirmed,
        "tried": found.tried,
    }


def describe(found: Explanation | None) -> list[str]:
    if found is None:
        return []
    return [
        f"Cause: {workarounds.cause(found)}",
        *(f"Workaround: {workarounds.name(each)}" for each in found.workarounds[:1]),
    ]


def _explained(
    context: SearchContext,
    original: Cell,
    measured: Sequence[Record],
    cell: Cell,
    good: Release | None,
    budget: Budget,
) -> Explanation:
    host, own = context.host, Budget(min(_SECONDS * _patience(), budget.left))
    known = _failures(measured, original, context)

    def on_scenario() -> WorkaroundSearch:
        records = _failures(read_ledger(context.writer.folder).records, cell, context)
        return WorkaroundSearch(
            cell, host, records or [show(context, [cell])[1]], good, SettingTests(original, host, known)
        )

    with host.observer.doing("trying settings"):
        if (found := _in_time(on_scenario, own)) is None:
            sdk, release = cell.sdk.name, cell.release.version
            return Explanation(
                scenario=cell.scenario, row=cell.number, sdk=sdk, release=release, stopped=_NO_TIME
            )
        context.writer.append_explanation(found)
        if found.workarounds or found.unconfirmed or found.stopped:
            return found
        # A reduction may have dropped the very call that a setting goes into.
        again = _in_time(lambda: WorkaroundSearch(original, host, known, good), own)
    return again if again and (again.workarounds or again.unconfirmed) else found


def _in_time(begin: Callable[[], WorkaroundSearch], budget: Budget) -> Explanation | None:
    workaround_search, stopped = None, None
    try:
        with budget.limit("trying settings", share=1):
            workaround_search = begin()
            workaround_search.search(every=False)
            workaround_search.measure_costs()
    except OutOfBudget:
        stopped = _NO_TIME
    return workaround_search.explanation(stopped) if workaround_search else None


def _patience() -> float:
    """Other work makes each attempt take longer, and a workaround takes as many attempts as ever."""
    return min(max(1, os.getloadavg()[0] / (os.cpu_count() or 1)), _MOST_PATIENCE)


def _failures(records: Sequence[Record], cell: Cell, context: SearchContext) -> list[Record]:
    """The cell's records, those that show the failure last; none if none does."""
    identity, digest = blank_record(cell).identity, fingerprint(cell, context.host)
    own = [each for each in records if (each.identity, each.hash) == (identity, digest) and each.measured]
    own.sort(key=lambda each: each.verdict == "reproduced")
    return own if own and own[-1].verdict == "reproduced" else []


def _sections(found: Explanation, masker: Masker, command: str) -> Iterator[tuple[str, list[str]]]:
    def text(words: str) -> str:
        return markdown_text(masker.text(words))

    tried = [masker.text(line) for line in workarounds.tried(found)]
    in_vain = ["These settings did not help:", layout.bullets(tried)] if tried else []
    yield "Cause", [text(workarounds.cause(found)), *in_vain]
    paragraphs = (
        [] if found.workarounds else ["None is confirmed." if found.unconfirmed else "None was found."]
    )
    for workaround in (found.workarounds or found.unconfirmed)[:1]:
        paragraphs += [markdown_block(masker.text(workaround.how)), text(workarounds.remarks(workaround))]
    if found.stopped or found.workarounds:
        paragraphs += [
            "To look for more workarounds, run this in this folder:",
            markdown_block(command),
        ]
    yield "Workaround", paragraphs
