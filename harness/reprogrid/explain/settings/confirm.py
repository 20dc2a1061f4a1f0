"""Repeat the candidates in fresh processes, by turns with the unchanged cell, until luck is ruled out.

A busy machine can hide a race for minutes. The unchanged runs in between then pass too, and count against it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from reprogrid.explain.settings.choices import Setting
from reprogrid.explain.settings.effects import SettingEffect, SettingTests
from reprogrid.search.attempts import ATTEMPTS_TO_SHOW, MAX_ATTEMPTS, RISK, Tally, risk_of_luck
from reprogrid.support.concurrency import workers

_LEAST, _USUAL = 3, 7  # passes
_SECONDS = 4  # for the passes beyond the least, where nothing suggests chance
_UNTRIED = SettingEffect("gone")


@dataclass
class Streak:
    """A candidate's attempts. It grows in place, so that running out of time loses none."""

    setting: Setting
    last: SettingEffect = _UNTRIED
    passes: int = 0
    seconds: float = 0
    holds: bool = False

    @property
    def is_open(self) -> bool:
        return self.last.effect == "gone" and not self.holds and self.passes < MAX_ATTEMPTS

    def add(self, trial: SettingEffect) -> None:
        if self.last.effect == "gone":
            self.last = trial
            self.passes += trial.effect == "gone"
            self.seconds += trial.seconds


def is_enough(streak: Streak, unchanged: Tally, *, may_be_rarer: bool) -> bool:
    """A setting may only make a race rarer, which takes more passes to see than luck at one rate does."""
    is_long = streak.passes >= _USUAL or (streak.passes >= _LEAST and streak.seconds >= _SECONDS)
    is_long = streak.passes >= ATTEMPTS_TO_SHOW if may_be_rarer else is_long
    return is_long and bool(unchanged.failed) and risk_of_luck(unchanged, streak.passes) <= RISK


def confirm(
    streaks: Sequence[Streak], tests: SettingTests, more_failures: int = 0, *, is_last: bool = True
) -> None:
    """`more_failures` count as unchanged runs, unless the failure comes by chance.

    Unless it `is_last`, longer attempts follow, which show a race that has only become rarer.
    """
    start, controls, spent = tests.unchanged, 0, 0.0
    with workers(tests.host.jobs) as pool:
        while live := [each for each in streaks if each.is_open]:
            # A hang makes an unchanged run dear, and more passes tell as much.
            is_due = tests.is_by_chance or 2 * spent <= live[0].seconds
            has_control = not tests.relative and (is_due or not controls)
            free = tests.host.jobs // tests.cell.row.cores - has_control
            live *= max(1, min(free // len(live), _USUAL))
            control = pool.submit(tests.control) if has_control else None
            for streak, trial in zip(live, pool.map(tests.run, [each.setting for each in live]), strict=True):
                streak.add(trial)
                tests.saw_luck |= trial.effect in ("same", "changed") and streak.passes > 0
            if control:
                controls, spent = controls + 1, spent + control.result().observation.seconds
            now = tests.unchanged
            between = Tally(now.failed - start.failed, now.passed - start.passed)
            unchanged = between if tests.is_by_chance else now + Tally(failed=more_failures)
            for streak in live:
                streak.holds = streak.last.effect == "gone" and (
                    streak.passes >= _LEAST  # for its outputs; its speed is timed by turns
                    if tests.relative
                    else is_enough(streak, unchanged, may_be_rarer=is_last and tests.is_by_chance)
                )


def carry_over(setting: Setting, tests: SettingTests) -> Streak:
    """A setting has held on a smaller case. Two passes here will do, unless this one is known to be flaky."""
    streak = Streak(setting)
    if tests.unchanged.passed:
        confirm([streak], tests)
        return streak
    with workers(2) as pool:
        for trial in pool.map(tests.run, [setting] * 2):
            streak.add(trial)
    streak.holds = streak.last.effect == "gone"
    return streak
