"""Find the release that broke a scenario, and the one that fixed it."""

from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect import certainty, edges
from reprogrid.bisect.line import ReleaseLine
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.expectations import expectation
from reprogrid.schedule.search import NotShown, SearchContext, releases_around, why_not
from reprogrid.search.attempts import where_it_fails
from reprogrid.support import versions
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import count, one_line


class RegressionRange(Struct, frozen=True, kw_only=True):
    """The last line of `bisect --json`."""

    format: int = 1
    scenario: str
    row: int
    sdk: str
    last_good: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    skipped: tuple[str, ...]  # another failure, blocked or error: never taken as good
    tested: int
    releases: int
    unchecked: tuple[str, ...]  # inside the range, and not run
    also_bad: tuple[str, ...]  # failing outside the range
    failure_rate: float
    confidence: float
    signatures: dict[str, list[str]] = {}  # each form of this failure, with the releases that showed it
    other_failures: dict[str, list[str]] = {}  # likewise, of the skipped releases
    failing: tuple[str, ...] = ()
    passing: tuple[str, ...] = ()  # of a flaky failure, only those that were run as often as an edge
    exact_start: bool = True  # no release lies between last_good and first_bad
    exact_end: bool = True
    finished: bool = True
    caveats: tuple[str, ...] = ()  # what a reader must know before blaming the SDK


