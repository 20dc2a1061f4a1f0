"""The ways in which one attempt went wrong. There can be several: wrong values, then a crash."""

import re

from ..support.frozen import Frozen
from ..support.text import one_line
from .observation import Difference
from .signature import find_in_order, lines_matching, normalise
from .speed import MEMORIES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, List, Optional, Sequence, Tuple

    from .observation import Observation

_SHOWN = 3  # differences in a summary
# As Python reports an exception that ended a thread.
_IN_THREAD = re.compile(
    r"^Exception in thread .*:\n(?:Traceback \(most recent call last\):\n)(?: .*\n)+([\w.]+)(?:: (.*))?$",
    re.MULTILINE,
)
_FIGURE = re.compile(r"(?<![\w.])(?:\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)(?![\w.]| ?[nmu]?s(?:ec\w*)?\b)")


class FailureSpec(Frozen):
    """A scenario's `failure`. Every field that is given must match."""

    kind = ""
    signal = None  # type: Optional[str]
    exit_status = None  # type: Optional[int]
    log = ()  # type: Sequence[str]
    frame = None  # type: Optional[str]
    phase = None  # type: Optional[str]
    growth_mib = None  # type: Optional[float]
    than = None  # type: Optional[str]
    ratio = None  # type: Optional[float]
    part = None  # type: Optional[Sequence[str]]
    lacks = None  # type: Optional[str]
    leak_mib = None  # type: Optional[float]
    test = None  # type: Optional[str]

    def fits_exit(self, seen: "Observation") -> bool:
        """An uncaught exception ends Python with 1 too, but is not the script's choice."""
        return not self.exit_status or (self.exit_status == seen.exit_code and not seen.exception_type)

    @property
    def is_told_by_log(self) -> bool:
        is_seen = self.growth_mib or self.leak_mib or self.test
        return bool(self.log) and self.kind not in ("crash", "hang", "invalid-access") and not is_seen


class Symptom(Frozen):
    kind = ""
    phase = ""
    name = ""  # such as "SIGSEGV" or "wrong values"
    detail = ""  # for people; may vary from run to run
    identity = ""  # the part of the detail that does not vary
    ended = False  # it ended the attempt, so the attempt's stacks are its own
    told = False  # a script reported it in its log
    parts = ()  # type: Sequence[Difference]  # each wrong output, reported line or cause, with its size

    @property
    def signature(self) -> str:
        """Which inference fails first is often chance, so its number is no part of the identity."""
        stage = re.sub(r" \d+$", "", self.phase)
        return self.name + " in " + stage + (": " + self.identity if self.identity else "")

    @property
    def summary(self) -> str:
        return self.name + " in " + self.phase + (": " + self.detail if self.detail else "")


def symptoms(seen: "Observation", failures: "Sequence[FailureSpec]") -> "List[Symptom]":
    """The failures only supply limits: a memory budget, and the lines by which a script reports."""
    found = list(_told(seen, failures)) if seen.scripted and seen.ending == "exit" else []
    if seen.differences:
        first = seen.differences[0]
        texts = [each.text for each in seen.differences if each.inference == first.inference]
        found.append(
            Symptom(
                kind="wrong-result",
                phase="inference {}".format(first.inference),
                name="wrong " + first.kind,
                detail="; ".join(texts[:_SHOWN] + ["..."] * (len(texts) > _SHOWN)),
                parts=seen.differences,
            )
        )
    found += _of_parts(seen) + _lacking(seen, failures) + _ending(seen) + _in_threads(seen)
    found += _invalid_accesses(seen) + _growths(seen, failures) + _leak(seen, failures)
    if seen.fallback:
        why = one_line(seen.fallback)
        found.append(
            Symptom(
                kind="exception", phase="run", name="fallback to the CPU", detail=why, identity=normalise(why)
            )
        )
    names = {"memory": "more memory", "gpu-memory": "more GPU memory", "leak": "leak"}
    return found + [
        Symptom(kind="memory", phase="run", name=names[each.output], detail=each.text, parts=[each])
        if each.output in MEMORIES
        else Symptom(kind="slow", phase=each.output, name="slow", detail=each.text, parts=[each])
        for each in seen.slowdowns
    ]


def _of_parts(seen: "Observation") -> "List[Symptom]":
    """An answer's figures may be garbage, and an assertion's too, so neither is part of the identity."""
    answers = [each for each in seen.parts if each.kind == "answer"]
    texts = [each.text for each in answers[:_SHOWN]] + ["..."] * (len(answers) > _SHOWN)
    changed = Symptom(kind="wrong-result", phase="run", name="changed answer", detail="; ".join(texts))
    return [changed.replace(parts=answers)] * bool(answers) + [
        Symptom(
            kind="exception" if each.kind == "exception" else "wrong-result",
            phase=each.output,
            name="exception" if each.kind == "exception" else "failed assertion",
            detail=each.text,
            identity=normalise(each.text.partition(": ")[2] or each.text) if each.kind == "exception" else "",
            parts=[each],
        )
        for each in seen.parts
        if each.kind != "answer"
    ]


