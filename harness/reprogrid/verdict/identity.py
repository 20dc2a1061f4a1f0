"""The identity of a failure, and the one rule for whether two failures are the same."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.site import Site, same_site

Across = Literal["attempts", "builds", "edits"]

_SHARED = 0.6  # of the shorter message


@dataclass(frozen=True, slots=True)
class FailureId:
    signature: str
    symptoms: tuple[RecordedSymptom, ...]  # the deciding one first
    described: bool = False  # it is one of the failures that its scenario lists
    # The rest holds for one build only.
    instruction: str = ""  # tells crashes apart in a library that has no function names
    raised: str = ""  # the class of an exception
    message: str = ""
    exact: bool = False  # the numbers in the message count too
    own_check: bool = False  # the workload itself decided that it had failed
    at_anchor: bool | None = None  # it failed at the statement that is held, if one is

    @property
    def kind(self) -> str:
        return self.symptoms[0].kind

    @property
    def site(self) -> Site:
        return self.symptoms[0].site

    @property
    def is_located(self) -> bool:
        """Whether it takes a native stack to tell another failure from this one."""
        return self.kind == "crash" and bool(self.site.functions or self.site.library)

    def without_python_site(self) -> "FailureId":
        """Lines and callers move as a script is edited, and its stack may only say where it waited."""
        return self._at(structs.replace(self.site, python=(), script_line=None))

    def shared_with(self, again: "FailureId") -> "FailureId":
        """Without what differs between two attempts at one case, as the place of a stack overflow does."""
        if same_failure(self, again, "edits") or self.signature != again.signature:
            return self
        vaguer = replace(self, instruction="")
        return vaguer if same_failure(vaguer, again, "edits") else vaguer._at(Site())

    def _at(self, site: Site) -> "FailureId":
        return replace(self, symptoms=(structs.replace(self.symptoms[0], site=site), *self.symptoms[1:]))


def same_failure(a: FailureId, b: FailureId, across: Across) -> bool:
    """`across` says what differs between the two. Where it matters, `a` is the failure that is sought.

    Two attempts differ only by chance, so they must show the same symptoms. Two builds may reword a message
    or move a function, so the deciding symptom is enough. Edits can bring in a new failure that merely looks
    like the old one, and they run on one build, so every detail that a build keeps steady counts.
    A crash without a native stack is compared by what it has.
    """
    if across == "attempts":  # a loop that never ends is caught at any of its lines
        return a.signature == b.signature and (a.kind == "hang" or same_site(a.site, b.site))
    if across == "builds":
        if a.symptoms[0].signature == b.symptoms[0].signature:
            return same_site(a.site, b.site)
        # A scenario lists the forms of its bug: a stray read gives wrong values here, and a crash there.
        return a.described and b.described and a.kind != b.kind
    return (
        (a.signature, a.raised) == (b.signature, b.raised)
        and (b.described or not a.described)
        and (a.instruction == b.instruction or not (a.instruction and b.is_located))
        and all(_same_details(one, other) for one, other in zip(a.symptoms, b.symptoms, strict=False))
        and (_same_message(a, b.message) if b.at_anchor is None else b.at_anchor)
    )


def _same_details(one: RecordedSymptom, other: RecordedSymptom) -> bool:
    def named(symptom: RecordedSymptom, kind: str) -> set[str]:
        return {part.name for part in symptom.parts if part.kind == kind}

    return (
        same_site(one.site, other.site)
        and same_site(Site(python=one.site.python), Site(python=other.site.python))
        and named(other, "cause") == named(one, "cause")
        and named(other, "line") <= named(one, "line")  # a script may report less, but nothing else
    )


def _same_message(spec: FailureId, message: str) -> bool:
    """An SDK puts before a message whatever stage passed it on, so only the ends of its own must agree."""
    first, second = (
        re.sub(r"0x[0-9a-f]+", "", each).split() if spec.exact else _words(each)
        for each in (spec.message, message)
    )
    if spec.own_check or not (first and second):
        return first == second
    pairs = enumerate(zip(first[::-1], second[::-1], strict=False))
    if (shared := next((n for n, (a, b) in pairs if a != b), None)) is None:
        return True
    # What differs must be whole prefixes, not a word of the message itself.
    is_prefix = all(each[-shared - 1].endswith(":") for each in (first, second))
    return is_prefix and shared >= _SHARED * min(len(first), len(second))


def _words(message: str) -> list[str]:
    """Shapes grow and shrink, so a list of numbers counts as one. Garbage may be NaN in one run only."""
    text = normalise(re.sub(r"[-+]?\b(?:nan|NaN|inf)\b", "0", message))
    text = re.sub(r"[-+]?N\.?(?:[x, ]+[-+]?N\.?)*,?|\dx[\dx]+", "N", text)
    return re.sub(r"(?<=\[) | (?=\])", "", text).split()  # numpy pads an array's values to one width
