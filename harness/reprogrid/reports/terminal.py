"""The summary of a run as plain text. Words carry the meaning; colour only repeats it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from reprogrid.ledger.record import Record
from reprogrid.reports.grid import Grid, grids, label, rerun_command
from reprogrid.reports.markup import wrapped
from reprogrid.reports.ranges import RecordedRange, alarms, bad_ranges, broke, story
from reprogrid.support.text import count, inert, one_line
from reprogrid.verdict.judge import PRECEDENCE
from reprogrid.verdict.verdicts import FAILED

MARKS = {"reproduced": "REPRO", "different": "DIFF", "error": "ERROR", "pass": "pass", "blocked": "blocked"}
_COLOURS = {"reproduced": "31", "different": "35", "error": "33", "pass": "32", "blocked": "2"}
_LEGEND = "REPRO: the described failure (2/5: in 2 of 5 attempts)   DIFF: another failure   !: unexpected"


def summary(
    records: Sequence[Record],
    width: int = 100,
    colour: bool = False,
    rerun: Callable[[Record], str] = rerun_command,
) -> str:
    tables = grids(records)
    regressions = _regressions(tables)
    sections = [[*_table(grid, width, colour), "", *_stories(grid, width)] for grid in tables]
    reserved = [record for record in records if record.verdict == "pass" and record.uncompared]
    sections += [
        list(_unexpected(records, width, rerun)),
        list(_with_no_expectation(regressions, width, rerun)),
        list(_reasons("Errors", [r for r in records if r.verdict == "error"], width)),
        list(_reasons("Blocked", [r for r in records if r.verdict == "blocked"], width)),
        list(_reasons("Passed, with a reservation", reserved, width)),
        list(_device_notes(records, width)),
        [_totals(records, regressions)],
    ]
    if any(record.verdict in FAILED or record.surprise for record in records):
        sections[-1].insert(0, _LEGEND)
    return "\n\n".join("\n".join(section).rstrip() for section in sections if section)


def mark(record: Record) -> str:
    share = f" {record.matched}/{record.attempts}" if record.flaky else ""
    word = "FAIL" if record.guard and record.verdict == "different" else MARKS[record.verdict]
    return word + share + ("!" if record.surprise else "")


def totals(records: Sequence[Record]) -> str:
    return _totals(records, _regressions(grids(records)))


def _totals(records: Sequence[Record], regressions: Sequence[RecordedRange]) -> str:
    verdicts = Counter(record.verdict for record in records)
    parts = [f"{verdicts[verdict]} {verdict}" for verdict in PRECEDENCE if verdicts[verdict]]
    if not any(record.measured for record in records):
        ending = "Nothing was measured."
    else:
        ending = ". ".join(alarms(records, [bool(each.next_good) for each in regressions])) + "."
    return f"{count(len(records), 'cell')}{': ' if parts else ''}{', '.join(parts)}. {ending}"


def progress_line(record: Record) -> str:
    what = f": {one_line(record.summary, 110)}" if record.summary else ""
    return _safe(f"{mark(record):<8} {label(record)} {record.sdk} {record.release}{what}")


def _table(grid: Grid, width: int, colour: bool) -> Iterator[str]:
    """Releases that do not fit the width continue in a block below."""
    rows = [(_safe(line.label), {record.release: record for record in line.records}) for line in grid.lines]
    margin = min(max(len(grid.sdk), *(len(name) + 2 for name, _ in rows)), width // 2)
    blocks: list[list[tuple[str, int]]] = []
    used = width
    for release in grid.order.releases:
        size = 2 + max(
            len(grid.order.label(release)),
            *(len(mark(cells[release])) for _, cells in rows if release in cells),
        )
        if used + size > width:
            blocks.append([])
            used = margin
        blocks[-1].append((release, size))
        used += size
    for number, block in enumerate(blocks):
        if number:
            yield ""
        yield _safe(grid.sdk).ljust(margin) + "".join(
            _safe(grid.order.label(release)).rjust(size) for release, size in block
        )
        for name, cells in rows:
            if any(release in cells for release, _ in block):
                start = f"  {name}".ljust(margin) if len(name) + 2 <= margin else f"  {name}\n" + " " * margin
                yield start + "".join(_cell(cells.get(release), size, colour) for release, size in block)


def _cell(record: Record | None, size: int, colour: bool) -> str:
    text = (mark(record) if record else "-").rjust(size)
    return f"\x1b[{_COLOURS[record.verdict]}m{text}\x1b[0m" if colour and record else text


def _stories(grid: Grid, width: int) -> Iterator[str]:
    for line in grid.lines:
        if told := story(line.records, grid.order):
            yield _wrap(f"{line.label}: {told}", width)
        elif reported := line.records[0].reported:
            yield f"  {_safe(line.label)}:\n      {_safe(reported)} (reported, not measured)"


def _unexpected(records: Sequence[Record], width: int, rerun: Callable[[Record], str]) -> Iterator[str]:
    if unexpected := [record for record in records if record.surprise]:
        yield "Unexpected results"
    for record in unexpected:
        expected = "fail" if record.claim == "fails" else "pass"
        yield _wrap(
            f"{record.surprise}: {label(record)} on {record.sdk} {record.release}, expected to {expected}",
            width,
        )
        if record.summary:
            yield _wrap(record.summary, width, 6)
        yield f"      {_safe(rerun(record))}"


def _regressions(tables: Sequence[Grid]) -> list[RecordedRange]:
    return [
        each
        for grid in tables
        for line in grid.lines
        for each in bad_ranges(line.records, grid.order)
        if each.last_good
    ]


def _with_no_expectation(
    regressions: Sequence[RecordedRange], width: int, rerun: Callable[[Record], str]
) -> Iterator[str]:
    """One with an expectation is either expected or among the unexpected results."""
    if with_no_expectation := [each for each in regressions if not each.first_bad.claim]:
        yield "Regressions with no expectation"
    for bad_range in with_no_expectation:
        record = bad_range.first_bad
        yield _wrap(f"{label(record)} on {record.sdk}: {broke(bad_range)}", width)
        yield _wrap(record.summary, width, 6)
        yield f"      {_safe(rerun(record))}"


def _reasons(heading: str, records: Sequence[Record], width: int) -> Iterator[str]:
    """Each reason once, with the cells that it holds up."""
    held: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for record in records:
        for reason in record.summary.splitlines():
            held[reason][f"{record.scenario} on {record.sdk}"][record.release] = None
    if held:
        yield heading
    for reason, cells in held.items():
        yield _wrap(reason, width)
        for name, releases in cells.items():
            yield _wrap(f"- {name} {', '.join(releases)}", width, 6)


def _device_notes(records: Sequence[Record], width: int) -> Iterator[str]:
    notes = [(r, note) for r in records for each in r.observations for note in each.notes]
    if notes:
        yield "Devices"
    for record, note in notes:
        yield _wrap(f"{label(record)} {record.release}: {note}", width)


def _wrap(text: str, width: int, indent: int = 2) -> str:
    return inert(wrapped(text, width, " " * indent, 6))


def _safe(text: str) -> str:
    return inert(text.replace("\n", " "))
