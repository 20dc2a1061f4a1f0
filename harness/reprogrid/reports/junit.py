"""JUnit XML, for a report and for a sign-off. All text is untrusted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from typing import Literal

from msgspec import Struct

from reprogrid.support.text import inert

Tag = Literal["failure", "error", "skipped"]


class Case(Struct, frozen=True, kw_only=True, gc=False):
    group: str
    name: str
    seconds: float | None = None
    tag: Tag | None = None  # None if it passed. The next three belong to this element
    kind: str = ""
    message: str = ""
    evidence: str = ""
    output: str = ""


def document(suites: Sequence[tuple[str, Sequence[Case]]], timestamp: str = "") -> Iterator[str]:
    """Takes each suite's name and its tests."""
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield f'<testsuites name="reprogrid" {_counts([each for _, cases in suites for each in cases])}>\n'
    when = f' timestamp="{_attribute(timestamp)}"' if timestamp else ""
    for name, cases in suites:
        yield f'<testsuite name="{_attribute(name)}"{when} {_counts(cases)}>\n'
        yield from map(_case, cases)
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def _case(case: Case) -> str:
    time = "" if case.seconds is None else f' time="{case.seconds:.3f}"'
    body = f"<system-out>{_text(case.output)}</system-out>" if case.output else ""
    if case.tag:
        said = f'type="{_attribute(case.kind)}" message="{_attribute(case.message)}"'
        body = f"<{case.tag} {said}>{_text(case.evidence)}</{case.tag}>{body}"
    names = f'classname="{_attribute(case.group)}" name="{_attribute(case.name)}"'
    return f"<testcase {names}{time}>{body}</testcase>\n"


def _counts(cases: Sequence[Case]) -> str:
    seen = Counter(each.tag for each in cases)
    failures, errors, skipped = seen["failure"], seen["error"], seen["skipped"]
    return f'tests="{len(cases)}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _text(text: str) -> str:
    return escape(inert(text), quote=False)


@lru_cache(4096)
def _attribute(text: str) -> str:
    return escape(inert(text)).replace("\n", "&#10;")
