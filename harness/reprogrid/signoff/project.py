"""The sign-off of a project by its own command: install both builds, compare their runs, name the causes."""

import dataclasses
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from reprogrid.execution.builds import Builds, command_builds
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.recording import installed
from reprogrid.execution.replay import TIME_SUFFIX
from reprogrid.execution.runs import ComparedRuns, compare_runs
from reprogrid.execution.smoke import smoke_test
from reprogrid.explain.causes import find_causes
from reprogrid.reports.markup import some
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DeviceNeed
from reprogrid.scenario.project import Project
from reprogrid.signoff.cost import OUTCOMES, costlier
from reprogrid.signoff.logs import Logs
from reprogrid.signoff.parts import left_out, outcome_of
from reprogrid.signoff.project_decision import decide_command, doubts_of
from reprogrid.signoff.project_record import command_hashes, seen_in_command
from reprogrid.signoff.record import Dossier, build_name, open_record, recorded
from reprogrid.signoff.request import SignoffRequest
from reprogrid.signoff.result import (
    WAIVABLE,
    Build,
    ChangedPackage,
    Finding,
    Outcome,
    PackageCause,
    Side,
    Signoff,
    Tested,
)
from reprogrid.signoff.waivers import Applied
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import BadInput, Blocked, Broken, ReprogridError, Uninstallable, Unstartable
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import count, one_line
from reprogrid.verdict.behaviour import Behaviour, PartResult
from reprogrid.verdict.parts import ENDING

_ROLES = ("baseline", "candidate")


@dataclass(kw_only=True)
class CommandEvidence:
    """What is known so far."""

    dossier: Dossier
    names: tuple[str, str]  # of the builds, in the record
    changes: list[ChangedPackage]
    notes: list[str]
    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    causes: list[PackageCause] = field(default_factory=list)
    pins: Sequence[str] = ()
    tested: dict[str, Tested] = field(default_factory=dict)  # by role
    applied: Applied = field(default_factory=lambda: Applied(()))
    tests: Sequence[str] = ()


def sign_off_command(
    request: SignoffRequest, project: Project, host: Host, results: Path | None, builds: Builds | None = None
) -> Signoff:
    """Of the project's folder, only `results` is written to, if it is given."""
    if len(set(request.devices)) > 1:
        raise BadInput("a command runs on one kind of device", "Give --device once.")
    dossier = open_record(request, project.root, results)
    builds = builds or command_builds(
        request.command,
        Path.cwd(),
        request.baseline,
        request.candidate,
        host,
        project,
        sdk=request.sdk,
        build=request.build,
        python=request.python,
        timeout=request.timeout,
    )
    cells = builds.cells
    if request.devices:
        cells = _on_device(cells[0], request.devices[0]), _on_device(cells[1], request.devices[0])
        builds = dataclasses.replace(builds, cells=cells)
    changes = [ChangedPackage(package=name, baseline=old, candidate=new) for name, old, new in builds.changes]
    sides = [
        Build(release=getattr(request, role), digest=cell.release.digest)
        for role, cell in zip(_ROLES, cells, strict=True)
    ]
    names = build_name(sides[0], dossier.scrub), build_name(sides[1], dossier.scrub)
    known = CommandEvidence(dossier=dossier, names=names, changes=changes, notes=list(builds.notes))
    if not changes:
        known.doubts.append("the two builds have the same packages, so there is nothing to sign off.")
    else:
        host.observer.tell(
            f"{count(len(changes), 'package')} changed: {some([each.package for each in changes])}"
        )
        if _install(cells, request, host, known):
            with scratch() as keep:
                _compare(builds, request, host, keep, Logs(results, host.scrubber(cells[0])), known)
    scrub = host.scrubber(cells[0])
    decision, reasons = decide_command(known.findings, known.changes, known.causes, known.doubts)
    baseline, candidate = (
        replace(side, tested=(known.tested[role],) if role in known.tested else ())
        for role, side in zip(_ROLES, sides, strict=True)
    )
    signoff = Signoff(
        decision=decision,
        reasons=tuple(map(scrub, reasons)),
        sdk=request.sdk,
        candidate=candidate,
        baseline=baseline,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        waivers=tuple(dict.fromkeys(request.waivers)),
        findings=tuple(known.findings),
        notes=tuple(dict.fromkeys(map(scrub, known.notes))),
        not_compared=tuple(dict.fromkeys(map(scrub, known.not_compared))),
        thresholds=request.thresholds,
        command=tuple(map(without_secrets, request.command)),
        changes=tuple(known.changes),
        causes=tuple(known.causes),
        pins=tuple(known.pins),
    )
    hashes = command_hashes(request.command, known.tests, Path.cwd()) if known.applied.seen else {}
    applied = known.applied if known.applied.seen else dossier.applied([], *names)
    return recorded(signoff, dossier, applied, hashes)