def _lacking(seen: "Observation", failures: "Sequence[FailureSpec]") -> "List[Symptom]":
    lacking = Symptom(kind="wrong-result", phase="run", name="changed answer")
    return [
        lacking.replace(detail="it prints nothing that matches " + one_line(each.lacks))
        for each in failures
        if each.lacks and seen.ran_through and find_in_order([each.lacks], seen.log) is None
    ]


def _leak(seen: "Observation", failures: "Sequence[FailureSpec]") -> "List[Symptom]":
    if not any(each.leak_mib and seen.leak_mib > each.leak_mib for each in failures):
        return []
    detail = "memory climbs steadily, by {:.0f} MiB".format(seen.leak_mib)
    parts = [Difference(kind="growth", size=seen.leak_mib)]
    return [Symptom(kind="memory", phase="run", name="leak", detail=detail, parts=parts)]


def _growths(seen: "Observation", failures: "Sequence[FailureSpec]") -> "List[Symptom]":
    grown = [("memory growth", seen.growth_mib, " on the host" if seen.gpu else "")]
    grown += [("GPU memory growth", seen.gpu.growth_mib or 0, "")] if seen.gpu else []
    return [
        Symptom(
            kind="memory",
            phase="import" if seen.phase == "import" else "run",
            name=name,
            detail="{:.0f} MiB{}".format(size, where),
            parts=[Difference(kind="growth", size=size)],
        )
        for name, size, where in grown[::-1]
        if any(failure.growth_mib and size > failure.growth_mib for failure in failures)
    ]


def _invalid_accesses(seen: "Observation") -> "List[Symptom]":
    return [
        Symptom(
            kind="invalid-access",
            phase="kernel " + each.kernel if each.kernel else "a CUDA call",
            name=each.access,
            detail=", at ".join(filter(None, [each.detail, each.line])),
        )
        for each in seen.findings
    ]


def _told(seen: "Observation", failures: "Sequence[FailureSpec]") -> "Iterator[Symptom]":
    for failure in failures:
        text = find_in_order(failure.log, seen.log) if failure.is_told_by_log else None
        if text is not None and failure.fits_exit(seen):
            lines = lines_matching(failure.log[-1], seen.log)
            yield Symptom(
                kind=failure.kind,
                phase=seen.phase,
                name=failure.kind,
                detail=one_line(next((line for line in lines if text in line), text)),
                identity=normalise(text),
                told=True,
                # An SDK rewords its errors, but a script's own report changes only with what it finds.
                parts=[_line(line) for line in lines] if failure.kind == "wrong-result" else (),
            )


def _line(text: str) -> Difference:
    figures = [min(float(each), 1e308) for each in _FIGURE.findall(text)]
    return Difference(output=normalise(text), kind="line", size=max(figures, default=0))


def _ending(seen: "Observation") -> "List[Symptom]":
    last = Symptom(phase=seen.phase, ended=True, kind="exception")
    if seen.ending == "signal":
        said = "" if seen.exception_type else seen.exception
        return [last.replace(kind="crash", name=str(seen.signal), detail=said)]
    if seen.ending == "hang":
        return [last.replace(kind="hang", name="hang", detail=seen.reason)]
    if seen.ending == "memory":
        return [last.replace(kind="memory", name="memory limit", detail=seen.reason)]
    if seen.exception_type:
        parts = [Difference(output=normalise(each), kind="cause") for each in seen.causes]
        if seen.exception_type == "AssertionError":  # as numpy.testing reports a wrong result
            parts += [_line(line) for line in seen.exception.splitlines()[:8] if "difference" in line]
        return [_raised(last.replace(name="exception", parts=parts), seen.exception_type, seen.exception)]
    if seen.exit_code or not (seen.scripted or seen.finished):
        line = one_line(seen.last_words)
        return [
            last.replace(name="exit status {}".format(seen.exit_code), detail=line, identity=normalise(line))
        ]
    return []


def _in_threads(seen: "Observation") -> "List[Symptom]":
    symptom = Symptom(kind="exception", phase="a thread", name="exception")
    found = [_raised(symptom, name, message) for name, message in _IN_THREAD.findall(seen.log)]
    return sorted({each.identity: each for each in found}.values(), key=lambda each: each.identity)


def _raised(symptom: Symptom, name: str, message: str) -> Symptom:
    # The class is left out of the identity: SDKs change it while the bug stays.
    return symptom.replace(detail=one_line(name + ": " + message, 600), identity=normalise(message) or name)
