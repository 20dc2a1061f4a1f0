"""Versions are text, compared at the precision typed: `<=2.08` takes in 2.08.01.02.

PEP 440 cannot do this (there 2.08.01.02 > 2.08), and vendors' numbers do not all follow it.
"""

import operator
import re
from collections.abc import Callable, Sequence
from functools import cache

Numbers = tuple[int, ...]
# One specifier such as ">=1.19,<1.21", or a list of which any may match.
Specifier = str | Sequence[str]

_VERSION = re.compile(r"v?(\d{1,18}(?:\.\d{1,18})*)((?:[-_.+]?[a-z][\w.+-]*|[-+][\w.+-]+)?)", re.I | re.A)
_CLAUSE = re.compile(r"(==|!=|<=|>=|~=|<|>|=|)\s*(.*?)(?:\.[*x])?", re.S)
_PRE_RELEASE = re.compile(r"[-_.]?(dev|a|b|c|rc|pre)")
_STAGES = {"dev": 0, "a": 1, "b": 2, "c": 3, "rc": 3, "pre": 3}
_COMPARE: dict[str, Callable[[Numbers, Numbers], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "~=": lambda have, want: have >= want and have[:-1] == want[:-1],
}


@cache
def split(version: str) -> tuple[Numbers, str]:
    """The numbers of a version and what follows them. Raises ValueError for anything else."""
    found = _VERSION.fullmatch(version.strip())
    if not found:
        raise ValueError(f"'{version}' is not a version")
    return tuple(map(int, found[1].split("."))), found[2].lower()


def is_version(text: str) -> bool:
    return _VERSION.fullmatch(text.strip()) is not None


def minor(version: str) -> str:
    """3.11 for 3.11.7."""
    return ".".join(version.split(".")[:2])


def is_pre_release(version: str) -> bool:
    return _PRE_RELEASE.match(split(version)[1]) is not None


def sort_key(version: str) -> tuple[Numbers, int, Numbers, str]:
    """Oldest first; pre-releases before their final version; text that is no version last."""
    if not is_version(version):
        return (10**19,), 0, (), version
    numbers, suffix = split(version)
    stage = _PRE_RELEASE.match(suffix)
    counters = tuple(map(int, re.findall(r"\d+", suffix)))
    return _cut(numbers, max(8, len(numbers))), _STAGES[stage[1]] if stage else 4, counters, version


def are_neighbours(earlier: str, previous: str | None) -> bool:
    """Whether no release lies between `earlier` and the one whose predecessor is `previous`."""
    return previous is not None and sort_key(previous) <= sort_key(earlier)


def alternatives(specifier: Specifier) -> tuple[str, ...]:
    return (specifier,) if isinstance(specifier, str) else tuple(specifier)


@cache
def clauses(alternative: str) -> tuple[tuple[str, str], ...]:
    """The (operator, version) pairs of one specifier. Raises ValueError if it is malformed."""
    if alternative.strip().lower() in ("*", "all"):
        return ()
    pairs = []
    for part in alternative.split(","):
        found = _CLAUSE.fullmatch(part.strip())
        if not found or not is_version(found[2]):
            raise ValueError(f"'{alternative}' is neither a version nor a specifier such as '>=1.19,<1.21'")
        pairs.append(("==" if found[1] in ("", "=") else found[1], found[2]))
    if sum(sign == "==" for sign, _ in pairs) > 1:
        raise ValueError(f"no release is all of '{alternative}' at once; write a list: [{alternative}]")
    return tuple(pairs)


def named_version(alternative: str) -> str | None:
    """The one version that a specifier names, if it is not a range."""
    pairs = clauses(alternative)
    return pairs[0][1] if len(pairs) == 1 and pairs[0][0] == "==" else None


def matches(specifier: Specifier, version: str) -> bool:
    """Whether the specifier takes in the version. A pre-release counts as its final version."""
    return is_version(version) and _takes_in(specifier, split(version)[0])


def agree(one: str, other: str) -> bool:
    """Whether two versions are equal as far as the shorter goes, like 4.7.0 and 4.7.0.72."""
    return all(a == b for a, b in zip(split(one)[0], split(other)[0], strict=False))


def overlap(one: Specifier, other: Specifier) -> str | None:
    """A version that both specifiers take in, if there can be one."""
    edges = [
        split(version)[0]
        for alternative in alternatives(one) + alternatives(other)
        for _, version in clauses(alternative)
    ]
    # Two sets of ranges that meet do so at the start of a range: an edge, the version after one, or 0.
    for numbers in [*edges, *((*edge[:-1], edge[-1] + 1) for edge in edges), (0,)]:
        if _takes_in(one, numbers) and _takes_in(other, numbers):
            return ".".join(map(str, numbers))
    return None


def _takes_in(specifier: Specifier, numbers: Numbers) -> bool:
    def holds(sign: str, version: str) -> bool:
        want = split(version)[0]
        return _COMPARE[sign](_cut(numbers, len(want)), want)

    return any(all(holds(*clause) for clause in clauses(each)) for each in alternatives(specifier))


def _cut(numbers: Numbers, length: int) -> Numbers:
    return (numbers + (0,) * length)[:length]
