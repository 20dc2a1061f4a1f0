"""Get a script to run as it did for its author, and learn how it fails."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bundle.privacy import Masker
from reprogrid.execution.cell import run_cell
from reprogrid.execution.host import Host
from reprogrid.execution.smoke import smoke_test
from reprogrid.ledger.record import Record
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row, many
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import NotShown, SearchContext
from reprogrid.search import timeouts
from reprogrid.search.leaks import WATCH, is_endless, leak_of, with_watch
from reprogrid.search.runs import How, Runs, show
from reprogrid.support.distributions import distribution_of
from reprogrid.support.errors import BadInput, Blocked, Broken, Uninstallable, Unstartable
from reprogrid.triage import hangs, mistakes
from reprogrid.triage.own_code import frames_of
from reprogrid.triage.packages import Requires, added, from_list, require_requirements, with_requires
from reprogrid.triage.request import TriageRequest
from reprogrid.triage.script_signature import failures_of
from reprogrid.triage.sending import as_seen
from reprogrid.workloads.imports import needs_in
from reprogrid.workloads.kind import MORE_RUNS
from reprogrid.workloads.paths import is_scenario
from reprogrid.workloads.registry import kind_of

_MOST_REPAIRS = 12
_MOST_SIGNATURES = 3
_WAIT_WITH_GOOD = 120  # a slowdown is sought too, and must have the time to show as one


class NothingFailed(NotShown):
    """In any of its runs."""


@dataclass(frozen=True)
class FirstRun:
    cell: Cell  # with the packages and the timeout that the script turned out to need
    result: AttemptResult | None = None  # if there has been one
    loose: Requires | None = None  # its packages without the pins that suit one release only
    leak: Cell | None = None  # with that as its failure, if it has one that another release has not

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.judgement.verdict != "pass"


def first_run(context: SearchContext, cell: Cell, request: TriageRequest, good: Release | None) -> FirstRun:
    """Raises if the script cannot run for a reason that is not the SDK's."""
    host, is_named = context.host, not is_scenario(request.model, context.project)
    cell, loose = with_packages(cell, request, good, host, is_named=is_named)
    has_own_limit = not is_named and cell.row.timeout != Row(sdk="").timeout
    is_final = has_own_limit or request.settings.get("timeout") is not None
    wait = cell.row.timeout if is_final else _WAIT_WITH_GOOD if good else timeouts.FIRST_WAIT

    def learn_secrets() -> Path:
        """Before one can become part of a signature."""
        Masker.of([cell]).learn(folder := host.workload(as_seen(cell, request.model, host)).folder)
        return folder

    for _ in range(_MOST_REPAIRS):
        known = learn_secrets()
        first = _run_watched(timeouts.with_timeout(cell, wait), request, good, host, is_final=is_final)
        assert first.result
        requires, module = many(cell.row.requires), mistakes.missing_module(first.result.observation)
        if module and (package := distribution_of(module)) and added(requires, [package]) != requires:
            if module.partition(".")[0] == cell.sdk.recipe.module:
                break
            host.observer.tell(f"also installing {package}, for the module {module}")
            cell = with_requires(cell, [*requires, package])
            loose = None if loose is None else added(loose, [package])
            continue
        # An error may quote a secret of a file that was not known yet.
        is_error = first.failed and first.result.observation.ending == "exit"
        if learn_secrets() == known or not is_error:
            break
    assert first.result
    _require_fair(first.cell, first.result, request, host)
    return dataclasses.replace(first, loose=loose)


def _run_watched(
    cell: Cell, request: TriageRequest, good: Release | None, host: Host, *, is_final: bool
) -> FirstRun:
    """A run is looked at early, since a leak may fill the memory, and a loop may have no end to wait for."""
    run, limit = partial(_run_once, host=host), cell.row.timeout

    def with_leak(cell: Cell, result: AttemptResult) -> FirstRun:
        others = [good] if good else hangs.controls(cell, host)
        is_sought = request.outcome in (None, "more-memory")
        return FirstRun(
            cell, result, leak=leak_of(cell, result.observation, others, run) if is_sought else None
        )

    if cell.row.watch:
        return with_leak(cell, run(cell))
    watched = with_watch(cell, min(WATCH, limit / 2))
    seen = (early := run(watched)).observation
    if seen.stopped and (found := with_leak(watched, early)).leak:
        return found
    if not early.passed and kind_of(cell.row).never_ends(host.workload(cell), seen):
        # A release on which it does not fail would go on for ever.
        enough = watched.row.watch if seen.ending == "hang" else math.ceil(timeouts.runaway(seen.seconds))
        return FirstRun(with_watch(cell, enough), early)
    if seen.stopped and is_endless(watched, seen, [good] if good else hangs.controls(cell, host), run, host):
        host.observer.tell("its loop has no end, so it is watched for a while")
        return with_leak(longer := with_watch(cell, limit if is_final else timeouts.FIRST_WAIT), run(longer))
    known, is_turning = None if seen.stopped else early, seen.stopped and bool(seen.python_stack)
    return with_leak(
        *hangs.waited_for(cell, run, host, is_final=is_final, first=known, is_turning=is_turning)
    )


