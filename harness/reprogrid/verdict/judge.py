"""An observation and a signature in, a verdict out. Expectations never reach this module."""

import re
from collections import Counter

from ..support.frozen import Frozen
from ..support.patterns import SlowPattern
from .signature import find_in_order, frames, has_frame
from .symptoms import symptoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Optional, Sequence, Tuple

    from .gpu_use import GpuUse
    from .observation import Observation
    from .symptoms import FailureSpec, Symptom
    from .verdicts import Cause, Verdict

# An attempt that could not be judged may have failed, so `blocked` outranks `pass`.
PRECEDENCE = ("reproduced", "different", "error", "blocked", "pass")  # type: Tuple[Verdict, ...]
ALSO = "; also "  # between a signature and those of further failures

_SENT_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGXFSZ", "SIGXCPU")
_SCRIPT_CANNOT_RUN = ("ModuleNotFoundError", "ImportError", "SyntaxError", "IndentationError", "TabError")
_SCRIPT_IS_BROKEN = ("FileNotFoundError", "NameError")  # unless the scenario names them
# As the C library words them.
_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_NOT_ALLOWED = ("Permission denied", "Read-only file system")
# How CUDA and its libraries fail for want of memory, or of the GPU itself.
_GPU_TAKEN = re.compile(
    r"(?i)out.?of.?memory|ALLOC_FAILED|MemoryAllocation|RESOURCE.?EXHAUSTED|failed to allocate"
    r"|STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)|DevicesUnavailable|busy or unavailable"
)
_SOME_MEMORY, _MOST_MEMORY = 0.25, 0.5  # shares of a GPU's
_EXCUSES = {
    "start": "the environment failed before the test began",
    "machine": "the attempt was ended from outside, as by a host that is out of memory",
    "other": "the script cannot run in this environment",
}


class Criteria(Frozen):
    """What an attempt is judged against."""

    failures = ()  # type: Sequence[FailureSpec]
    accept = None  # type: Optional[str]
    device = "cpu"


class Judgement(Frozen):
    verdict = "pass"  # type: Verdict
    summary = ""
    signature = None  # type: Optional[str]
    symptoms = ()  # type: Sequence[Symptom]  # all of a failed attempt's, the deciding one first
    cause = None  # type: Optional[Cause]  # of an error
    uncompared = None  # type: Optional[str]  # why outputs that matter were compared with nothing


def error(summary: str, cause: "Cause" = "other") -> Judgement:
    return Judgement(verdict="error", summary=summary, cause=cause)


def blocked(summary: str) -> Judgement:
    return Judgement(verdict="blocked", summary=summary)


def judge(seen: "Observation", criteria: Criteria) -> Judgement:
    try:
        judgement = _not_a_fair_test(seen, criteria) or _judge(seen, criteria)
    except SlowPattern as pattern:
        return error(str(pattern))
    if seen.gpu and judgement.verdict != "blocked":
        judgement = _neighbours_doing(seen, seen.gpu, judgement) or _on_gpu(
            seen, seen.gpu, criteria, judgement
        )
    is_accepted_error = judgement.verdict == "pass" and not seen.finished
    if seen.uncompared is None or is_accepted_error or judgement.verdict in ("error", "blocked"):
        return judgement
    # Without a reference, a wrong result can be neither seen nor ruled out.
    about_values = any(failure.kind == "wrong-result" for failure in criteria.failures)
    if about_values and (judgement.verdict == "pass" or judgement.symptoms[0].kind == "wrong-result"):
        remedy = "Give 'expected' in the scenario."
        lack = blocked("no reference for the outputs: {}. {}".format(seen.uncompared, remedy))
        return lack.replace(uncompared=seen.uncompared)
    if judgement.verdict == "pass":
        judgement = judgement.replace(summary="outputs not compared: " + seen.uncompared)
    return judgement.replace(uncompared=seen.uncompared)


def combine(attempts: "Sequence[Judgement]") -> Judgement:
    """A cell's verdict is its attempts' highest, with the signature that most of those share."""
    verdict = min((each.verdict for each in attempts), key=PRECEDENCE.index)
    deciding = [each for each in attempts if each.verdict == verdict]
    votes = Counter(each.signature for each in deciding)
    return min(deciding, key=lambda each: (-votes[each.signature], each.signature or ""))


