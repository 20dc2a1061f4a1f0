"""Cheaper checks for the bisection of a whole script, whose every run takes seconds."""

from collections.abc import Callable

from msgspec.structs import replace

from reprogrid.execution import recording
from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.cell import Outcome, run_cell
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import question
from reprogrid.execution.slowdown import yardstick
from reprogrid.execution.smoke import smoke_test
from reprogrid.ledger.record import Attempt, Record
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Blocked, Broken
from reprogrid.triage.hangs import FIRST_WAIT, with_timeout
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Difference
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.speed import seconds

_LARGE = 2  # a failure's ratio, from which one run can tell
_SECONDS = 2
_CLEAR = 1.4  # how far from that ratio it must then be


def run_once(cell: Cell, host: Host, *, native_stack: bool = False) -> AttemptResult:
    """Timed, and with all that was observed. Raises Blocked or Broken if the release cannot be run."""
    setup = host.setup(cell)
    smoke_test(cell, setup, host)
    # A timed attempt needs a GPU to itself, and is not sanitized.
    timed = () if cell.row.need.kind == "cuda" else ("run",)
    return run_attempt(cell, host.workload(cell), setup, host, None, timed=timed, native_stack=native_stack)


def shortcut_for(cell: Cell, shown: Record, host: Host) -> Callable[[Cell], Outcome | None] | None:
    if _is_large_slowdown(cell):
        return lambda each: timed_once(each, host)
    if cell.row.script and cell.row.failures[0].kind == "hang" and cell.row.timeout < FIRST_WAIT:
        return lambda each: _stopped_early(each, shown, host)
    return None


def _is_large_slowdown(cell: Cell) -> bool:
    row, failure = cell.row, cell.row.failures[0]
    is_large = failure.kind == "slow" and (failure.ratio or 0) >= _LARGE
    return bool(row.script) and is_large and row.need.kind != "cuda"


def timed_once(cell: Cell, host: Host, made: AttemptResult | None = None) -> Outcome | None:
    """A slowdown of several times shows in one run, such as `made`. One less clear must be timed by turns."""
    if not _is_large_slowdown(cell):
        return None
    failure = cell.row.failures[0]
    limit = failure.ratio or _LARGE
    than = yardstick(cell, failure, host)
    try:
        if not (usual := _usual(than, host)):
            return None
        # A run that has taken clearly too long is not waited for.
        enough = min(cell.row.timeout, max(1, 1.1 * _CLEAR * limit * usual))
        result = made or run_once(with_timeout(cell, enough), host)
    except (Blocked, Broken):
        return None
    seen = result.observation
    is_cut = seen.ending == "hang" and seen.phase != "import"
    if not (work := enough if is_cut else _work(result)):
        return None
    ratio = 1 if than.release == cell.release else work / usual
    if limit / _CLEAR < ratio < limit * _CLEAR or (is_cut and ratio < limit):
        return None
    text = (
        "over " * is_cut
        + f"{ratio:.1f}× as long: {work:.3g} s against {usual:.3g} s on {than.release.version}"
    )
    slow = [Difference(kind="slow", output="run", size=ratio, text=text)] if ratio > limit else []
    seen = seen.replace(slowdowns=tuple(slow), ending="exit", exit_code=0)
    return outcome_of(AttemptResult(seen, judge(seen, question(cell.row)), result.device), cell, host)


def times_slower(result: AttemptResult, good: Cell, host: Host) -> float:
    """Than the good release, by one run. 0 unless the difference is of seconds, which no noise explains."""
    try:
        usual = _usual(good, host) if _work(result) > _SECONDS and good.row.need.kind != "cuda" else 0
    except (Blocked, Broken):
        return 0
    return _work(result) / usual if usual else 0


def _usual(good: Cell, host: Host) -> float:
    key = ("quickest", good.release.version, host.workload(good).key, good.row.requires)
    return host.once(key, lambda: min(_work(run_once(good, host)) for _ in range(2)))


def outcome_of(result: AttemptResult, cell: Cell, host: Host) -> Outcome:
    """One attempt as the record of its cell, for a search's own ledger."""
    scrub, judgement = host.scrubber(cell), result.judgement
    record = replace(
        recording.blank_record(cell),
        hash=fingerprint(cell, host),
        verdict=judgement.verdict,
        signature=judgement.signature,
        summary=scrub(judgement.summary),
        attempts=1,
        matched=int(judgement.verdict == "reproduced"),
        environment=recording.installed(cell, host.setup(cell), host),
        hardware=recording.hardware(result.device),
        observations=(recording.attempt_record(result, scrub),),
    )
    return Outcome(recording.stamped(recording.described(record, cell)), (scrub(result.observation.log),))


def _work(result: AttemptResult) -> float:
    """Seconds outside imports, or 0 if it did not pass."""
    timings = [each for each in result.observation.timings if each["phase"] == "run"]
    passed = timings and result.judgement.verdict == "pass"
    return (seconds(timings[0]["calls"], 1, 0) or 0) if passed else 0


def _stopped_early(cell: Cell, shown: Record, host: Host) -> Outcome | None:
    """A short timeout is trusted only where the known hang stands. Elsewhere the release may just be slow."""
    outcome = run_cell(cell, host, native_stacks=False)
    places = {_place(each) for each in outcome.record.observations if each.verdict == "reproduced"}
    if places <= {_place(shown.observations[-1])}:
        return outcome
    return run_cell(with_timeout(cell, min(FIRST_WAIT, 6 * cell.row.timeout)), host, native_stacks=False)


def _place(attempt: Attempt) -> tuple[int | None, str]:
    line = attempt.symptoms[0].site.script_line if attempt.symptoms else None
    return line, normalise(attempt.excerpt.rstrip().rpartition("\n")[2])
