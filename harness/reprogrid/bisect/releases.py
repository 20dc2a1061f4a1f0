"""Find the release that broke a scenario, and the one that fixed it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Step, Tally
from reprogrid.execution.cell import run_cell
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.claims import claim
from reprogrid.schedule.search import NotShown, SearchContext, releases_around, why_not
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import ReprogridError
from reprogrid.support.text import count


class Window(Struct, frozen=True, kw_only=True):
    """The last line of `bisect --json`."""

    format: int = 1
    scenario: str
    row: int
    sdk: str
    last_good: str | None
    first_bad: str
    last_bad: str
    first_fixed: str | None
    skipped: tuple[str, ...]  # different, blocked or error: never taken as good
    tested: int
    releases: int
    unchecked: tuple[str, ...]  # inside the window, and not run
    also_bad: tuple[str, ...]  # failing outside the window
    failure_rate: float
    confidence: float


def bisect(
    context: SearchContext, lines: Sequence[Cell], *, bad_is_given: bool, scan: bool = False
) -> Window:
    """Search the first line that shows the failure. If `bad_is_given`, that is each cell's release."""
    errors = []
    for cell in lines:
        try:
            return _bisect(context, cell, bad_is_given, scan)
        except ReprogridError as error:
            errors.append(error)
    raise errors[0]


def _bisect(context: SearchContext, cell: Cell, bad_is_given: bool, scan: bool) -> Window:
    releases = releases_around(cell, context.host)
    names = [release.version for release in releases]
    tallies = [Tally()] * len(releases)
    last: dict[int, Record] = {}

    def run(step: Step) -> Tally:
        index, attempts = step
        row = replace(cell.row, repeat=max(attempts, 1 if tallies[index].tested else cell.row.repeat))
        outcome = run_cell(replace(cell, release=releases[index], row=row), context.host, native_stacks=False)
        last[index] = record = context.record(outcome)
        passed = sum(attempt.verdict == "pass" for attempt in record.observations)
        return Tally(record.matched, passed, int(record.verdict not in ("pass", "reproduced")))

    with workers(context.host.jobs) as pool:

        def measure(steps: Sequence[Step]) -> list[Tally]:
            return list(pool.map(run, steps))

        bad = names.index(cell.release.version)
        if not bad_is_given:
            # A claim only says where to look first.
            claimed = [n for n, name in enumerate(names) if claim(cell.row, name) == "fails"]
            found = edges.find_failing(tallies, measure, claimed[len(claimed) // 2 :][:1])
            if found is None:
                raise _nowhere(cell, list(last.values()))
            bad = found
        if not edges.shows(bad, tallies, measure):
            raise why_not(last[bad])
        window = edges.search(bad, tallies, measure, scan=scan)
    inside = range(window.first_bad, window.last_bad + 1)
    failed = sum(each.failed for each in tallies)
    return Window(
        scenario=cell.scenario,
        row=cell.number,
        sdk=cell.sdk.name,
        last_good=None if window.last_good is None else names[window.last_good],
        first_bad=names[window.first_bad],
        last_bad=names[window.last_bad],
        first_fixed=None if window.first_fixed is None else names[window.first_fixed],
        skipped=tuple(name for name, tally in zip(names, tallies, strict=True) if tally.skipped),
        tested=sum(tally.tested for tally in tallies),
        releases=len(names),
        unchecked=tuple(names[n] for n in inside if not tallies[n].tested),
        also_bad=tuple(names[n] for n, tally in enumerate(tallies) if tally.failed and n not in inside),
        failure_rate=round(failed / (failed + sum(each.passed for each in tallies if each.failed)), 3),
        confidence=int(window.confidence * 1000) / 1000,
    )


def _nowhere(cell: Cell, records: Sequence[Record]) -> ReprogridError:
    if not any(record.measured for record in records):
        return why_not(records[0])
    passing = sum(record.verdict == "pass" for record in records)
    return NotShown(
        f"no release of {cell.sdk.name} shows {cell.scenario}: {passing} passed, "
        f"{len(records) - passing} were skipped",
        "Widen the row's 'releases', or check the scenario's 'failure'.",
    )


def describe(window: Window) -> Iterator[str]:
    """The window in sentences, with what the search did not establish."""
    if window.last_good:
        yield f"Broke in {window.first_bad}; the last good release is {window.last_good}."
    else:
        yield f"Fails from {window.first_bad}; no earlier release was seen to pass."
    if window.first_fixed:
        yield f"Fixed in {window.first_fixed}; the last bad release is {window.last_bad}."
    else:
        yield f"Still fails in {window.last_bad}; no later release was seen to pass."
    if window.skipped:
        yield f"Skipped, since they fail otherwise or could not run: {', '.join(window.skipped)}."
    if window.also_bad:
        yield f"It also fails outside this window, in {', '.join(window.also_bad)}."
    how_often = "every attempt" if window.failure_rate == 1 else f"{window.failure_rate:.0%} of the attempts"
    sure = (
        f"; confidence in the passing edges is {window.confidence:.1%}"
        if window.last_good or window.first_fixed
        else ""
    )
    yield f"Ran {window.tested} of {count(window.releases, 'release')}. Bad ones failed in {how_often}{sure}."
    if window.tested < window.releases:
        yield "Only the edges were checked, and a window can have a hole; `bisect --scan` runs every release."