def _judge(seen: "Observation", criteria: Criteria) -> Judgement:
    found = [each for each in symptoms(seen, criteria.failures) if not _is_accepted(each, seen, criteria)]
    if not found:
        return Judgement(summary="failed in the accepted way" if seen.exit_code else "")
    stack = frames(seen.native_stack) or frames(seen.log)
    fitting = [(spec, each) for spec in criteria.failures for each in found if _fits(spec, each, seen)]
    for spec, symptom in fitting:
        if spec.frame is None or has_frame(stack, spec.frame):
            frame = ", at " + spec.frame if spec.frame else ""
            further = [each for each in found if all(each is not fit for _, fit in fitting)]
            failed = _failed("reproduced", symptom, (frame, frame), further, seen)
            return failed.replace(symptoms=_distinct(symptom, found, criteria, seen))
    if fitting and not stack:
        remedy = "Install gdb, and let it attach to your own processes."
        return blocked("{}, but 'frame' needs a native stack. {}".format(fitting[0][1].summary, remedy))
    for symptom in found:
        if symptom.ended and seen.scripted and seen.exception_type in _SCRIPT_IS_BROKEN:
            return error("the script is broken: " + symptom.summary)
        cause = _not_the_sdks_doing(symptom, seen)
        if cause:
            is_refused = any(text in symptom.detail for text in _NOT_ALLOWED)
            is_killed = seen.signal in _SENT_FROM_OUTSIDE
            failed = error(
                _EXCUSES[cause] + ": " + symptom.summary, "machine" if is_refused or is_killed else cause
            )
            return failed.replace(symptoms=[symptom])
    failed = _failed("different", found[0], (", at " + stack[0] if fitting else "", ""), found[1:], seen)
    return failed.replace(symptoms=_distinct(found[0], found, criteria, seen))


def _failed(
    verdict: "Verdict",
    first: "Symptom",
    where: "Tuple[str, str]",
    further: "List[Symptom]",
    seen: "Observation",
) -> Judgement:
    """A known failure must not hide a new one in the same attempt, so that changes the signature."""
    # A script that has reported its failure usually exits with an error too.
    further = [each for each in further if not (seen.scripted and each.kind == "exception")]
    return Judgement(
        verdict=verdict,
        summary=ALSO.join([first.summary + where[0]] + [each.summary for each in further]),
        signature=ALSO.join([first.signature + where[1]] + [each.signature for each in further]),
    )


def _distinct(
    first: "Symptom", found: "List[Symptom]", criteria: Criteria, seen: "Observation"
) -> "List[Symptom]":
    """An exception that holds the line by which a script reports is that report, and no second symptom."""
    kept = [first] + [each for each in found if each is not first]
    patterns = [spec.log[-1] for spec in criteria.failures if spec.is_told_by_log]
    for each in kept[1:] if first.told else ():
        text = _last_error(seen) if each.ended else each.detail
        is_repeat = any(find_in_order([pattern], text) is not None for pattern in patterns)
        if each.kind == "exception" and not each.told and is_repeat:
            kept.remove(each)
            kept[0] = kept[0].replace(
                ended=kept[0].ended or each.ended, parts=list(kept[0].parts) + list(each.parts)
            )
    return kept


def _not_a_fair_test(seen: "Observation", criteria: Criteria) -> "Optional[Judgement]":
    if seen.ending == "blocked":
        return blocked(seen.reason)
    if seen.ending in ("broken", "machine"):
        return error(seen.reason, "machine" if seen.ending == "machine" else "other")
    if seen.device and seen.device != criteria.device:
        remedy = "Check its build and the driver."
        return error("asked for {}, but the SDK ran on {}. {}".format(criteria.device, seen.device, remedy))
    patterns = [pattern for failure in criteria.failures for pattern in failure.log]
    for text in _DISK_FULL:
        if text in seen.log and not any(text in pattern for pattern in patterns):
            return error(text + ". Free some space; `reprogrid clean --all` empties the cache.", "machine")
    return None


