"""JUnit XML, for a report and for a sign-off. All text is untrusted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from typing import Literal

from reprogrid.support.text import inert

Tag = Literal["failure", "error", "skipped"]
Case = tuple[Tag | None, str]  # how it ended, if it did not pass; and its XML


def case(
    group: str,
    name: str,
    tag: Tag | None,
    kind: str,
    message: str,
    evidence: str = "",
    output: str = "",
    seconds: float | None = None,
) -> Case:
    """One that passed shows no `kind`, `message` or `evidence`."""
    time = "" if seconds is None else f' time="{seconds:.3f}"'
    body = f"<system-out>{_text(output)}</system-out>" if output else ""
    if tag:
        said = f'type="{_attribute(kind)}" message="{_attribute(message)}"'
        body = f"<{tag} {said}>{_text(evidence)}</{tag}>{body}"
    names = f'classname="{_attribute(group)}" name="{_attribute(name)}"'
    return tag, f"<testcase {names}{time}>{body}</testcase>\n"


def document(suites: Sequence[tuple[str, Sequence[Case]]], timestamp: str = "") -> Iterator[str]:
    """Takes each suite's name and its tests."""
    yield '<?xml version="1.0" encoding="utf-8"?>\n'
    yield f'<testsuites name="reprogrid" {_counts([each for _, cases in suites for each in cases])}>\n'
    when = f' timestamp="{_attribute(timestamp)}"' if timestamp else ""
    for name, cases in suites:
        yield f'<testsuite name="{_attribute(name)}"{when} {_counts(cases)}>\n'
        yield from (xml for _, xml in cases)
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def _counts(cases: Sequence[Case]) -> str:
    seen = Counter(tag for tag, _ in cases)
    failures, errors, skipped = seen["failure"], seen["error"], seen["skipped"]
    return f'tests="{len(cases)}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _text(text: str) -> str:
    return escape(inert(text), quote=False)


@lru_cache(4096)
def _attribute(text: str) -> str:
    return escape(inert(text)).replace("\n", "&#10;")
