"""The waivers and earlier decisions that a sign-off reads, and the line that it adds to the ledger."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.pins import minor_of
from reprogrid.environments.wheel_tags import fitting_wheels
from reprogrid.execution.fingerprint import row_fingerprint
from reprogrid.execution.host import Host
from reprogrid.ledger.decision import (
    PLOTTED,
    PLOTTED_INSTEAD,
    DecidedBuild,
    DecisionRecord,
    OpenFinding,
    Ratio,
    Signer,
    kept_ledger,
)
from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.read import read_decisions
from reprogrid.ledger.waivers import Waiver, read_waivers
from reprogrid.ledger.write import RunWriter
from reprogrid.reports.markup import some
from reprogrid.scenario.sdk import Release
from reprogrid.signoff.faults import Seen, explaining, scrubbed
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.request import SignoffRequest
from reprogrid.signoff.result import NO_GO, WAIVABLE, Build, Signoff, Tested
from reprogrid.signoff.signer import learn_secrets, shown, signer, without_named
from reprogrid.signoff.since_last import last_like, since_last
from reprogrid.signoff.waivers import Applied, Occasion, apply_waivers
from reprogrid.support import cache, digests, versions
from reprogrid.support.errors import Broken
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import plain


@dataclass(frozen=True, kw_only=True)
class Dossier:
    request: SignoffRequest
    sdk: str  # empty for a command, whose parts are the same whichever package changes
    subject: str
    signer: Signer
    ledger: Path
    waivers: Sequence[Waiver]
    earlier: Sequence[DecisionRecord]
    damaged: Sequence[str]
    scrub: Callable[[str], str]

    def applied(self, seen: Iterable[Seen], baseline: str, candidate: str) -> Applied:
        now = Occasion(
            subject=self.subject,
            baseline=baseline,
            candidate=candidate,
            thresholds=self.request.thresholds,
            waived=self.request.waivers,
            earlier=self.earlier,
        )
        checks = [scrubbed(each, self.scrub) for each in seen]
        names = {each.name for each in checks}
        # One whose `sdk` was deleted must not pass for a command's, and so never expire.
        own = [it for it in self.waivers if it.sdk.lower() == self.sdk or (not it.sdk and it.name in names)]
        return apply_waivers(own, checks, now)


def open_record(request: SignoffRequest, root: Path, results: Path | None, sdk: str = "") -> Dossier:
    """Before anything runs, so that a bad waivers.yaml costs no time."""
    waivers = read_waivers(root)
    learn_secrets([*request.command, request.build or ""])
    paths = sorted({os.path.relpath(each, root) for each in request.paths})
    # Named files run on the device that is given. Of scenarios, it only chooses which rows run here.
    paths += [f"--device={each.lower()}" for each in request.devices if paths and each.lower() != "cpu"]
    scrub, ledger = scrubber(root), results or kept_ledger(root)
    earlier, damaged = read_decisions(ledger)
    return Dossier(
        request=request,
        sdk=sdk,
        subject=shown(request.command or [sdk, *paths], root),
        signer=signer(root, request.typed),
        ledger=ledger,
        waivers=waivers,
        earlier=[each for each in earlier if each.sdk == sdk],
        damaged=damaged,
        scrub=lambda text: plain(scrub(without_named(text))),
    )


def build_name(build: Build, scrub: Callable[[str], str]) -> str:
    """`uv.lock` is another build every week."""
    if versions.is_version(build.release):
        return build.release
    return f"{scrub(build.release)}+{build.digest[:8]}"


def wheel_of(release: Release, tested: Sequence[Tested]) -> tuple[str | None, str | None]:
    """Its name and SHA-256. Of an index's release, if only one of its wheels fits the Python that ran."""
    if release.wheel:
        return Path(release.wheel).name, release.digest
    pythons = (minor_of(each.environment.python) for each in tested if each.environment)
    fitting = fitting_wheels(release, pythons)
    return fitting.popitem() if len(fitting) == 1 else (None, None)


def workload_hashes(pairs: Iterable[Pair], host: Host) -> dict[str, str]:
    """Without the recipe and the probe, so that a new reprogrid does not make every scenario look edited."""
    rows = defaultdict(list)
    for pair in pairs:
        cell = pair.candidate
        # The hash of a loose file of tests is another in every run.
        is_loose = pair.path and cell.row.command
        content = digests.sha256(Path(str(pair.path))) if is_loose else host.content(cell.row, cell.folder)
        hashed = row_fingerprint(cell.row, content, "", host.delivered(cell.row))
        rows[cell.scenario].append((hashed, cell.params, cell.python, cell.image))
    return {name: cache.digest(its) for name, its in rows.items()}