def _on_device(cell: Cell, kind: str) -> Cell:
    return replace(cell, row=replace(cell.row, device=DeviceNeed(kind=kind.lower())))


def _name(request: SignoffRequest) -> str:
    return without_secrets(shlex.join(request.command))


def _install(cells: tuple[Cell, Cell], request: SignoffRequest, host: Host, known: CommandEvidence) -> bool:
    """Whether both builds start. Only a candidate that is itself at fault gets a no-go."""

    def start(role: str, cell: Cell) -> Blocked | Broken | None:
        try:
            setup = smoke_test(cell, host)
        except (Blocked, Broken) as error:
            return error
        known.tested[role] = Tested(
            build=cell.release.digest,
            host=os.uname().nodename,
            runner=host.runner,
            hardware=None,
            environment=installed(cell, setup, host),
        )
        return None

    with workers(2) as pool:
        errors = list(pool.map(start, _ROLES, cells))
    for role, error in zip(_ROLES, errors, strict=True):
        if error:
            is_unfit = role == "candidate" and isinstance(error, Uninstallable | Unstartable)
            side = Side(verdict="error", summary=host.scrubber(cells[0])(str(error)))
            _cannot_run(role, side, "unusable" if is_unfit else "not-measured", request, known)
            if not is_unfit:
                known.doubts.append(f"the {role} cannot be installed: {one_line(error.cause, 300)}")
            return False
    return True


def _cannot_run(
    role: str, side: Side, outcome: Outcome, request: SignoffRequest, known: CommandEvidence
) -> None:
    finding = Finding(outcome=outcome, scenario=_name(request), row=1, label=getattr(request, role))
    known.findings.append(replace(finding, **{role: side}))


def _compare(
    builds: Builds, request: SignoffRequest, host: Host, keep: Path, logs: Logs, known: CommandEvidence
) -> None:
    try:
        ran = compare_runs(
            builds.cells,
            host,
            keep=keep,
            tolerance=request.tolerance,
            parallel=host.jobs > 1,
            repeat=request.repeat,
            max_slowdown=request.thresholds.inference_slowdown,
        )
    except (Blocked, Broken) as error:
        known.doubts.append(f"the command could not be run: {one_line(str(error), 600)}")
        return
    if ran.baseline_failure:
        side = replace(
            logs.side("baseline", ran.baseline, with_excerpt=True), summary=logs.scrub(ran.baseline_failure)
        )
        _cannot_run("baseline", side, "not-measured", request, known)
        known.doubts.append(f"the baseline cannot run the command: {one_line(ran.baseline_failure, 300)}")
        return
    is_run = bool(builds.on_commits and builds.on_commits.runs_its_files)
    known.changes = [replace(it, loaded=is_run or _was_loaded(it.package, ran)) for it in known.changes]
    known.doubts += doubts_of(ran.parts, ran.baseline[0], ran.candidate[0], known.changes, request.waivers)
    known.not_compared += _not_compared(ran, known.changes)
    if not (known.doubts or _standing(ran, request, logs, known)):
        ran = _with_costs(builds, ran, request, host, keep, known)
    if worse := _standing(ran, request, logs, known):
        host.observer.tell(f"{count(len(worse), 'part')} got worse: {some([each.part for each in worse])}")
        _name_causes(builds, ran, worse, request, host, keep, known)
    known.applied, known.tests = _applied(ran, request, logs, known), list(ran.baseline[0].tests)
    known.doubts += known.applied.doubts
    findings = known.applied.findings
    is_go = decide_command(findings, known.changes, known.causes, known.doubts)[0] == "go"
    logs.are_wanted = logs.are_wanted or not is_go
    # Where the tests say what happened, the end of the log adds nothing.
    has_ended_worse = any(each.part == ENDING for each in worse)
    before = logs.side("baseline", ran.baseline, with_excerpt=False)
    after = logs.side("candidate", ran.candidate, with_excerpt=has_ended_worse)
    for each in findings:
        if each.part == ENDING:
            each = replace(each, baseline=before, candidate=after)
        elif each.outcome in WAIVABLE:
            each = replace(each, baseline=Side(log=before.log), candidate=Side(log=after.log))
        known.findings.append(each)


