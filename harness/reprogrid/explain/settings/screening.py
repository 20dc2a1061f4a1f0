"""A quick look at each setting. A failure settles it; a pass only makes it a candidate."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from reprogrid.explain.settings.choices import Setting
from reprogrid.explain.settings.effects import SettingEffect, SettingTests
from reprogrid.ledger.causes import Effect
from reprogrid.search.attempts import ATTEMPTS_TO_SHOW
from reprogrid.search.variant import Variant
from reprogrid.workloads.registry import kind_of

_WORTH_FORKING = 3  # seconds; past this, an import is a small part of an attempt


class Screening:
    def __init__(self, tests: SettingTests, quick: bool) -> None:
        self.tests, self._quick = tests, quick
        self.seen: dict[Setting, SettingEffect] = {}
        self.fresh_failures = 0  # the same as ever, so each is one more sign that it never passes by chance

    def effect(self, setting: Setting) -> Effect:
        if setting not in self.seen:
            self.seen[setting] = self._screen(setting)
        return self.seen[setting].effect

    def _screen(self, setting: Setting) -> SettingEffect:
        tests = self.tests
        if tests.relative:
            return tests.run(setting, quick=True)
        for made in range(ATTEMPTS_TO_SHOW):
            trial = tests.run(setting, quick=self._quick)
            if trial.effect == "not-run" and not made:  # the machine's trouble may have passed
                trial = tests.run(setting)
            if trial.effect != "gone":
                tests.saw_luck |= bool(made)
                self.fresh_failures += trial.effect == "same" and not self._quick
                break
            if made + 1 >= self._wanted():
                break
        return trial

    def _wanted(self) -> int:
        """Enough to show a flaky failure 19 times in 20."""
        tally = self.tests.unchanged
        return math.ceil(3 * tally.made / tally.failed) if tally.passed else 1 + self.tests.is_by_chance


@contextmanager
def screening(tests: SettingTests) -> Iterator[Screening]:
    """With forks, if they show the failure as a fresh process does."""
    if tests.seconds > _WORTH_FORKING or not kind_of(tests.workload).is_probed or tests.is_measured:
        yield Screening(tests, quick=False)
        return
    with ExitStack() as servers:
        tests.oracle.runs.allow_forks(servers, tests.workload)
        result = tests.oracle.run(Variant(), quick=True)
        yield Screening(tests, quick=result.fails_alike and result.observation.forked)
