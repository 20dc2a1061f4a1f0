"""Find the settings that cure a failure: screen them, repeat those that pass, and time those that hold."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from msgspec.structs import replace

from reprogrid.bisect.edges import ATTEMPTS_FOR_RATE, ATTEMPTS_TO_SHOW
from reprogrid.execution.cell import run_cell
from reprogrid.execution.host import Host
from reprogrid.execution.slowdown import yardstick
from reprogrid.explain.settings import speed
from reprogrid.explain.settings.choices import Setting, as_cure, title
from reprogrid.explain.settings.confirm import Streak, confirm
from reprogrid.explain.settings.names import names_of
from reprogrid.explain.settings.screening import Screening, screening
from reprogrid.explain.settings.search import Candidate, Search
from reprogrid.explain.settings.trials import Trial, Trials
from reprogrid.explain.settings.vetting import concluded
from reprogrid.ledger.causes import Cure, Explanation, Tried
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.scenario.switches import Switch
from reprogrid.schedule.search import SearchContext, why_not
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Blocked, Broken

_QUICK = 3  # seconds; an attempt that takes longer is not repeated just to see how often it fails


def show(context: SearchContext, lines: Sequence[Cell]) -> tuple[Cell, Record]:
    """The first line that shows the failure, and the record of that."""
    records = []
    for cell in lines:
        repeat = 1 if cell.row.is_relative else max(ATTEMPTS_TO_SHOW, cell.row.repeat)
        repeated = replace(cell, row=replace(cell.row, repeat=repeat))
        records.append(
            context.record(run_cell(repeated, context.host, native_stacks=False, until_failure=True))
        )
        if records[-1].verdict == "reproduced":
            return cell, records[-1]
    raise why_not(records[0])


class Inquiry:
    """It keeps what it learns as it goes, so `explanation` has an answer whenever it is stopped.

    `records` are the cell's own, and the last of them shows the failure. If the cell is a minimal repro,
    a cure must hold for the `original` too, and is timed on that.
    """

    def __init__(
        self,
        cell: Cell,
        host: Host,
        records: Sequence[Record],
        good: Release | None,
        original: Trials | None = None,
    ) -> None:
        self._trials = self._own = Trials(cell, host, records)
        self._record, self._original = records[-1], original
        relative = self._own.relative
        self._good = good or (yardstick(cell, relative, host).release if relative else None)
        self._screened: dict[Setting, Trial] = {}
        self._unlisted: list[Tried] = []
        self._candidates: list[Candidate] = []
        self._streaks: dict[Setting, Streak] = {}
        self._rejected: dict[Setting, Trial] = {}
        self._found: dict[Setting, Cure] = {}

    def search(self, *, every: bool = True) -> None:
        """Unless `every` cure is wanted, it stops at the first that holds."""
        switches, jobs = self._own.cell.sdk.recipe.switches, self._own.host.jobs
        if not switches:
            return
        trials = self._trials = self._own.shortened() or self._own
        with screening(trials) as screen, workers(jobs) as pool:
            if not trials.relative and trials.seconds < _QUICK:
                list(pool.map(lambda _: trials.control(), range(ATTEMPTS_FOR_RATE - trials.unchanged.made)))
            self._screened = screen.seen
            search = Search(screen.effect, self._names, trials.cell.row.need.kind, trials.is_measured, every)
            size = len(switches) if every else jobs
            for start in range(0, len(switches), size):
                list(
                    pool.map(partial(self._look_under, search, switches), range(len(switches))[start:][:size])
                )
                self._settle(screen, every=every)
                if self._cures and not every:
                    return
            if not self._found:
                self._candidates += search.together(switches)
                self._settle(screen, every=every)

    @property
    def _cures(self) -> list[Setting]:
        return sorted((each for each, cure in self._found.items() if not cure.doubt), key=_breadth)

    def measure_costs(self) -> None:
        """Broader forms of the first cure are timed on one thread alone, and so can be timed side by side."""
        trials = self._original or self._own

        def measure(setting: Setting, parallel: bool = False) -> None:
            try:
                costs, unmeasured = speed.cost(trials, setting, self._good, parallel=parallel)
            except (Blocked, Broken) as error:
                costs, unmeasured = (), trials.shown(error.cause)
            self._found[setting] = replace(self._found[setting], costs=costs, unmeasured=unmeasured)

        wanted = [each for each in self._cures if not self._found[each].costs]
        firsts = {each[0].place[0]: each for each in reversed(wanted)}.values()
        for setting in reversed(firsts):
            measure(setting, parallel=True)
        with workers(trials.host.jobs) as pool:
            list(pool.map(measure, [each for each in wanted if each not in firsts]))

    def explanation(self, stopped: str | None = None) -> Explanation:
        record, cell = self._record, self._trials.cell
        doubtful = {setting: cure for setting, cure in self._found.items() if cure.doubt}
        for setting in self._waiting() if stopped else ():
            passes = self._streaks[setting].passes if setting in self._streaks else 0
            doubt = "the search was stopped before it had passed often enough"
            doubtful[setting] = replace(as_cure(setting, cell.sdk.recipe.module), passes=passes, doubt=doubt)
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
            cures=tuple(self._found[each] for each in self._cures),
            unconfirmed=tuple(doubtful[each] for each in sorted(doubtful, key=_breadth)),
            tried=len(self._screened),
            settings=(*self._tried(), *self._unlisted),
            failed=sum(each.unchanged.failed for each in {self._own, self._trials}),
            passed=sum(each.unchanged.passed for each in {self._own, self._trials}),
            stopped=stopped,
        )

    def _names(self, switch: Switch) -> Sequence[str]:
        try:
            return names_of(switch, self._trials.cell, self._trials.host)
        except Broken as error:
            detail = self._trials.shown(error.cause)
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
        while every or not self._cures:
            for candidate in self._candidates:
                for setting in (each for each in candidate if each not in self._rejected):
                    if screen.effect(setting) == "gone":
                        break
                    self._rejected[setting] = screen.seen[setting]
            if not (streaks := [Streak(each) for each in self._waiting()[: None if every else 1]]):
                return
            self._streaks |= {each.setting: each for each in streaks}
            names = "; ".join(" = ".join(title(each.setting)) for each in streaks)
            with self._trials.host.observer.doing(f"repeating {names}"):
                confirm(streaks, self._trials, screen.fresh_failures, is_last=self._trials is self._own)
                for streak in streaks:
                    larger = [
                        each for each in (self._own, self._original) if each and each is not self._trials
                    ]
                    found = concluded(streak, self._trials, larger, self._good)
                    if isinstance(found, Cure):
                        self._found[streak.setting] = found
                    else:
                        self._rejected[streak.setting] = found

    def _tried(self) -> list[Tried]:
        """Of a list that was halved, only the whole and those that became candidates."""
        trials = self._screened | self._rejected
        kept = set(chain(*self._candidates))
        wholes: dict[tuple[int, ...], Setting] = {}
        for setting in trials:
            is_list = setting[1:] or setting[0].switch.names or setting[0].switch.names_from
            kept.add(
                wholes.setdefault(() if setting[1:] else setting[0].place, setting) if is_list else setting
            )
        ordered = sorted((each for each in trials if each in kept), key=lambda its: (len(its), its[0].place))
        return [
            Tried(
                setting=title(each)[0],
                value=title(each)[1],
                effect=trials[each].effect,
                detail=trials[each].detail,
            )
            for each in ordered
        ]


def _breadth(setting: Setting) -> tuple[object, ...]:
    """The deeper a switch, the less it turns off. Names of one switch keep the order that they came in."""
    first = setting[0]
    return len(setting), -len(first.place), bool(first.switch.narrower), len(first.values), first.place
