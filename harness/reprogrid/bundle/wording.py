"""A report's title: the operation and the symptom, in the words of a tracker."""

from collections.abc import Sequence

from reprogrid.bundle.evidence import Evidence
from reprogrid.bundle.timed import Timed
from reprogrid.support.text import one_line
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.speed import MEMORIES

_NAMED = 4  # operations
_WRONG = {
    "values": "gives wrong values",
    "shape": "gives the wrong shape",
    "type": "gives the wrong type",
    "NaN": "gives NaN",
    "outputs": "gives the wrong set of outputs",
}
_WHEN = {"import": " at import", "load": " while loading", "compile": " while compiling", "exit": " at exit"}


def title(operations: Sequence[str], subject: str, symptom: str, release: str) -> str:
    """`subject` stands in where no operation is known."""
    distinct = list(dict.fromkeys(operations))
    more = f" + {len(distinct) - _NAMED} more" if len(distinct) > _NAMED else ""
    verb, colon, message = symptom.partition(": ")
    return (
        f"{' + '.join(distinct[:_NAMED]) or subject}{more} {verb} in {release}{colon}{one_line(message, 90)}"
    )


def symptom(evidence: Evidence | None, timed: Timed | None, signature: str) -> str:
    if timed:
        measure = timed.measure
        times = f"{measure.assessed(timed.limit).ratio:.3g} times"
        if measure.phase == "leak":
            return "leaks memory in every inference"
        steps = {
            "inference": "",
            "warm-inference": "",
            "run": "",
            "first-load": " to load",
            "first-inference": " in its first inference",
        }
        slower = f"is {times} slower" + steps.get(measure.phase, f" to {measure.phase}")
        memory = measure.phase.replace("gpu-", "GPU ")
        return f"takes {times} the {memory}" if measure.phase in MEMORIES else slower
    if evidence is None:
        return f"fails: {one_line(signature)}"
    shown, seen = evidence.symptom, evidence.seen
    when = _WHEN.get(shown.phase, "")
    if shown.kind == "wrong-result":
        return _WRONG.get(seen.differences[0].kind if seen.differences else "", _WRONG["values"])
    if shown.kind == "crash":
        return f"crashes with {seen.signal}{when}"
    if shown.kind == "hang":
        return f"hangs{when}"
    if shown.kind == "memory" and seen.ending == "memory":
        return f"takes {seen.reason} of memory"
    if shown.name == "leak":
        return "leaks memory"
    if shown.kind == "memory":
        return f"causes {shown.name} of {shown.detail}"
    if shown.kind == "invalid-access":
        return f"fails compute-sanitizer: {shown.signature}"
    if seen.exception_type:
        # In a long message, paths and line numbers would fill the title before the words begin.
        message = one_line(seen.exception, 10**4)
        message = normalise(message) if len(message) > 80 else message
        return f"raises {seen.exception_type}{when}" + (f": {message}" if message else "")
    return f"fails{when}: {one_line(shown.detail or shown.name)}"
