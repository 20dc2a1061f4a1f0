"""The whole sign-off: pair the cells, run those that are missing, and decide."""

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.catalogue import is_path
from reprogrid.execution.host import Host
from reprogrid.ledger.read import Ledger
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import MAX_CELLS
from reprogrid.scenario.discover import misplaced, scenario_files
from reprogrid.scenario.model import Scenario
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Sdk
from reprogrid.signoff.comparison import final_rulings
from reprogrid.signoff.decide import decide
from reprogrid.signoff.elsewhere import Workers, complete_in
from reprogrid.signoff.evidence import PairEvidence, gather, may_hide_a_failure
from reprogrid.signoff.faults import seen_in_ruling
from reprogrid.signoff.findings import check_name, finding
from reprogrid.signoff.omissions import omissions, sentence
from reprogrid.signoff.pairs import Builds, Pair, pairs_of, resolve
from reprogrid.signoff.record import open_record, recorded, wheel_of, workload_hashes
from reprogrid.signoff.request import SignoffRequest
from reprogrid.signoff.result import Build, Signoff, Tested
from reprogrid.signoff.rules import Ruling, is_unfit
from reprogrid.signoff.running import complete, current_ledger
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.text import count
from reprogrid.verdict.verdicts import FAILED
from reprogrid.workloads.paths import guards


def sign_off(
    request: SignoffRequest, project: Project, host: Host, results: Path, lab: Workers | None = None
) -> Signoff:
    assert request.sdk
    host.catalogue.fresh = True
    sdk = project.sdk(request.sdk)
    devices = [kind.lower() for kind in request.devices]
    dossier = open_record(request, project.root, results, sdk.name)
    scenarios, problems = _scenarios(request, sdk, project)
    kinds = sorted({row.need.kind for each in scenarios for row in each.rows if row.sdk == sdk.name}) or [
        "cpu"
    ]
    waivers = _waivers(request.waivers, project, scenarios, sdk)
    if request.shard:
        scenarios = _shard(scenarios, sdk, *request.shard)
    if unknown := [kind for kind in devices if kind not in kinds]:
        raise BadInput(f"no row of {sdk.name} needs a '{unknown[0]}' device", did_you_mean(unknown[0], kinds))
    given = (request.candidate, request.baseline)
    sides = (
        resolve(host.catalogue, sdk, given[0], kinds),
        resolve(host.catalogue, sdk, given[1], kinds),
    )
    sides = _told_apart(sides), sides[1]
    candidate, baseline = (builds[kinds[0]].version for builds in sides)
    wheels = [{each.digest for each in builds.values() if each.wheel} for builds in sides]
    if candidate == baseline or wheels[0] & wheels[1]:
        raise BadInput(f"the candidate and the baseline are both {candidate}", "Give two different builds.")

    pairs: list[Pair] = []
    for scenario in scenarios:
        try:
            pairs += pairs_of(
                project,
                scenario,
                sdk,
                sides,
                host,
                request.repeat,
                lab.devices if lab else host.device_pool.devices,
            )
        except BadInput as problem:
            problems.append(problem)
    if 2 * len(pairs) > MAX_CELLS:
        raise BadInput(f"more than {MAX_CELLS:,} cells", "Shorten an axis of some scenario.")
    for bad in problems:
        host.observer.problem(bad)
    watched = {each.name for each in dossier.waivers}
    pairs = [dataclasses.replace(each, is_watched=each.candidate.scenario in watched) for each in pairs]
    ledger = current_ledger(results, pairs)

    def is_wanted(pair: Pair) -> bool:
        return not devices or pair.candidate.row.need.kind in devices

    wanted = list(filter(is_wanted, pairs))
    stopped: list[BadInput] = []
    if lab:
        complete_in(lab, wanted, host, results, ledger, request.thresholds, stopped)
        ledger = current_ledger(results, pairs)
    else:
        ledger = complete(wanted, host, results, ledger, request.thresholds, stopped)
    problems += stopped

    evidence = gather(pairs, ledger.records, ledger.comparisons)
    names = zip((candidate, baseline), given, strict=True)
    paths = {version: text for version, text in names if is_path(text)}
    thresholds = request.thresholds
    ruled = [
        (each, _explained(ruling, stopped) if stopped and is_wanted(each.pair) else ruling)
        for each in evidence
        for ruling in final_rulings(each, thresholds)
    ]
    findings = [
        finding(*each, folders=ledger.folders, waivers=waivers, paths=paths, thresholds=thresholds)
        for each in ruled
    ]
    seen = (
        seen_in_ruling(found, ruling, check_name(each, ruling), thresholds)
        for found, (each, ruling) in zip(findings, ruled, strict=True)
    )
    applied = dossier.applied(seen, baseline, candidate)
    findings = applied.findings
    complaints = tuple(dict.fromkeys(map(str, problems)))
    doubts = [f"{count(len(complaints), 'problem')} in the project's files."] if complaints else []
    doubts += [
        f"{place} is damaged and may have held a failure of the candidate. Restore or delete that line."
        for place in ledger.damaged
        if may_hide_a_failure(place, sdk.name, candidate)
    ]
    decision, reasons = decide(findings, waivers, [*doubts, *applied.doubts])
    left_out = omissions(zip(ruled, findings, strict=True))
    signoff = Signoff(
        decision=decision,
        reasons=tuple(reasons),
        sdk=sdk.name,
        candidate=_build(sides[0], [record for _, ruling in ruled for record in ruling.candidate]),
        baseline=_build(sides[1], [record for _, ruling in ruled for record in ruling.baseline]),
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        waivers=waivers,
        findings=tuple(findings),
        problems=complaints,
        notes=tuple(dict.fromkeys(_notes(sdk, candidate, baseline, evidence, ledger))),
        not_compared=tuple(map(sentence, left_out)),
        omissions=left_out,
        thresholds=thresholds,
        shard="{}/{}".format(*request.shard) if request.shard else None,
    )
    return recorded(signoff, dossier, applied, workload_hashes(pairs, host))


