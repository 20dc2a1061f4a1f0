"""What a smaller case must keep of the failure: its whole signature, and the place where it happened."""

import re
from dataclasses import dataclass, field, replace

from msgspec import structs

from reprogrid.ledger.record import Attempt
from reprogrid.verdict.judge import ALSO
from reprogrid.verdict.likeness import RecordedSymptom, same_failure
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.site import Site, same_site

# Libraries are loaded at whole pages, so an address's last three digits are the same in every process.
_FRAME = re.compile(r"^#\d+ +0x[0-9a-f]*([0-9a-f]{3}) in (\S+) .* from (?:.*/)?([^/.\n-]+)[^/\n]*$", re.M)


@dataclass(frozen=True)
class Identity:
    """All attempts of a reduction use one build, so this is stricter than a comparison of releases."""

    signature: str
    symptoms: tuple[RecordedSymptom, ...] = ()
    instruction: str = ""  # tells crashes apart in a library that has no function names
    message: str = ""  # of an exception: a script's signature has only the part that `log` matched
    text: str = field(default="", compare=False)  # what it said, figures and all
    phase: str | None = field(default=None, compare=False)  # in which the attempt ended

    @classmethod
    def of(cls, attempt: Attempt) -> "Identity":
        first = attempt.symptoms[0] if attempt.symptoms else RecordedSymptom(kind="", signature="")
        frames = [each for each in _FRAME.findall(attempt.native_stack) if each[2] == first.site.library]
        return cls(
            attempt.signature or "",
            attempt.symptoms,
            instruction="".join(digits for digits, function, _ in frames[:1] if function == "??"),
            message=normalise(attempt.summary.partition(ALSO)[0].partition(": ")[2])
            if first.kind == "exception"
            else "",
            phase=attempt.phase,
            text=attempt.summary.partition(ALSO)[0].partition(": ")[2],
        )

    @property
    def is_crash(self) -> bool:
        return bool(self.symptoms) and self.symptoms[0].kind == "crash"

    @property
    def is_located(self) -> bool:
        """Whether it takes a native stack to tell another failure from this one."""
        return self.is_crash and bool(self.symptoms[0].site.functions or self.symptoms[0].site.library)

    def matches(self, other: "Identity") -> bool:
        """An attempt that ran without gdb is compared by what it has."""
        by_signature = {each.signature: each for each in other.symptoms}
        return (
            (self.signature, self.message) == (other.signature, other.message)
            and (not (self.instruction and other.is_located) or self.instruction == other.instruction)
            and all(_alike(each, by_signature.get(each.signature, each)) for each in self.symptoms)
        )

    def in_any_script(self) -> "Identity":
        """Of a crash. Lines move as a script shrinks, and its stack may only say where it waited."""
        sites = [structs.replace(each.site, python=(), script_line=None) for each in self.symptoms]
        pairs = zip(self.symptoms, sites, strict=True)
        return replace(self, symptoms=tuple(structs.replace(each, site=site) for each, site in pairs))

    def shared_with(self, again: "Identity") -> "Identity":
        """Without what differs between two attempts at one case, as the place of a stack overflow does."""
        if self.matches(again) or self.signature != again.signature:
            return self
        if (vaguer := replace(self, instruction="")).matches(again):
            return vaguer
        return replace(vaguer, symptoms=tuple(structs.replace(each, site=Site()) for each in self.symptoms))


def _alike(one: RecordedSymptom, other: RecordedSymptom) -> bool:
    callers = (Site(python=each.site.python) for each in (one, other))
    return (
        same_failure([one], [other])
        and same_site(*callers)
        and _named(other, "cause") == _named(one, "cause")
        and _named(other, "line") <= _named(one, "line")  # a script may report less, but nothing else
    )


def _named(symptom: RecordedSymptom, kind: str) -> set[str]:
    return {part.name for part in symptom.parts if part.kind == kind}
