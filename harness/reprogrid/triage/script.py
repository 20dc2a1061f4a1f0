"""Get a script to run as it did for its author, and learn how it fails."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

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
from reprogrid.search.runs import How, Runs, show
from reprogrid.support.distributions import distribution_of
from reprogrid.support.errors import BadInput, Blocked, Broken, Uninstallable, Unstartable
from reprogrid.support.folders import content_files
from reprogrid.triage import hangs, mistakes
from reprogrid.triage.own_code import frames_of
from reprogrid.triage.packages import Requires, added, from_list, require_requirements, with_requires
from reprogrid.triage.request import TriageRequest
from reprogrid.triage.script_signature import failures_of
from reprogrid.workloads.imports import needs_in
from reprogrid.workloads.kind import MORE_RUNS
from reprogrid.workloads.paths import is_scenario
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.staging import staged

_MOST_REPAIRS = 12
_MOST_SIGNATURES = 3
_WAIT_WITH_GOOD = 120  # a slowdown is sought too, and must have the time to show as one


@dataclass(frozen=True)
class FirstRun:
    cell: Cell  # with the packages, files and timeout that the script turned out to need
    result: AttemptResult | None = None  # if there has been one
    loose: Requires | None = None  # its packages without the pins that suit one release only

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.judgement.verdict != "pass"


def first_run(context: SearchContext, cell: Cell, request: TriageRequest, good: Release | None) -> FirstRun:
    """Raises if the script cannot run for a reason that is not the SDK's."""
    host, is_named = context.host, not is_scenario(request.model, context.project)
    cell, loose = _with_packages(cell, request, good, host, is_named=is_named)
    has_own_limit = not is_named and cell.row.timeout != Row(sdk="").timeout
    is_final = has_own_limit or request.settings.get("timeout") is not None
    wait = cell.row.timeout if is_final else _WAIT_WITH_GOOD if good else timeouts.FIRST_WAIT
    carried: list[Path] = []
    is_python = is_named and not kind_of(cell.row).interpreter
    for _ in range(_MOST_REPAIRS):
        Masker.of([cell]).learn(host.workload(cell).folder)  # before one can become part of a signature
        run = partial(_run_once, host=host)
        cell, result = hangs.waited_for(timeouts.with_timeout(cell, wait), run, host, is_final=is_final)
        requires, module = many(cell.row.requires), mistakes.missing_module(result.observation)
        file = mistakes.missing_file(result.observation, host.workload(cell)) if is_python else None
        if module and (package := distribution_of(module)) and added(requires, [package]) != requires:
            if module.partition(".")[0] == cell.sdk.recipe.module:
                break
            host.observer.tell(f"also installing {package}, for the module {module}")
            cell = with_requires(cell, [*requires, package])
            loose = None if loose is None else added(loose, [package])
        elif file and (found := [each for each in _beside(file, request.model) if each not in carried]):
            host.observer.tell(f"also carrying {file}")
            carried += found
            folder, subject = staged(request.model, context.project.results, carried)
            cell = replace(cell, folder=folder, row=replace(cell.row, **asdict(subject)))
        else:
            break
    _require_fair(cell, result, request, host)
    return FirstRun(cell, result, loose)


def learn(
    context: SearchContext, first: FirstRun, request: TriageRequest, earlier: tuple[str, ...]
) -> tuple[Cell, Record]:
    """The cell with the script's failure, and a record that shows it. `earlier` is what has been tried."""
    host, cell, result, runs = context.host, first.cell, first.result, ""
    harder = kind_of(cell.row).harder(cell.row, host.workload(cell), [])
    while result is None or result.judgement.verdict == "pass":
        if not (step := next(harder, None)):
            tried = "; ".join([*earlier, runs])
            hint = "" if request.good else " If it is slower than on another release, name that with --good."
            raise NotShown(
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


def _with_packages(
    cell: Cell, request: TriageRequest, good: Release | None, host: Host, *, is_named: bool
) -> tuple[Cell, Requires | None]:
    needs, tell = needs_in(cell.folder, cell.sdk), host.observer.tell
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
                smoke_test(each, host.setup(each), host)
            return pinned, loose
        except (Blocked, Uninstallable, Unstartable) as error:
            host.observer.warn(f"not all the pins of {request.requirements} can be kept: {error.cause}")
    host.observer.warn("only what the script imports is installed, as of each release's period.")
    return with_requires(cell, plain), None


def _beside(file: Path, script: Path) -> list[Path]:
    """A file whose name the script works out, with the rest of its folder if that is one for data."""
    for start in (script.resolve().parent, Path.cwd()):
        path = Path(os.path.normpath(start / file))
        folder = path if path.is_dir() else path.parent
        if file.is_absolute() or not path.exists():
            continue
        if folder != start and folder.is_relative_to(start):
            return [folder / each for each in content_files(folder)]
        if path.is_file():
            return [path]
    return []


def _require_fair(cell: Cell, result: AttemptResult, request: TriageRequest, host: Host) -> None:
    judgement, environment = result.judgement, host.setup(cell).environment
    if judgement.verdict == "pass":
        return
    workload, python = host.workload(cell), environment.python_version or "3"
    name = str(workload.script if request.model.is_dir() else request.model)
    mistakes.refuse_mistake(
        result.observation, workload, name, f"{cell.sdk.name} {cell.release.version}", python
    )
    if judgement.verdict == "blocked":
        raise Blocked(judgement.summary)
    if judgement.verdict == "error":
        raise Broken(f"{name} could not run on {environment.label}: {judgement.summary}")
