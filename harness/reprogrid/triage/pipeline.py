"""From a model and a release to a signature, a window, a bundle and a scenario, with no YAML written."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect.releases import Window, bisect
from reprogrid.bundle import write as bundle
from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.recording import described, stamped
from reprogrid.formats.case import Case
from reprogrid.ledger.read import read_ledger
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.reduce.initial_case import show
from reprogrid.reduce.pipeline import Reduction, link
from reprogrid.reduce.unverified import reduce_or_keep
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DEVICE_KINDS, Row
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import SearchContext, good_edge, only, releases_around, why_not
from reprogrid.support.errors import BadInput, ReprogridError
from reprogrid.triage.findings import ScenarioFolder, write_readme
from reprogrid.triage.learn import ANY_FAILURE
from reprogrid.triage.provoke import provoke

# Shares of what is left of a budget. Reducing gets the most, since it makes every later run quick.
_TO_BISECT = 1 / 3
_TO_REDUCE = 0.8
_UNFINISHED = "triage has not finished."


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Path
    sdk: str
    release: str
    target: Path
    name: str | None = None
    inputs: Path | None = None
    expected: Path | None = None
    weights: Path | None = None
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)  # keys of a scenario, such as timeout
    time_budget: float | None = None


class Triage(Struct, frozen=True):
    record: Record  # in which the failure first showed
    window: Window | None  # of the model as it was given
    result: Reduction | ReprogridError
    scenario: str


def triage(context: SearchContext, request: Request) -> Triage:
    """Raises only while nothing is known. From then on, the target holds what is."""
    target, host, budget = request.target, context.host, Budget(request.time_budget)
    bundle.require_vacant(target)
    with scratch() as folder:
        # The reporter's model is no scenario of the project, so its cells stay out of the ledger.
        private = SearchContext(context.project, host, RunWriter(folder))
        with budget.limit("listing the releases"):
            cell = _first_cell(context, request)
        cell, record = provoke(private, cell, budget)
        place = target / "scenarios" / cell.scenario
        scenario = ScenarioFolder(context, Case(cell, host.workload(cell)), str(record.signature), place)
        write_readme(target, cell, record, None, _UNFINISHED)
        window = _measure_claims(private, scenario, cell, [record], budget, _TO_BISECT)
        measured = [each for each in read_ledger(folder).records if each.hash == fingerprint(cell, host)]
        write_readme(target, cell, record, window, _UNFINISHED)
        good = good_edge(cell, window.first_fixed or window.last_good, host) if window else None
        try:
            reduced = reduce_or_keep(
                private,
                cell,
                folder / "bundle",
                good,
                budget,
                window=window,
                share=_TO_REDUCE,
                keep_in=target,
            )
        except ReprogridError as error:
            write_readme(target, cell, record, window, str(error))
            return Triage(record, window, error, str(place))
        for entry in (folder / "bundle").iterdir():
            shutil.move(entry, target / entry.name)
    # Without a budget, they are measured again for the project's ledger.
    is_reusable = budget.is_given and reduced.case.model is None and reduced.case.cell == cell
    scenario = ScenarioFolder(context, reduced.case, reduced.summary.signature, place)
    if is_reusable and window:
        scenario.claim(window)
    try:
        _claim_anew(context, scenario, cell, measured if is_reusable else [], budget, target)
    except ReprogridError as error:
        host.observer.warn(f"the scenario may lack claims: {error}")
    return Triage(record, window, replace(reduced.summary, bundle=str(target)), str(place))


def _first_cell(context: SearchContext, request: Request) -> Cell:
    files = {key: getattr(request, key) for key in ("model", "inputs", "expected", "weights")}
    for path in filter(None, files.values()):
        if not path.is_file():
            raise BadInput(f"{path}: no such file", "Check the path.")
    sdk = context.project.sdk(request.sdk)
    if not sdk.probe:
        raise BadInput(f"{sdk.name} has no probe to run a model", "Write a script scenario instead.")
    if request.device.lower() not in (
        kinds := {*DEVICE_KINDS, *(each.kind for each in context.host.lab.devices if each.kind)}
    ):
        raise BadInput(f"unknown device '{request.device}'", f"Choose from: {', '.join(sorted(kinds))}.")
    folder = request.model.resolve().parent
    given: dict[str, Any] = {
        key: os.path.relpath(path.resolve(), folder) for key, path in files.items() if path
    }
    row = Row(sdk=sdk.name, device=request.device.lower(), failure=ANY_FAILURE, **given, **request.settings)
    catalogue = context.host.catalogue
    if not (releases := catalogue.find(sdk, request.release, row.need.kind)):
        hint = "" if "/" in request.release else catalogue.nearest(sdk, request.release, row.need.kind)
        raise BadInput(f"{sdk.name} has no release '{request.release}'", hint)
    stem = request.model.stem if request.model.stem != "model" else folder.name
    name = re.sub(r"[^\w.-]+", "-", request.name or f"{sdk.name}-{stem}").strip("-.") or sdk.name
    cells = [
        Cell(scenario=name, folder=folder, number=1, row=row, sdk=sdk, release=each) for each in releases
    ]
    return only(cells, request.release)


def _measure_claims(
    context: SearchContext,
    scenario: ScenarioFolder,
    cell: Cell,
    known: Sequence[Record],
    budget: Budget,
    share: float,
) -> Window | None:
    """Bisect as far as that goes. The scenario gains each claim as it is measured."""
    windows: list[Window] = []

    def note(window: Window) -> None:
        windows.append(window)
        scenario.claim(window)

    try:
        with budget.limit("bisecting", share):
            note(bisect(context, [cell], bad_is_given=True, known=known, on_progress=note))
    except ReprogridError as error:
        context.host.observer.warn(f"the bisection was cut short: {error}")
    return windows[-1] if windows else None


def _claim_anew(
    context: SearchContext,
    scenario: ScenarioFolder,
    original: Cell,
    known: Sequence[Record],
    budget: Budget,
    target: Path,
) -> None:
    """The reduced model can fail on other releases than the original, so it inherits no claim."""
    host = context.host
    with budget.limit("running the scenario"):
        scenario.keep_precision(original)
        cell = scenario.cell()
        outcome, _ = show(cell, host, None)
    if outcome.record.verdict != "reproduced":
        raise why_not(outcome.record)
    window = _measure_claims(context, scenario, cell, [outcome.record, *known], budget, share=1)
    link(context, Outcome(stamped(described(outcome.record, scenario.cell())), outcome.logs), target)
    if not (window and window.finished and window.first_fixed and window.failure_rate == 1):
        return
    # The release that people would install today.
    newest = replace(cell, release=releases_around(cell, host)[-1])
    if newest.release.version not in (*window.passing, *window.failing, *window.skipped):
        with budget.limit("running the newest release", share=1):
            if context.record(run_cell(newest, host)).verdict == "pass":
                scenario.claim(replace(window, passing=(*window.passing, newest.release.version)))