def _explained(ruling: Ruling, bad_files: Sequence[BadInput]) -> Ruling:
    """A cell that was run has a record, unless a bad file stopped it."""
    if ruling.outcome != "not-measured" or ruling.detail or ruling.candidate or ruling.baseline:
        return ruling
    cause, *others = {each.cause for each in bad_files}
    return dataclasses.replace(
        ruling, detail="one of the bad files kept it from running" if others else cause
    )


def _shard(scenarios: list[Scenario], sdk: Sdk, index: int, total: int) -> list[Scenario]:
    """Both builds of a check must run on one machine, so scenarios are dealt out, and not releases."""
    own = [each for each in scenarios if any(row.sdk == sdk.name for row in each.rows)]
    return sorted(own, key=lambda each: each.name)[index - 1 :: total]


def _told_apart(sides: tuple[Builds, Builds]) -> Builds:
    """The candidate. A copy of the baseline's Python has the same name, and may still be signed off."""
    found = dict(sides[0])
    for kind, release in sides[0].items():
        other = sides[1][kind]
        if release.version == other.version and release.source.interpreter != other.source.interpreter:
            found[kind] = replace(release, version=f"{release.version}.copy")
    return found


def _scenarios(request: SignoffRequest, sdk: Sdk, project: Project) -> tuple[list[Scenario], list[BadInput]]:
    if not request.paths:
        if not (scenario_files(project.root) or misplaced(project.root)):
            raise BadInput(
                "there is nothing to sign off",
                f"Name your models, their folder or your scripts after '{sdk.name}', or a command after --.",
            )
        return project.scenarios()
    if len(set(request.devices)) > 1:
        raise BadInput("the models of one sign-off run on one kind of device", "Give --device once.")
    return guards(request.paths, sdk, project, request.devices[0].lower() if request.devices else "cpu")


def _waivers(names: Sequence[str], project: Project, scenarios: list[Scenario], sdk: Sdk) -> tuple[str, ...]:
    others = {each.name for each in scenarios if all(row.sdk != sdk.name for row in each.rows)}
    known = {*scenario_files(project.root), *(each.name for each in scenarios)} - others
    for name in names:
        if name not in known:
            raise BadInput(
                f"cannot waive '{name}': {sdk.name} has no such scenario", did_you_mean(name, known)
            )
    return tuple(dict.fromkeys(names))


def _build(builds: Builds, records: Sequence[Record]) -> Build:
    release = next((each for each in builds.values() if each.wheel), next(iter(builds.values())))
    tested = [
        Tested(build=r.build, host=r.host, runner=r.runner, hardware=r.hardware, environment=r.environment)
        for r in records
        if r.environment
    ]
    wheel, sha256 = wheel_of(release, tested)
    return Build(
        release=release.version,
        wheel=wheel,
        sha256=sha256,
        digest=release.digest,
        tested=tuple({repr(each): each for each in tested}.values()),
    )


def _notes(
    sdk: Sdk, candidate: str, baseline: str, evidence: list[PairEvidence], ledger: Ledger
) -> Iterator[str]:
    """What does not change the decision, but a reader would want to have been told."""
    if versions.sort_key(candidate.partition("+")[0]) < versions.sort_key(baseline.partition("+")[0]):
        yield "The candidate is older than the baseline. Check that they are the right way round."
    counted = {id(record): each.pair for each in evidence for record in each.candidate}
    shown = {_failure(record) for each in evidence for record in each.candidate}
    current = {(each.pair.candidate.scenario, each.pair.hash) for each in evidence}
    for record in ledger.records:
        if (record.sdk, record.release) != (sdk.name, candidate):
            continue
        if id(record) in counted:
            if any(
                each.signal and each.symptoms and not each.native_stack
                for each in record.observations
                if not each.stack_skipped
            ):
                yield (
                    f"{record.scenario} crashed without a native stack, "
                    "so its crashes were compared by Python's. Install gdb."
                )
            if record.measured and not (
                record.build or counted[id(record)].installations[0].is_that_of(record)
            ):
                yield "The candidate's source gives no hash, so its records are matched by version alone."
        elif _is_failure(record) and _failure(record) not in shown:
            stale = (record.scenario, record.hash) not in current
            why = "is stale: its scenario or recipe has changed" if stale else "is of another build or cell"
            if all(record.scenario != name for name, _ in current):
                why = "is of a scenario that is not part of this sign-off"
            yield f"{record.scenario} failed on {candidate} in run {record.run}. That record {why}."


def _is_failure(record: Record) -> bool:
    return record.verdict in FAILED or is_unfit(record)


def _failure(record: Record) -> tuple[str, str | None]:
    return record.scenario, record.signature or record.error_cause
