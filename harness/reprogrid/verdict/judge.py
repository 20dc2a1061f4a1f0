"""Observations and a signature in, a verdict out. Claims never reach this module."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from reprogrid.scenario.model import Failure, many
from reprogrid.support import versions
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import find_in_order, frames, has_frame
from reprogrid.verdict.symptoms import Symptom, symptoms

Verdict = Literal["reproduced", "different", "error", "pass", "blocked"]

# An attempt that could not be judged may have failed, so `blocked` outranks `pass`.
PRECEDENCE: tuple[Verdict, ...] = ("reproduced", "different", "error", "blocked", "pass")
MEASURED: tuple[Verdict, ...] = ("reproduced", "different", "pass")
ALSO = "; also "  # between a signature and those of further failures

_SENT_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXFSZ", "SIGXCPU")
_SCRIPT_CANNOT_RUN = ("ModuleNotFoundError", "ImportError", "SyntaxError", "IndentationError", "TabError")
_SCRIPT_IS_BROKEN = ("FileNotFoundError", "NameError")  # unless the scenario names them
_DISK_FULL = ("No space left on device", "Disk quota exceeded")


class Question(Struct, frozen=True, kw_only=True):
    """What an attempt is judged against."""

    failures: tuple[Failure, ...] = ()
    accept: str | None = None
    version: str | None = None
    device: str = "cpu"


class Judgement(Struct, frozen=True):
    verdict: Verdict
    summary: str = ""
    signature: str | None = None


def judge(seen: Observation, question: Question) -> Judgement:
    if seen.ending == "blocked":
        return Judgement("blocked", seen.reason)
    if fault := _not_a_fair_test(seen, question):
        return Judgement("error", fault)
    found = [each for each in symptoms(seen, question.failures) if not _is_accepted(each, seen, question)]
    if not found:
        return Judgement("pass", "failed in the accepted way" if seen.exit_code else "")
    stack = frames(seen.native_stack) or frames(seen.log)
    fitting = [
        (failure, each) for failure in question.failures for each in found if _fits(failure, each, seen)
    ]
    for failure, symptom in fitting:
        if failure.frame is None or has_frame(stack, failure.frame):
            frame = f", at {failure.frame}" if failure.frame else ""
            others = [each for each in found if all(each is not fit for _, fit in fitting)]
            return _with_others(
                Judgement("reproduced", symptom.summary + frame, symptom.signature + frame), others, seen
            )
    if fitting and not stack:
        remedy = "Install gdb, and let it attach to your own processes."
        return Judgement("blocked", f"{fitting[0][1].summary}, but 'frame' needs a native stack. {remedy}")
    for symptom in found:
        if seen.scripted and seen.exception_type in _SCRIPT_IS_BROKEN:
            return Judgement("error", f"the script is broken: {found[-1].summary}")
        if cause := _not_the_sdks_doing(symptom, seen):
            return Judgement("error", f"{cause}: {symptom.summary}")
    where = f", at {stack[0]}" if fitting else ""
    return _with_others(Judgement("different", found[0].summary + where, found[0].signature), found[1:], seen)


def _with_others(judgement: Judgement, others: Sequence[Symptom], seen: Observation) -> Judgement:
    """A known failure must not hide a new one in the same attempt, so that changes the signature."""
    # A script that has reported its failure usually exits with an error too.
    others = [each for each in others if not (seen.scripted and each.kind == "exception")]
    summary = ALSO.join([judgement.summary, *(each.summary for each in others)])
    return Judgement(
        judgement.verdict,
        summary,
        ALSO.join([str(judgement.signature), *(each.signature for each in others)]),
    )


def combine(attempts: Sequence[Judgement]) -> Judgement:
    """A cell's verdict is its attempts' highest, with the signature that most of those share."""
    verdict = min((each.verdict for each in attempts), key=PRECEDENCE.index)
    deciding = [each for each in attempts if each.verdict == verdict]
    votes = Counter(each.signature for each in deciding)
    return min(deciding, key=lambda each: (-votes[each.signature], each.signature or ""))


def _not_a_fair_test(seen: Observation, question: Question) -> str | None:
    if seen.ending == "broken":
        return seen.reason
    ran, asked = (seen.sdk_version or "").partition("-")[0], question.version or ""
    if versions.is_version(ran) and versions.is_version(asked) and not versions.agree(ran, asked):
        return f"asked for release {asked}, but {ran} ran. Check the SDK's source in sdk.yaml."
    if seen.device and seen.device != question.device:
        return (
            f"asked for {question.device}, but the SDK ran on {seen.device}. Check its build and the driver."
        )
    patterns = [pattern for failure in question.failures for pattern in many(failure.log)]
    for text in _DISK_FULL:
        if text in seen.log and not any(text in pattern for pattern in patterns):
            return f"{text}. Free some space; `reprogrid clean --all` empties the cache."
    return None


def _is_accepted(symptom: Symptom, seen: Observation, question: Question) -> bool:
    """`accept` excuses a clean error, unless the scenario names that very error as its failure."""
    if symptom.kind != "exception" or not question.accept or _not_the_sdks_doing(symptom, seen):
        return False
    if any(failure.log and _fits(failure, symptom, seen) for failure in question.failures):
        return False
    raised = f"{seen.exception_type}: {seen.exception}" if seen.exception_type else seen.log
    return find_in_order([question.accept], raised) is not None


def _fits(failure: Failure, symptom: Symptom, seen: Observation) -> bool:
    """Whether everything but the frame matches."""
    if failure.kind != symptom.kind or (failure.signal and failure.signal != seen.signal):
        return False
    if failure.phase and failure.phase not in (symptom.phase, symptom.phase.rpartition(" ")[0]):
        return False
    if failure.growth_mib and seen.growth_mib <= failure.growth_mib:
        return False
    asked_for = failure.phase == "import" or failure.signal in _SENT_FROM_OUTSIDE
    if _not_the_sdks_doing(symptom, seen) and not asked_for:
        return False
    text = (
        f"{seen.log}\n{symptom.summary}" if symptom.kind == "wrong-result" and not seen.scripted else seen.log
    )
    return find_in_order(many(failure.log), text) is not None


def _not_the_sdks_doing(symptom: Symptom, seen: Observation) -> str | None:
    if symptom.phase in ("start", "import"):
        return "the environment failed before the test began"
    if symptom.kind == "crash" and seen.signal in _SENT_FROM_OUTSIDE:
        return "the attempt was ended from outside, as by a host that is out of memory"
    if seen.scripted and seen.exception_type in _SCRIPT_CANNOT_RUN:
        return "the script cannot run in this environment"
    return None