def recorded(signoff: Signoff, dossier: Dossier, applied: Applied, workloads: Mapping[str, str]) -> Signoff:
    """Adds the decision to the ledger, and what the record says to the sign-off."""
    request, scrub = dossier.request, dossier.scrub
    # With no package at fault, the waiver is what there is to say.
    leads = bool(signoff.command and not signoff.causes and signoff.decision == "no-go")
    reasons = (*applied.reasons, *signoff.reasons) if leads else (*signoff.reasons, *applied.reasons)
    if request.shard:  # the next sign-off would take the other shards' models for added or removed
        return replace(signoff, reasons=reasons, waivers_on_file=tuple(applied.waivers))
    limits = {
        "max-slowdown": signoff.thresholds.inference_slowdown,
        "max-memory-growth": signoff.thresholds.memory_growth,
        "repeat": request.repeat,
        "tolerance": request.tolerance,
        "timeout": request.timeout,
    }
    decision = DecisionRecord(
        time=datetime.now(UTC).isoformat(timespec="microseconds"),
        decision=signoff.decision,
        reasons=tuple(map(scrub, reasons)),
        signer=dossier.signer,
        sdk=dossier.sdk,
        subject=dossier.subject,
        devices=tuple(sorted(request.devices)),
        baseline=_decided(signoff.baseline, scrub),
        candidate=_decided(signoff.candidate, scrub),
        limits={name: value for name, value in limits.items() if value is not None},
        workloads={without_secrets(name): its for name, its in workloads.items()},
        waived=signoff.waivers,
        waivers=tuple(applied.waivers),
        findings=tuple(_open(applied.seen, signoff)),
        ratios=dict(_ratios(applied)),
    )
    last = last_like(decision, dossier.earlier)
    decision = replace(decision, since_last=tuple(since_last(decision, dossier.earlier)))
    notes = [*_once_waived(decision, dossier.earlier)]
    notes += [f"Decisions may be missing, since lines are damaged: {some(dossier.damaged)}."] * bool(
        dossier.damaged
    )
    try:
        run = RunWriter(dossier.ledger).append_decision(decision)
    except Broken as error:  # a ledger that may only be read can still answer
        run, notes = None, [f"This decision was not recorded: {error}", *notes]
    return replace(
        signoff,
        reasons=reasons,
        notes=(*signoff.notes, *notes),
        signer=dossier.signer,
        run=run,
        waivers_on_file=decision.waivers,
        last=last and f"{last.decision} for {last.candidate.name} on {last.time[:10]}",
        since_last=decision.since_last,
    )


def _decided(build: Build, scrub: Callable[[str], str]) -> DecidedBuild:
    contents = (each.environment.content for each in build.tested if each.environment)
    return DecidedBuild(
        name=build_name(build, scrub),
        digest=build.digest,
        sha256=build.sha256,
        installed=tuple(filter(None, dict.fromkeys(contents))),
    )


def _ratios(applied: Applied) -> Iterator[tuple[str, dict[str, Ratio]]]:
    """Those that are plotted, and those by which a waived cost is followed."""
    waived = {each.name for each in applied.waivers}
    for each in applied.seen:
        wanted = PLOTTED if "inference" in each.ratios else PLOTTED | PLOTTED_INSTEAD
        if kept := {cost: its for cost, its in each.ratios.items() if cost in wanted or each.name in waived}:
            yield each.label, kept


def _open(seen: Iterable[Seen], signoff: Signoff) -> Iterator[OpenFinding]:
    causes = {part: cause for cause in signoff.causes for part in cause.parts}
    for each in seen:
        if each.faults or each.finding.outcome in (*WAIVABLE, "unusable"):
            cause = causes.get(each.finding.part or "")
            yield OpenFinding(
                name=each.name,
                outcome=each.finding.outcome,
                waived=each.finding.waived,
                broke_in=f"{cause.package} {cause.first_bad or 'removed'}" if cause else "",
                last_good=f"{cause.package} {cause.last_good or 'absent'}" if cause else "",
                faults=tuple(explaining(each)),
            )


def _once_waived(now: DecisionRecord, earlier: Sequence[DecisionRecord]) -> Iterator[str]:
    """`--waive` is for one sign-off, and the next takes its failure for an old one."""
    failing = {each.name for each in now.findings if not each.waived and each.outcome not in NO_GO}
    for then in earlier:
        for name in (each.name for each in then.findings if each.waived and each.outcome in NO_GO):
            if then.decision == "go" and name in then.waived and name in failing:
                failing.remove(name)
                yield (
                    f"{name} still fails. It broke in {then.candidate.name}, which {then.signer.by} let go "
                    f"with --waive on {then.time[:10]}. `reprogrid waive` gives it a reason and an end."
                )
