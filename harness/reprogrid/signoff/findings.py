"""A ruling as a reader needs it: with its evidence, its repro and the command that reruns it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.recording import blank_record, described
from reprogrid.ledger.comparison import Comparison
from reprogrid.ledger.record import Record
from reprogrid.reports.grid import label, rerun_command, variant
from reprogrid.scenario import expectations
from reprogrid.signoff import commands
from reprogrid.signoff.comparison import worse
from reprogrid.signoff.evidence import PairEvidence, Records, attempts, failures
from reprogrid.signoff.pairs import Pair
from reprogrid.signoff.result import NO_GO, WAIVABLE, ComparisonSummary, Figures, Finding, Side, Thresholds
from reprogrid.signoff.rules import Ruling
from reprogrid.support.remedies import typed
from reprogrid.verdict.judge import PRECEDENCE
from reprogrid.verdict.speed import Assessment

Folders = Mapping[str, Path]  # each run's


def finding(
    evidence: PairEvidence,
    ruling: Ruling,
    *,
    folders: Folders,
    waivers: Sequence[str],
    paths: Mapping[str, str],
    thresholds: Thresholds,
) -> Finding:
    """`paths` has the file that the user gave for a release, if any."""
    pair, cell, setting = evidence.pair, evidence.pair.candidate, ruling.setting
    runner = setting.runner if setting else pair.runner
    line = _line(evidence, ruling)
    # Where only the baseline is lacking, that is the cell to run.
    has_candidate, has_baseline = (
        any(each.measured for each in side) for side in (ruling.candidate, ruling.baseline)
    )
    release = (pair.baseline if has_candidate and not has_baseline else cell).release.version
    tries = (
        attempts(ruling.candidate)
        if 0 < failures(ruling.candidate).total() < attempts(ruling.candidate)
        else 0
    )
    rerun = replace(line, release=release, runner=runner, attempts=max(tries, cell.row.repeat))
    new = set(failures(ruling.candidate)) - set(failures(ruling.baseline))
    comparison, part = ruling.comparison, ruling.part
    figures = worse(comparison, ruling.outcome, thresholds) if comparison else []
    return Finding(
        outcome=ruling.outcome,
        waived=cell.scenario in waivers and ruling.outcome in WAIVABLE,
        scenario=cell.scenario,
        row=cell.number,
        label=(cell.scenario if pair.path else label(line)) + _elsewhere(pair, ruling),
        title=cell.row.title,
        source=cell.row.source,
        is_regression_test=cell.row.is_regression_test,
        hash=pair.hash,
        detail=ruling.detail,
        reported=_reported(pair) if ruling.outcome == "not-measured" else None,
        candidate=_side(ruling.candidate, folders, {signature for _, signature in new}),
        baseline=_side(ruling.baseline, folders, set()),
        repro=_repro([*evidence.baseline, *evidence.candidate], ruling, folders),
        rerun=commands.sign_off(pair, paths, thresholds, rerun.attempts)
        if pair.path or comparison
        else rerun_command(rerun, release=paths.get(release)),
        triage=commands.triage(pair, paths, ruling, thresholds)
        if ruling.outcome in NO_GO[1:] and (not part or (new and ruling.outcome == "regression"))
        else None,
        phase=figures[0][0].phase if figures else None,
        ratio=round(figures[0][1].ratio, 2) if figures else None,
        interval=_interval(figures[0][1]) if figures else None,
        comparison=_compared(comparison, thresholds) if comparison else None,
        part=part.part if part else None,
        kind=part.kind if part else None,
        before=part.before if part else "",
        after=part.after if part else "",
    )


def check_name(evidence: PairEvidence, ruling: Ruling) -> str:
    """Which of its scenario's checks this is, in waivers.yaml and in the ledger."""
    name = "" if evidence.pair.path else variant(_line(evidence, ruling))
    name = re.sub("[()]", "", name + _elsewhere(evidence.pair, ruling)).strip()
    return name or next((each.device for each in ruling.candidate if each.device != "cpu"), "")


def _line(evidence: PairEvidence, ruling: Ruling) -> Record:
    cell, setting = evidence.pair.candidate, ruling.setting
    several = cell.row.need.each or len({each.model for each in evidence.measured()}) > 1
    return replace(
        described(blank_record(cell), cell), device_model=setting.model if setting and several else None
    )


def _elsewhere(pair: Pair, ruling: Ruling) -> str:
    setting = ruling.setting
    return f" under --runner {setting.runner}" if setting and setting.runner != pair.runner else ""


def _compared(comparison: Comparison, thresholds: Thresholds) -> ComparisonSummary:
    figures = []
    for each in comparison.measures:
        found = each.assessed(thresholds.of(each))
        figures.append(
            Figures(
                phase=each.phase,
                threads=each.threads,
                baseline=each.baseline,
                candidate=each.candidate,
                ratio=round(found.ratio, 3) if each.baseline else None,
                interval=_interval(found),
                limit=round(found.limit, 3),
                change=found.change,
            )
        )
    return ComparisonSummary(
        run=comparison.candidate.run,
        inputs=comparison.inputs,
        synthetic=comparison.made_up,
        outputs=comparison.outputs,
        figures=tuple(figures),
        screened=any(each.screened for each in comparison.measures),
    )


def _interval(found: Assessment) -> tuple[float, float] | None:
    return found.interval and (round(found.interval[0], 3), round(found.interval[1], 3))


def _side(records: Records, folders: Folders, new: set[str]) -> Side:
    """Shows the newest of the worst attempts, and one with a `new` signature before any other."""
    if not records:
        return Side()
    seen = [(record, attempt) for record in records for attempt in record.observations or [None]]
    record, attempt = min(
        reversed(seen),
        key=lambda each: (
            (each[1] or each[0]).signature not in new,
            PRECEDENCE.index(each[0].verdict),
            each[1] is not None and each[1].verdict != each[0].verdict,
        ),
    )
    telling = attempt if attempt and (attempt.verdict == record.verdict or attempt.signature in new) else None
    ways = failures(records)
    return Side(
        verdict=(telling or record).verdict,
        attempts=attempts(records),
        failed=ways.total(),
        signatures=tuple(signature for (_, signature), _ in ways.most_common()),
        summary=(telling or record).summary,
        excerpt=telling.excerpt if telling else "",
        log=_path(record, telling.log, folders) if telling and telling.excerpt else None,
        runs=tuple(dict.fromkeys(each.run for each in records)),
    )


def _repro(records: Records, ruling: Ruling, folders: Folders) -> str | None:
    """The newest bundle of the failure at hand. One made on the baseline serves if that is the same."""
    ways = set(failures(ruling.candidate) or failures(ruling.baseline))
    bundled = [each for each in records if each.bundle and ways & set(failures([each]))]
    return _path(bundled[-1], bundled[-1].bundle, folders) if bundled else None


def _path(record: Record, name: str | None, folders: Folders) -> str | None:
    return name and typed(Path(os.path.abspath(folders.get(record.run, Path()) / name)))


def _reported(pair: Pair) -> str | None:
    row = pair.candidate.row
    if row.is_regression_test:  # its expectation is nobody's report
        return None
    before, now = (
        expectations.expectation(row, cell.release.version) for cell in (pair.baseline, pair.candidate)
    )
    if now == "fails":
        change = "still failing" if before == "fails" else "broken"
    elif now == "passes":
        change = "fixed" if before == "fails" else "passing"
    elif before == "fails":
        change = "failing on the baseline"
    else:
        return None
    return ": ".join(filter(None, [f"reported {change}", expectations.reported(row)]))