def bisect(
    context: SearchContext,
    cell: Cell,
    *,
    bad_is_given: bool,
    scan: bool = False,
    known: Sequence[Record] = (),
    suspects: Collection[str | None] = (),
    longest_wait: float = 0,
    on_progress: Callable[[RegressionRange], None] = lambda _: None,
) -> RegressionRange:
    """Along the cell's line. If `bad_is_given`, it starts at the cell's release.

    `known` has records of the line that need not be made again. `suspects` are the releases to run first,
    since the edges are expected there. `longest_wait` is the oracle's.
    """
    seen = ReleaseLine(context, cell, releases_around(cell, context.host), longest_wait=longest_wait)
    names = [release.version for release in seen.releases]
    bad = names.index(cell.release.version)
    if not bad_is_given:
        # An expectation only says where to look first.
        expected = [n for n, name in enumerate(names) if expectation(cell.row, name) == "fails"]
        found = edges.find_failing(seen.tallies, seen.measure, expected[len(expected) // 2 :][:1])
        if found is None:
            raise nowhere(seen)
        bad = found
    seen.on_progress = lambda: on_progress(replace(range_of(seen, bad), finished=False))
    seen.follow(bad)
    for record in known:
        seen.add(names.index(record.release), record)
    if not edges.shows(bad, seen.tallies, seen.measure):
        raise why_not(seen.records(bad)[-1])
    first = [n for n, name in enumerate(names) if name in suspects]
    seen.measure([(n, 1) for n in first if not seen.records(n)])
    seen.measure([(n, 1) for n in dict.fromkeys(seen.likely_edges(bad)) if not seen.records(n)])
    edges.search(bad, seen.tallies, seen.measure, scan=scan)
    return range_of(seen, bad)


def range_of(seen: ReleaseLine, bad: int, follows: Callable[[int], bool] | None = None) -> RegressionRange:
    """`follows` says that nothing is missing just before a build. By default, its version tells."""
    cell, releases, tallies = seen.cell, seen.releases, seen.tallies
    names = [release.version for release in releases]
    found = edges.so_far(bad, tallies)
    inside = range(found.first_bad, found.last_bad + 1)
    failing = [n for n, tally in enumerate(tallies) if tally.failed]
    skipped = [n for n, tally in enumerate(tallies) if tally.skipped]

    def are_neighbours(earlier: int | None, later: int | None) -> bool:
        if earlier is None or later is None or later != earlier + 1:
            return False
        return (
            follows(later) if follows else versions.are_neighbours(names[earlier], releases[later].previous)
        )

    return RegressionRange(
        scenario=cell.scenario,
        row=cell.number,
        sdk=cell.sdk.name,
        last_good=None if found.last_good is None else names[found.last_good],
        first_bad=names[found.first_bad],
        last_bad=names[found.last_bad],
        first_fixed=None if found.first_fixed is None else names[found.first_fixed],
        skipped=tuple(names[n] for n in skipped),
        tested=sum(tally.tested for tally in tallies),
        releases=len(names),
        unchecked=tuple(names[n] for n in inside if not tallies[n].tested),
        also_bad=tuple(names[n] for n in failing if n not in inside),
        failure_rate=where_it_fails(tallies).rate,
        confidence=certainty.rounded_down(found.confidence),
        signatures=seen.signatures(failing, "reproduced"),
        other_failures=seen.signatures(skipped, "reproduced", "different"),
        failing=tuple(names[n] for n in failing),
        passing=tuple(name for n, name in enumerate(names) if edges.is_surely_good(n, found, tallies)),
        exact_start=are_neighbours(found.last_good, found.first_bad),
        exact_end=are_neighbours(found.last_bad, found.first_fixed),
    )


def nowhere(seen: ReleaseLine) -> ReprogridError:
    cell, records = seen.cell, [each for n in range(len(seen.releases)) for each in seen.records(n)[-1:]]
    if not any(record.measured for record in records):
        return why_not(records[0])
    passing = sum(record.verdict == "pass" for record in records)
    return NotShown(
        f"no release of {cell.sdk.name} shows {cell.scenario}: {passing} passed, "
        f"{len(records) - passing} were skipped",
        "Widen the row's 'releases', or check the scenario's 'failure'.",
    )


def describe(bad_range: RegressionRange, noun: str = "release") -> Iterator[str]:
    """The range in sentences, with what the search did not establish."""
    if not bad_range.finished:
        yield "The search was cut short, so more may fail than are named here."
    yield from _ends(bad_range, noun)
    yield from bad_range.caveats
    if len(bad_range.signatures) > 1:
        yield f"The failure has several signatures: {'; '.join(_with_releases(bad_range.signatures))}."
    for failure in _with_releases(bad_range.other_failures):
        yield f"Another failure, not counted as this one: {failure}."
    named = {release for releases in bad_range.other_failures.values() for release in releases}
    if unrun := [release for release in bad_range.skipped if release not in named]:
        yield f"Skipped, since they could not run: {', '.join(unrun)}."
    if bad_range.also_bad:
        yield f"It also fails outside this regression range, in {', '.join(bad_range.also_bad)}."
    ran = f"{bad_range.tested} of {count(bad_range.releases, noun)}"
    yield f"Ran {ran}. {certainty.how_often(bad_range.failure_rate)}"
    if passing := list(filter(None, [bad_range.last_good, bad_range.first_fixed])):
        yield certainty.luck(passing, bad_range.confidence)
    if bad_range.tested < bad_range.releases:
        yield f"Only the ends of the range were checked; `bisect --scan` runs every {noun} in between."


def _ends(bad_range: RegressionRange, noun: str) -> Iterator[str]:
    good, first, last, fixed = (
        bad_range.last_good,
        bad_range.first_bad,
        bad_range.last_bad,
        bad_range.first_fixed,
    )
    if not good:
        yield f"Fails in {first}; no earlier {noun} was seen to pass."
    elif bad_range.exact_start:
        yield f"Broke in {first}; the last good {noun} is {good}."
    else:
        yield f"Broke between {good}, which passes, and {first}; the search could not narrow that."
    if not fixed:
        yield f"Still fails in {last}; no later {noun} was seen to pass."
    elif bad_range.exact_end:
        yield f"Fixed in {fixed}; the last bad {noun} is {last}."
    else:
        yield f"Fixed between {last}, which fails, and {fixed}; the search could not narrow that."


def _with_releases(signatures: dict[str, list[str]]) -> list[str]:
    return [f"{one_line(name, 200)} ({', '.join(releases)})" for name, releases in signatures.items()]
