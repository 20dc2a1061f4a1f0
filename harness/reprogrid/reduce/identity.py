"""What a smaller case must keep of the failure: its whole signature, and the place where it happened."""

import re
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.execution.attempt import AttemptResult
from reprogrid.ledger.record import Attempt
from reprogrid.verdict.likeness import RecordedSymptom, recorded, same_failure
from reprogrid.verdict.site import Site, same_site

# Libraries are loaded at whole pages, so an address's last three digits are the same in every process.
_FRAME = re.compile(r"^#\d+ +0x[0-9a-f]*([0-9a-f]{3}) in (\S+) .* from (?:.*/)?([^/.\n-]+)[^/\n]*$", re.M)


@dataclass(frozen=True)
class Identity:
    """All attempts of a reduction use one build, so this is stricter than a comparison of releases."""

    signature: str
    symptoms: tuple[RecordedSymptom, ...] = ()
    instruction: str = ""  # tells crashes apart in a library that has no function names

    @classmethod
    def of_record(cls, attempt: Attempt) -> "Identity":
        return cls._of(attempt.signature, attempt.symptoms, attempt.native_stack)

    @classmethod
    def of_result(cls, result: AttemptResult) -> "Identity":
        judgement, seen = result.judgement, result.observation
        return cls._of(judgement.signature, recorded(judgement, seen), seen.native_stack)

    @classmethod
    def _of(cls, signature: str | None, symptoms: tuple[RecordedSymptom, ...], stack: str) -> "Identity":
        library = symptoms[0].site.library if symptoms else ""
        innermost = [(digits, name) for digits, name, where in _FRAME.findall(stack) if where == library][:1]
        return cls(signature or "", symptoms, "".join(digits for digits, name in innermost if name == "??"))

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
            self.signature == other.signature
            and (not (self.instruction and other.is_located) or self.instruction == other.instruction)
            and all(_alike(each, by_signature.get(each.signature, each)) for each in self.symptoms)
        )

    def shared_with(self, again: "Identity") -> "Identity":
        """Without what differs between two attempts at one case, as the place of a stack overflow does."""
        if self.matches(again) or self.signature != again.signature:
            return self
        if (vaguer := replace(self, instruction="")).matches(again):
            return vaguer
        return replace(vaguer, symptoms=tuple(structs.replace(each, site=Site()) for each in self.symptoms))


def _alike(one: RecordedSymptom, other: RecordedSymptom) -> bool:
    callers = (Site(python=each.site.python) for each in (one, other))
    causes = [{part.name for part in each.parts if part.kind == "cause"} for each in (one, other)]
    return same_failure([one], [other]) and same_site(*callers) and causes[0] == causes[1]