def _applied(ran: ComparedRuns, request: SignoffRequest, logs: Logs, known: CommandEvidence) -> Applied:
    finding = partial(_finding, _name(request), request.waivers, logs)
    return known.dossier.applied(seen_in_command(ran, known.dossier.waivers, finding), *known.names)


def _standing(
    ran: ComparedRuns, request: SignoffRequest, logs: Logs, known: CommandEvidence
) -> list[PartResult]:
    """The parts that got worse, and that no waiver accepts."""
    findings = _applied(ran, request, logs, known).findings if ran.worse else []
    standing = {each.part for each in findings if each.outcome in WAIVABLE and not each.waived}
    return [each for each in ran.worse if each.part in standing]


def _outcome(part: PartResult) -> Outcome | None:
    if part.is_worse and part.kind == "inference" and part.part.endswith(TIME_SUFFIX):
        return "slower"
    return (part.is_worse and OUTCOMES.get(part.part)) or outcome_of(part)


def _finding(name: str, waivers: Sequence[str], logs: Logs, part: PartResult) -> Finding | None:
    if not (outcome := _outcome(part)):
        return None
    before, after, detail = (text and logs.scrub(text) for text in (part.before, part.after, part.detail))
    return Finding(
        outcome=outcome,
        waived=part.part in waivers and outcome in WAIVABLE,
        scenario=name,
        row=1,
        label=part.part,
        is_regression_test=True,
        detail=detail,
        part=part.part,
        kind=part.kind,
        before=before,
        after=after,
    )


def _name_causes(
    builds: Builds,
    ran: ComparedRuns,
    worse: Sequence[PartResult],
    request: SignoffRequest,
    host: Host,
    keep: Path,
    known: CommandEvidence,
) -> None:
    """The no-go stands whatever becomes of the search."""
    try:
        found = find_causes(
            builds, ran.baseline, ran.candidate, worse, host, keep=keep, tolerance=request.tolerance
        )
    except ReprogridError as error:
        known.notes.append(f"The search for causes stopped: {error}")
        return
    known.causes = [convert(each, PackageCause, from_attributes=True) for each in found.causes]
    known.pins = found.pins
    known.notes += found.notes
    for why in dict.fromkeys(found.unexplained.values()):
        parts = [part for part, its in found.unexplained.items() if its == why]
        known.notes.append(f"No cause was found for {some(parts)}: {why}")


def _with_costs(
    builds: Builds, ran: ComparedRuns, request: SignoffRequest, host: Host, keep: Path, known: CommandEvidence
) -> ComparedRuns:
    def run_again(side: int) -> Behaviour:
        with host.observer.doing(f"measuring the time and memory of the {_ROLES[side]}"):
            return observe(
                builds.cells[side], host, seed=ran.baseline[0].seed, keep=keep, records_inferences=False
            )

    baseline, candidate = list(ran.baseline), list(ran.candidate)
    try:
        waived = {each.name for each in known.dossier.waivers}
        found = costlier(baseline, candidate, run_again, request.thresholds, waived)
    except (Blocked, Broken) as error:
        known.doubts.append(
            f"the candidate seems to need more time or memory, and could not run again: {error}"
        )
        return ran
    return ComparedRuns(tuple(baseline), tuple(candidate), (*ran.parts, *found))


def _was_loaded(package: str, ran: ComparedRuns) -> bool | None:
    seen = [each.loaded for each in (*ran.baseline, *ran.candidate) if each.loaded is not None]
    return any(package in each or package == "python" for each in seen) if seen else None


def _not_compared(ran: ComparedRuns, changes: Sequence[ChangedPackage]) -> Iterator[str]:
    if unused := [each.package for each in changes if each.loaded is False]:
        yield f"Changed, and never loaded by the command: {some(unused)}."
    yield from left_out(ran.parts)
    if all(each.kind == "ending" for each in ran.parts):
        yield "The command ran no test, and printed and wrote nothing, so only its exit status was compared."