def learn(
    context: SearchContext, first: FirstRun, request: TriageRequest, earlier: tuple[str, ...]
) -> tuple[Cell, Record]:
    """The cell with the script's failure, and a record that shows it. `earlier` is what has been tried."""
    host, cell, result, runs = context.host, first.cell, first.result, ""
    harder = kind_of(cell.row).harder(cell.row, host.workload(cell), [])
    if cell.row.watch:
        harder, runs = (
            iter(()),
            f"watching it for {cell.row.watch:g} s, which --timeout changes, since it does not end",
        )
    while result is None or result.judgement.verdict == "pass":
        if not (step := next(harder, None)):
            tried = "; ".join([*earlier, runs])
            hint = "" if request.good else " If it is slower than on another release, name that with --good."
            raise NothingFailed(
                f"nothing failed on {cell.sdk.name} {cell.release.version}. Tried: {tried}",
                f"Give the reporter's --requirements, --device and --env.{hint}",
            )
        runs, cell = step[0], replace(cell, row=step[1])
        result = _run_once(cell, host)
        _require_fair(cell, result, request, host)
    seen = result.observation
    frames = frames_of(seen, host.workload(cell)) if seen.exception_type else []
    if not (failures := list(failures_of(seen, frames[-1] if frames else None))):
        raise BadInput(
            f"{request.model} fails with {result.judgement.summary}, but does not print that",
            "Leave its sys.stderr as it is.",
        )
    for failure in dict.fromkeys([*failures[:_MOST_SIGNATURES], failures[-1]]):
        cell = replace(cell, row=replace(cell.row, failure=(failure,), repeat=1))
        # A failure that has stayed away once is run until its record says so too.
        trial = replace(cell, row=replace(cell.row, repeat=MORE_RUNS), fresh_stacks=True)
        outcome = run_cell(trial, host) if runs else None
        if not outcome or outcome.record.verdict == "pass":
            outcome = show(replace(cell, fresh_stacks=failure.kind == "crash"), host)
        record = context.record(outcome)
        if record.verdict == "reproduced":
            return cell, record
        if record.verdict != "different":
            break
    raise NotShown(
        f"{request.model} failed once, with {result.judgement.summary}, and not in that way again"
        + (f": {record.summary}" if record.summary else ""),
        "Seed it, or make it repeat the step that fails.",
    )


def loosened(
    context: SearchContext, cell: Cell, record: Record, loose: Requires | None
) -> tuple[Cell, Record]:
    """Without the pins that other releases could not meet, unless the failure needs them."""
    if loose is None or (freer := with_requires(cell, loose)) == cell:
        return cell, record
    host = context.host
    again = context.record(show(freer, host, attempts=3))
    if again.signature == record.signature and again.verdict == "reproduced":
        return freer, again
    pins = ", ".join(each for each in many(cell.row.requires) if each not in loose)
    host.observer.warn(
        f"the failure does not show without these pins, so every release gets them: {pins}. "
        "The cause may be one of those packages; `reprogrid blame` tells which."
    )
    return cell, record


def _run_once(cell: Cell, host: Host) -> AttemptResult:
    """Raises Blocked or Broken if the release cannot be run."""
    # A timed attempt needs a GPU to itself, and is not sanitized.
    how = How(timed=() if cell.row.need.kind == "cuda" else ("run",), compared=False)
    return Runs(host).attempt(cell, host.workload(cell), how)


def with_packages(
    cell: Cell, request: TriageRequest, good: Release | None, host: Host, *, is_named: bool
) -> tuple[Cell, Requires | None]:
    needs, tell = needs_in(as_seen(cell, request.model, host).folder, cell.sdk), host.observer.tell
    require_requirements(request.packages, cell.sdk)
    if is_named and cell.row.requires:
        tell(f"its imports need {', '.join(many(cell.row.requires))}")
    plain = added(request.packages, many(cell.row.requires))
    if not request.requirements:
        if needs.optional:
            tell(f"not installing its optional imports, {', '.join(needs.optional)}; --with adds a package")
        return with_requires(cell, plain), None
    lists = from_list(request.requirements, needs, cell, host)
    exact, loose = (added(added(request.packages, each), plain) for each in lists)
    for requires in dict.fromkeys([exact, loose]):
        pinned = with_requires(cell, requires)
        try:
            for each in (pinned, *([replace(pinned, release=good)] if good else [])):
                smoke_test(each, host)
            return pinned, loose
        except (Blocked, Uninstallable, Unstartable) as error:
            host.observer.warn(f"not all the pins of {request.requirements} can be kept: {error.cause}")
    host.observer.warn("only what the script imports is installed, as of each release's period.")
    return with_requires(cell, plain), None


def _require_fair(cell: Cell, result: AttemptResult, request: TriageRequest, host: Host) -> None:
    judgement, environment = result.judgement, host.setup(cell).environment
    if judgement.verdict == "pass":
        return
    workload, python = host.workload(cell), environment.python_version or "3"
    name = str(workload.script if request.model.is_dir() else request.model)
    label = f"{cell.sdk.name} {cell.release.version}"
    mistakes.refuse_mistake(result.observation, workload, name, label, python, cell.project)
    if judgement.verdict == "blocked":
        raise Blocked(judgement.summary)
    if judgement.verdict == "error":
        raise Broken(f"{name} could not run on {environment.label}: {judgement.summary}")
