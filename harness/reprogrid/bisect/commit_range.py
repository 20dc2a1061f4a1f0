"""What a search over commits has found, as JSON and in sentences."""

from collections.abc import Iterator

from msgspec import Struct

from reprogrid.bisect import certainty
from reprogrid.bisect.history import Found
from reprogrid.environments.repository import Commit
from reprogrid.execution.builds import PackageChange, changes
from reprogrid.execution.commits import OnCommits
from reprogrid.search.attempts import where_it_fails
from reprogrid.search.build_tests import BuildTests
from reprogrid.support.text import count, one_line

_MOST_NAMED = 10


class CommitRange(Struct, frozen=True, kw_only=True):
    """The last line of `bisect --git --json`. Commits are whole hashes."""

    format: int = 1
    scenario: str  # or the command
    row: int
    sdk: str
    failure: str
    last_good: str
    first_bad: str  # the oldest that was seen to fail
    exact_start: bool  # all of its parents were seen to pass
    candidates: tuple[str, ...]  # of which one broke it, oldest first
    passing: tuple[str, ...]  # last_good, and for a merge its other parents
    untested_parents: tuple[str, ...]
    skipped: tuple[str, ...]
    why_skipped: dict[str, str]
    tested: int
    releases: int  # the commits between the two ends, and those
    failure_rate: float
    confidence: float | None  # None where each commit is judged once
    changes: tuple[PackageChange, ...]  # of dependencies, from last_good to first_bad
    commits: dict[str, Commit]
    parts: tuple[str, ...] = ()  # of a command, that got worse there
    other_parts: tuple[str, ...] = ()  # that are worse at the bad end, and not from there on
    changes_again: bool = False  # the answer at first_bad is not yet that of the bad end
    passed_over: tuple[str, ...] = ()  # earlier commits that set a version, and change an answer too


def range_of(on: OnCommits, found: Found, failure: str, tests: BuildTests[str]) -> CommitRange:
    commits, skipped = on.commits, [commit for commit, tally in found.tallies.items() if tally.skipped]
    named = [*found.passing, *found.candidates[-_MOST_NAMED:], *found.untested_parents, *skipped]
    return CommitRange(
        scenario=on.cell.scenario,
        row=on.cell.number,
        sdk=on.cell.sdk.name,
        failure=failure,
        last_good=found.passing[0],
        first_bad=found.first_bad,
        exact_start=found.is_exact,
        candidates=found.candidates,
        passing=found.passing,
        untested_parents=found.untested_parents,
        skipped=tuple(skipped),
        why_skipped={commit: one_line(tests.why_skipped(commit), 400) for commit in skipped},
        tested=len(found.tallies),
        releases=len({*commits.repository.between(on.bad, [on.good]), *found.tallies}),
        failure_rate=where_it_fails(found.tallies.values()).rate,
        confidence=certainty.rounded_down(found.confidence),
        changes=changes(commits.dependencies(found.passing[0]), commits.dependencies(found.first_bad)),
        commits={each: commits.commit(each) for each in named},
    )


def describe(found: CommitRange) -> Iterator[str]:
    commits, bad = found.commits, found.commits[found.first_bad]
    if len(found.candidates) > 1:
        yield f"Broke in one of {len(found.candidates)} commits. The last fails; the others were not judged:"
        yield from (f"  {commits[each]}" for each in found.candidates[-_MOST_NAMED:])
        if len(found.candidates) > _MOST_NAMED:
            yield f"  All of them: git log {bad.hash[:10]} --not {' '.join(it[:10] for it in found.passing)}"
    else:
        verb = "Broke" if found.exact_start else "Seems to have broken"
        yield f"{verb} in {bad} ({bad.author}, {bad.date[:10]})"
    yield from (f"Passes at {commits[each]}" for each in found.passing)
    if found.exact_start and len(found.passing) > 1:
        yield "It is a merge whose parents each pass, so their changes fail only together."
    for each in found.untested_parents:
        yield f"Not judged, and taken as good since a later commit passes: {commits[each]}"
    yield f"Failure: {one_line(found.failure, 600)}"
    if found.parts[1:]:
        yield f"Also worse from there on: {one_line(', '.join(found.parts[1:]))}."
    if found.changes_again:
        yield f"That answer changes again later. To find where, give --good {bad.hash[:10]}."
    for each in found.passed_over:
        yield f"An answer also changes at {each[:10]}, which sets a version. The search went on from there."
    if found.other_parts:
        yield f"Worse at the bad commit, but not from there on: {one_line(', '.join(found.other_parts))}."
    if moved := [f"{name} {old or 'none'} → {new or 'none'}" for name, old, new in found.changes]:
        yield f"Its dependencies change there too: {one_line(', '.join(moved))}."
    for each, why in list(found.why_skipped.items())[:_MOST_NAMED]:
        yield f"Skipped {each[:10]}: {why}"
    ran = f"Ran {found.tested} of {count(found.releases, 'commit')}."
    if found.confidence is None:
        yield ran
    else:
        yield f"{ran} {certainty.how_often(found.failure_rate)}"
        yield certainty.luck([each[:10] for each in found.passing], found.confidence)
