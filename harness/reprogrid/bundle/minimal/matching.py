"""Whether a run of minimal.py failed as the bundle's case does. It has no supervisor to say so."""

import re
from collections.abc import Iterator
from dataclasses import replace

from reprogrid.bundle.evidence import Evidence
from reprogrid.scenario.model import Failure, Row, many
from reprogrid.verdict.identity import FailureId, same_failure
from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import find_in_order, frames, has_frame, normalise, without_source
from reprogrid.verdict.site import Site, site_of
from reprogrid.workloads.registry import kind_of

_TIMED_OUT = re.compile(r"^Timeout \([\d:.]+\)!$", re.MULTILINE)  # faulthandler's words


def fails_alike(ran: Observation, row: Row, evidence: Evidence | None) -> bool:
    """A scenario may name several forms of one failure, and the evidence shows one of them."""
    return any(
        _fits(
            ran,
            failure,
            kind_of(row).checks_itself,
            evidence.seen if evidence and evidence.symptom.kind == failure.kind else None,
        )
        for failure in row.failures
    )


def _fits(ran: Observation, failure: Failure, checks_itself: bool, seen: Observation | None) -> bool:
    is_asserted = failure.kind in ("wrong-result", "memory", "slow")
    # For a model's wrong result, a pattern may stand for the harness's own summary.
    if (checks_itself or not is_asserted) and find_in_order(many(failure.log), ran.log) is None:
        return False
    if failure.kind == "crash":
        signal = seen.signal if seen else failure.signal
        return ran.ending == "signal" and signal in (None, ran.signal) and _same_place(ran, failure, seen)
    if failure.kind == "hang":
        return ran.ending == "hang" or (bool(ran.exit_code) and bool(_TIMED_OUT.search(ran.log)))
    if not ran.exit_code or failure.exit_status not in (None, ran.exit_code):
        return False
    if failure.lacks:
        return (
            ran.exit_code == 1 and find_in_order([failure.lacks], ran.log.partition("Traceback (")[0]) is None
        )
    if seen and seen.exception_type and (checks_itself or not is_asserted):
        messages = _raised(ran.log, seen.exception_type)
        # Values in an assertion's message may vary, and the scenario's patterns have matched.
        return any(
            (is_asserted and bool(failure.log)) or _same_error(seen.exception, each) for each in messages
        )
    if failure.log and (checks_itself or not is_asserted):
        return True
    if failure.kind == "slow" and _last_line(ran) == "too slow":  # a shell script has no assertions
        return True
    if is_asserted and not (checks_itself and seen and seen.exit_code):
        return any(True for _ in _raised(ran.log, "AssertionError"))
    return seen is not None and (ran.exit_code, _last_line(ran)) == (seen.exit_code, _last_line(seen))


def _raised(log: str, name: str) -> Iterator[str]:
    """All that follows each place where a traceback names that class."""
    for found in re.finditer(rf"^(?:[\w.<>]+\.)?{re.escape(name)}(?::|$)", log, re.MULTILINE):
        yield without_source(log[found.end() :])


def _same_error(message: str, rest_of_log: str) -> bool:
    lines = rest_of_log.lstrip(" ").split("\n")[: message.count("\n") + 1]
    one, other = (replace(_bare("exception"), message=each) for each in (message, "\n".join(lines)))
    return same_failure(one, other, "edits")


def _last_line(seen: Observation) -> str:
    return normalise(seen.last_words)


def _same_place(ran: Observation, failure: Failure, seen: Observation | None) -> bool:
    """Without gdb, the signal is all that is known."""
    stack = frames(ran.native_stack)
    if stack and failure.frame:
        return has_frame(stack, failure.frame)
    one, other = (_bare("crash", site_of(each)).without_python_site() for each in (seen or ran, ran))
    return same_failure(one, other, "edits")


def _bare(kind: str, site: Site | None = None) -> FailureId:
    return FailureId(kind, (RecordedSymptom(kind=kind, signature=kind, site=site or Site()),))