def _neighbours_doing(seen: "Observation", gpu: "GpuUse", judgement: Judgement) -> "Optional[Judgement]":
    """Others on the GPU can starve an attempt and slow it, but they cannot change what it computes."""
    who = gpu.neighbour or "others held {:.0%} of its memory".format(gpu.others_share)
    shared = "the GPU is shared ({}), so {{}}. Free it, or use another.".format(who)
    if seen.timings and gpu.neighbour:
        return error(shared.format("nothing can be timed on it"), "machine")
    # A script may catch an error, print it and exit with 0.
    is_told = any(
        each.kind == "exception" or (each.told and each.kind == "memory") for each in judgement.symptoms
    )
    if (seen.ran_through and not is_told) or seen.findings:
        return None
    is_starved = _GPU_TAKEN.search(seen.log + seen.exception + seen.reason)
    is_suspect = is_starved or seen.ending == "hang" or gpu.others_share > _MOST_MEMORY
    if (gpu.neighbour and is_suspect) or (is_starved and gpu.others_share > _SOME_MEMORY):
        return error(
            shared.format("this says nothing of the SDK: " + judgement.summary.rstrip(".")), "machine"
        )
    return None


def _on_gpu(seen: "Observation", gpu: "GpuUse", criteria: Criteria, judgement: Judgement) -> Judgement:
    """A pass vouches for the GPU only if the attempt was seen to use it."""
    if judgement.verdict != "pass" or not gpu.expected:
        return judgement
    if not gpu.evidence and gpu.neighbour:
        return error(
            "the GPU is shared ({}), and nothing shows that the attempt used it.".format(gpu.neighbour),
            "machine",
        )
    if not gpu.evidence:
        remedy = "Put its work there, or give 'device: cpu'; one that only compiles takes 'iterations: 0'."
        return error("asked for cuda, but nothing shows that the attempt used the GPU. " + remedy)
    if not any(failure.growth_mib for failure in criteria.failures):
        return judgement
    if gpu.growth_mib is None and gpu.neighbour:
        return error(
            "the GPU is shared ({}), so its memory cannot be measured.".format(gpu.neighbour), "machine"
        )
    if gpu.growth_mib is None:
        return blocked("NVML does not tell this GPU's memory. Have the attempt report its 'device memory'.")
    note = "a pool of {:.0f} MiB on the GPU is not counted as growth".format(gpu.pool_mib)
    return judgement.replace(summary=judgement.summary or note) if gpu.pool_mib else judgement


def _is_accepted(symptom: "Symptom", seen: "Observation", criteria: Criteria) -> bool:
    """`accept` excuses the clean error that ended an attempt, unless the scenario seeks that error."""
    if not (criteria.accept and symptom.kind == "exception" and symptom.ended) or _not_the_sdks_doing(
        symptom, seen
    ):
        return False
    if any(failure.log and _fits(failure, symptom, seen) for failure in criteria.failures):
        return False
    return find_in_order([criteria.accept], _last_error(seen)) is not None


def _last_error(seen: "Observation") -> str:
    if seen.exception_type:
        return seen.exception_type + ": " + seen.exception
    return seen.last_words


def _fits(failure: "FailureSpec", symptom: "Symptom", seen: "Observation") -> bool:
    """Whether everything but the frame matches."""
    if failure.kind != symptom.kind or (failure.signal and failure.signal != seen.signal):
        return False
    if not failure.fits_exit(seen):
        return False
    if failure.phase and failure.phase not in (symptom.phase, symptom.phase.rpartition(" ")[0]):
        return False
    if failure.growth_mib and seen.largest_growth_mib <= failure.growth_mib:
        return False
    if failure.leak_mib and seen.leak_mib <= failure.leak_mib:
        return False
    asked_for = failure.phase == "import" or failure.signal in _SENT_FROM_OUTSIDE
    if _not_the_sdks_doing(symptom, seen) and not asked_for:
        return False
    is_compared = symptom.kind == "wrong-result" and not seen.scripted
    return (
        find_in_order(failure.log, seen.log + "\n" + symptom.summary if is_compared else seen.log) is not None
    )


def _not_the_sdks_doing(symptom: "Symptom", seen: "Observation") -> "Optional[Cause]":
    if symptom.phase in ("start", "import"):
        return "start"
    if symptom.kind == "crash" and seen.signal in _SENT_FROM_OUTSIDE:
        return "machine"
    if seen.scripted and seen.exception_type in _SCRIPT_CANNOT_RUN:
        return "other"
    return None
