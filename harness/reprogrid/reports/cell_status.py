"""Which of a cell's records speaks for it. Every format shows what is decided here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from msgspec import Struct

from reprogrid.execution.fingerprint import as_recorded
from reprogrid.ledger.record import Identity, Record, with_expectation
from reprogrid.reports.current import CurrentScenarios
from reprogrid.reports.recency import gravest, newest, unsuperseded
from reprogrid.scenario import expectations
from reprogrid.support import versions
from reprogrid.verdict.verdicts import FAILED


class Entry(Struct, frozen=True, gc=False):
    """One cell of a report."""

    record: Record
    history: Sequence[Record]  # every record of the cell, by the times that their hosts gave them
    stale: bool | None  # None where the scenario could not be read
    flaky: bool  # among its attempts, or among the runs of one build
    notes: tuple[str, ...]  # what the verdict alone would hide

    @property
    def surprise(self) -> str | None:
        """A stale record contradicts nothing: it answers another question."""
        return None if self.stale else self.record.surprise


def entries(records: Iterable[Record], now: CurrentScenarios) -> Iterator[Entry]:
    """One entry per cell."""
    histories: dict[Identity, list[Record]] = defaultdict(list)
    for record in records:
        histories[record.identity].append(record)
    _drop_placeholders(histories)
    reported = cache(lambda name, number: expectations.reported(now.rows[name][number][1]))
    expected = cache(
        lambda name, number, release: expectations.expectation(now.rows[name][number][1], release)
    )
    for (name, number, *_), history in histories.items():
        fingerprint, row = now.rows.get(name, {}).get(number, (None, None))
        fingerprint = fingerprint and as_recorded(fingerprint, (each.hash for each in history))
        record, runs = _status(history, fingerprint)
        stale = record.hash != fingerprint if name in now.rows else None
        notes = tuple(_notes(record, runs, history))
        if row and not stale:
            # Expectations and titles are not in the fingerprint, so today's apply, as with `run --resume`.
            record = with_expectation(
                record, row, expected(name, number, record.release), reported(name, number)
            )
        flaky = record.flaky or (record.verdict in FAILED and any(run.verdict == "pass" for run in runs))
        yield Entry(record, history, stale, flaky, notes)


def _drop_placeholders(histories: dict[Identity, list[Record]]) -> None:
    """While an index is unreachable a row is recorded under its specifier, until it next runs."""
    for identity in [key for key in histories if not versions.is_version(key[3])]:
        placeholder = newest(histories[identity])
        others = (each for key, history in histories.items() if key[:3] == identity[:3] for each in history)
        if not placeholder.measured and any(
            each.is_after(placeholder) and each.line == placeholder.line for each in others
        ):
            del histories[identity]


def _status(history: list[Record], fingerprint: str | None) -> tuple[Record, list[Record]]:
    """The newest failure of the newest build, else its newest pass; and all that measured that build.

    Of builds whose order is not known, the one that fared worst counts as the newest.
    """
    if len(history) == 1:
        return history[0], history
    # A run from an old checkout may be the newer one.
    fitting = [each for each in history if each.hash == fingerprint] or history
    standing = []
    for wanted in {each.hash for each in unsuperseded(fitting)}:
        same = [each for each in fitting if each.hash == wanted]
        # A cell that was blocked before its release was looked up names no build.
        named = [each for each in same if each.build or each.measured] or same
        for build in {each.build for each in unsuperseded(named)}:
            runs = _runs(same, wanted, build)
            unmeasured = [each for each in same if each.build in (build, "")]
            standing.append(newest([each for each in runs if each.verdict in FAILED] or runs or unmeasured))
    record = gravest(standing)
    return record, _runs(history, record.hash, record.build) if record.measured else []


def _runs(records: list[Record], fingerprint: str, build: str) -> list[Record]:
    return [each for each in records if each.measured and (each.hash, each.build) == (fingerprint, build)]


def _notes(record: Record, runs: list[Record], history: list[Record]) -> Iterator[str]:
    if record.verdict == "pass" and record.uncompared:
        yield f"Passed with a reservation: {record.summary}."
    if len(history) == 1:
        return
    failures = [each for each in runs if each.verdict in FAILED]
    if 0 < len(failures) < len(runs):
        yield f"Failed in {len(failures)} of {len(runs)} runs of this build. A pass does not erase a failure."
    if others := {each.signature or each.verdict for each in failures if each.signature != record.signature}:
        yield f"Other runs of this build failed otherwise: {'; '.join(sorted(others)[:3])}."
    if not failures and (earlier := [each for each in history if each.verdict in FAILED]):
        failed = newest(earlier)
        what = "another build" if failed.hash == record.hash else "another form of the scenario"
        yield f"A run on {failed.time[:10]} failed, with {what}."
    latest = unsuperseded(history)
    if any(
        each.measured and each.hash == record.hash and each.build != record.build for each in latest
    ) and any(each.build == record.build for each in latest):
        yield "Another host measured another build. Which is newer is not known, so the worse is shown."
    if record.measured and (unmeasured := [each for each in latest if not each.measured]):
        last = gravest(unmeasured)
        which = "The latest run" if last.is_after(record) else f"A run on {last.host}"
        yield f"Measured on {record.time[:10]}. {which} gave '{last.verdict}': {last.summary}"
