"""A quick look at each setting. A failure settles it; a pass only makes it a candidate."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from reprogrid.bisect.edges import ATTEMPTS_TO_SHOW
from reprogrid.execution.forks import can_fork, forked
from reprogrid.execution.host import Setup
from reprogrid.explain.settings.choices import Setting
from reprogrid.explain.settings.speed import timed_once
from reprogrid.explain.settings.trials import Trial, Trials
from reprogrid.ledger.causes import Effect
from reprogrid.scenario.switches import IMPORT

_WORTH_FORKING = 3  # seconds; past this, an import is a small part of an attempt


class Screening:
    def __init__(self, trials: Trials, forked: Setup | None) -> None:
        self.trials, self._forked = trials, forked
        self.seen: dict[Setting, Trial] = {}
        self.fresh_failures = 0  # the same as ever, so each is one more sign that it never passes by chance

    def effect(self, setting: Setting) -> Effect:
        if setting not in self.seen:
            self.seen[setting] = self._screen(setting)
        return self.seen[setting].effect

    def _screen(self, setting: Setting) -> Trial:
        trials = self.trials
        if trials.relative:
            return timed_once(trials, setting)
        setup = None if any(IMPORT in each.lines.before for each in setting) else self._forked
        for made in range(ATTEMPTS_TO_SHOW):
            trial = trials.run(setting, setup)
            if trial.effect == "not-run" and not made:  # the machine's trouble may have passed
                trial = trials.run(setting)
            if trial.effect != "gone":
                trials.saw_luck |= bool(made)
                self.fresh_failures += trial.effect == "same" and not setup
                break
            if made + 1 >= self._wanted():
                break
        return trial

    def _wanted(self) -> int:
        """Enough to show a flaky failure 19 times in 20."""
        tally = self.trials.unchanged
        return math.ceil(3 * tally.made / tally.failed) if tally.passed else 1 + self.trials.is_by_chance


@contextmanager
def screening(trials: Trials) -> Iterator[Screening]:
    """With forks, if they show the failure as a fresh process does."""
    cell, is_quick = trials.cell, trials.seconds <= _WORTH_FORKING
    if not (can_fork(cell, trials.setup) and is_quick) or trials.workload.script or trials.is_measured:
        yield Screening(trials, None)
        return
    with ExitStack() as servers:
        setup = forked(cell, trials.setup, servers, trials.workload)
        yield Screening(trials, setup if trials.is_as_ever(trials.attempt(cell, setup)) else None)
