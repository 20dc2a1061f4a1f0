"""Repeat the candidates in fresh processes, interleaved with the unchanged cell, until luck is ruled out.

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
class PassCount:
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


def is_enough(pass_count: PassCount, unchanged: Tally, *, may_be_rarer: bool) -> bool:
    """A setting may only make a race rarer, which takes more passes to see than luck at one rate does."""
    is_long = pass_count.passes >= _USUAL or (pass_count.passes >= _LEAST and pass_count.seconds >= _SECONDS)
    is_long = pass_count.passes >= ATTEMPTS_TO_SHOW if may_be_rarer else is_long
    return is_long and bool(unchanged.failed) and risk_of_luck(unchanged, pass_count.passes) <= RISK


def confirm(
    pass_counts: Sequence[PassCount], tests: SettingTests, more_failures: int = 0, *, is_last: bool = True
) -> None:
    """`more_failures` count as unchanged runs, unless the failure comes by chance.

    Unless it `is_last`, longer attempts follow, which show a race that has only become rarer.
    """
    start, controls, spent = tests.unchanged, 0, 0.0
    with workers(tests.host.jobs) as pool:
        while live := [each for each in pass_counts if each.is_open]:
            # A hang makes an unchanged run dear, and more passes tell as much.
            is_due = tests.is_by_chance or 2 * spent <= live[0].seconds
            has_control = not tests.relative and (is_due or not controls)
            free = tests.host.jobs // tests.cell.row.cores - has_control
            live *= max(1, min(free // len(live), _USUAL))
            control = pool.submit(tests.control) if has_control else None
            for pass_count, trial in zip(
                live, pool.map(tests.run, [each.setting for each in live]), strict=True
            ):
                pass_count.add(trial)
                tests.saw_luck |= trial.effect in ("same", "changed") and pass_count.passes > 0
            if control:
                controls, spent = controls + 1, spent + control.result().observation.seconds
            now = tests.unchanged
            between = Tally(now.failed - start.failed, now.passed - start.passed)
            unchanged = between if tests.is_by_chance else now + Tally(failed=more_failures)
            for pass_count in live:
                pass_count.holds = pass_count.last.effect == "gone" and (
                    pass_count.passes >= _LEAST  # for its outputs; its speed is timed interleaved
                    if tests.relative
                    else is_enough(pass_count, unchanged, may_be_rarer=is_last and tests.is_by_chance)
                )


def carry_over(setting: Setting, tests: SettingTests) -> PassCount:
    """A setting has held on a smaller case. Two passes here will do, unless this one is known to be flaky."""
    pass_count = PassCount(setting)
    if tests.unchanged.passed:
        confirm([pass_count], tests)
        return pass_count
    with workers(2) as pool:
        for trial in pool.map(tests.run, [setting] * 2):
            pass_count.add(trial)
    pass_count.holds = pass_count.last.effect == "gone"
    return pass_count
