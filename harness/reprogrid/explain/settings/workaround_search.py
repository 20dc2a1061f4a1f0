"""Find the settings that avoid a failure: screen them, repeat those that pass, and time those that hold."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.execution.switch_names import names_of
from reprogrid.explain.settings import speed
from reprogrid.explain.settings.choices import Setting, as_workaround, title
from reprogrid.explain.settings.confirm import PassCount, confirm
from reprogrid.explain.settings.effects import SettingEffect, SettingTests
from reprogrid.explain.settings.screening import Screening, screening
from reprogrid.explain.settings.search import Candidate, Search
from reprogrid.explain.settings.validation import concluded
from reprogrid.ledger.causes import Explanation, Tried, Workaround
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.scenario.switches import Switch
from reprogrid.schedule.search import SearchContext, why_not
from reprogrid.search import runs
from reprogrid.search.attempts import ATTEMPTS_FOR_RATE
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Blocked, Broken

_QUICK = 3  # seconds; an attempt that takes longer is not repeated just to see how often it fails


def show(context: SearchContext, lines: Sequence[Cell]) -> tuple[Cell, Record]:
    """The first line that shows the failure, and the record of that."""
    records = []
    for cell in lines:
        records.append(context.record(runs.show(cell, context.host)))
        if records[-1].verdict == "reproduced":
            return cell, records[-1]
    raise why_not(records[0])


class WorkaroundSearch:
    """It keeps what it learns as it goes, so `explanation` has an answer whenever it is stopped.

    `records` are the cell's own, and the last of them shows the failure. If the cell is a minimal repro,
    a workaround must hold for the `original` too, and is timed on that.
    """

    def __init__(
        self,
        cell: Cell,
        host: Host,
        records: Sequence[Record],
        good: Release | None,
        original: SettingTests | None = None,
    ) -> None:
        self._tests = self._own = SettingTests(cell, host, records)
        self._record, self._original = records[-1], original
        self._good = good or self._own.oracle.good
        self._screened: dict[Setting, SettingEffect] = {}
        self._unlisted: list[Tried] = []
        self._candidates: list[Candidate] = []
        self._pass_counts: dict[Setting, PassCount] = {}
        self._rejected: dict[Setting, SettingEffect] = {}
        self._found: dict[Setting, Workaround] = {}

    def search(self, *, every: bool = True) -> None:
        """Unless `every` workaround is wanted, it stops at the first that holds."""
        switches, jobs = self._own.cell.sdk.recipe.switches, self._own.host.jobs
        if not switches:
            return
        tests = self._tests = self._own.shortened() or self._own
        with screening(tests) as screen, workers(jobs) as pool:
            if not tests.relative and tests.seconds < _QUICK:
                list(pool.map(lambda _: tests.control(), range(ATTEMPTS_FOR_RATE - tests.unchanged.made)))
            self._screened = screen.seen
            search = Search(screen.effect, self._names, tests.cell.row.need.kind, tests.is_measured, every)
            size = len(switches) if every else jobs
            for start in range(0, len(switches), size):
                list(
                    pool.map(partial(self._look_under, search, switches), range(len(switches))[start:][:size])
                )
                self._settle(screen, every=every)
                if self._workarounds and not every:
                    return
            if not self._found:
                self._candidates += search.together(switches)
                self._settle(screen, every=every)

    @property
    def _workarounds(self) -> list[Setting]:
        return sorted(
            (each for each, workaround in self._found.items() if not workaround.doubt), key=_breadth
        )

    def measure_costs(self) -> None:
        """Broader forms of the first workaround are timed on one thread, so they can run side by side."""
        tests = self._original or self._own

        def measure(setting: Setting, parallel: bool = False) -> None:
            try:
                costs, unmeasured = speed.cost(tests, setting, self._good, parallel=parallel)
            except (Blocked, Broken) as error:
                costs, unmeasured = (), tests.shown(error.cause)
            self._found[setting] = replace(self._found[setting], costs=costs, unmeasured=unmeasured)

        wanted = [each for each in self._workarounds if not self._found[each].costs]
        firsts = {each[0].place[0]: each for each in reversed(wanted)}.values()
        for setting in reversed(firsts):
            measure(setting, parallel=True)
        with workers(tests.host.jobs) as pool:
            list(pool.map(measure, [each for each in wanted if each not in firsts]))

    def explanation(self, stopped: str | None = None) -> Explanation:
        record, cell = self._record, self._tests.cell
        doubtful = {setting: workaround for setting, workaround in self._found.items() if workaround.doubt}
        for setting in self._waiting() if stopped else ():
            passes = self._pass_counts[setting].passes if setting in self._pass_counts else 0
            doubt = "the search was stopped before it had passed often enough"
            doubtful[setting] = replace(
                as_workaround(setting, cell.sdk.recipe.module), passes=passes, doubt=doubt
            )
        if not cell.sdk.recipe.switches:
            stopped = f"the sdk.yaml of {cell.sdk.name} declares no switches"
        return Explanation(
            scenario=record.scenario,
            row=record.row,
            sdk=record.sdk,
            release=record.release,
            signature=record.signature,
            run=record.run,
            time=record.time,
            workarounds=tuple(self._found[each] for each in self._workarounds),
            unconfirmed=tuple(doubtful[each] for each in sorted(doubtful, key=_breadth)),
            tried=len(self._screened),
            settings=(*self._tried(), *self._unlisted),
            failed=sum(each.unchanged.failed for each in {self._own, self._tests}),
            passed=sum(each.unchanged.passed for each in {self._own, self._tests}),
            stopped=stopped,
        )

    def _names(self, switch: Switch) -> Sequence[str]:
        try:
            return names_of(switch, self._tests.cell, self._tests.host)
        except Broken as error:
            detail = self._tests.shown(error.cause)
            self._unlisted.append(Tried(setting=switch.setting, value="", effect="not-run", detail=detail))
            return ()

    def _look_under(self, search: Search, switches: Sequence[Switch], number: int) -> None:
        for candidate in search.candidates(switches[number], (number,)):
            self._candidates.append(candidate)

    def _waiting(self) -> list[Setting]:
        """Of each candidate that has not held yet, the first setting that is not ruled out."""
        firsts = (
            next((each for each in candidate if each not in self._rejected), None)
            for candidate in self._candidates
        )
        seen = self._screened
        waiting = [each for each in firsts if each and each not in self._found]
        return sorted(
            (each for each in waiting if each in seen and seen[each].effect == "gone"), key=_breadth
        )

    def _settle(self, screen: Screening, *, every: bool) -> None:
        while every or not self._workarounds:
            for candidate in self._candidates:
                for setting in (each for each in candidate if each not in self._rejected):
                    if screen.effect(setting) == "gone":
                        break
                    self._rejected[setting] = screen.seen[setting]
            if not (pass_counts := [PassCount(each) for each in self._waiting()[: None if every else 1]]):
                return
            self._pass_counts |= {each.setting: each for each in pass_counts}
            names = "; ".join(" = ".join(title(each.setting)) for each in pass_counts)
            with self._tests.host.observer.doing(f"repeating {names}"):
                confirm(pass_counts, self._tests, screen.fresh_failures, is_last=self._tests is self._own)
                for pass_count in pass_counts:
                    larger = [
                        each for each in (self._own, self._original) if each and each is not self._tests
                    ]
                    found = concluded(pass_count, self._tests, larger, self._good)
                    if isinstance(found, Workaround):
                        self._found[pass_count.setting] = found
                    else:
                        self._rejected[pass_count.setting] = found

    def _tried(self) -> list[Tried]:
        """Of a list that was halved, only the whole and those that became candidates."""
        tests = self._screened | self._rejected
        kept = set(chain(*self._candidates))
        wholes: dict[tuple[int, ...], Setting] = {}
        for setting in tests:
            is_list = setting[1:] or setting[0].switch.names or setting[0].switch.names_from
            kept.add(
                wholes.setdefault(() if setting[1:] else setting[0].place, setting) if is_list else setting
            )
        ordered = sorted((each for each in tests if each in kept), key=lambda its: (len(its), its[0].place))
        return [
            Tried(
                setting=title(each)[0],
                value=title(each)[1],
                effect=tests[each].effect,
                detail=tests[each].detail,
            )
            for each in ordered
        ]


def _breadth(setting: Setting) -> tuple[object, ...]:
    """The deeper a switch, the less it turns off. Names of one switch keep the order that they came in."""
    first = setting[0]
    return len(setting), -len(first.place), bool(first.switch.narrower), len(first.values), first.place
