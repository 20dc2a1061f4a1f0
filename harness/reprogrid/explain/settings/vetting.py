"""A setting has made the failure go away, again and again. Is the result right?"""

from collections.abc import Sequence

from msgspec.structs import replace

from reprogrid.execution.side_by_side import side_by_side
from reprogrid.execution.smoke import smoke_test
from reprogrid.explain.settings.choices import as_cure
from reprogrid.explain.settings.confirm import Streak, carry_over
from reprogrid.explain.settings.speed import timed_by_turns, timed_once
from reprogrid.explain.settings.trials import Trial, Trials, switched
from reprogrid.ledger.causes import Cost, Cure
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Blocked, Broken


def concluded(streak: Streak, trials: Trials, larger: Sequence[Trials], good: Release | None) -> Cure | Trial:
    """The cure, or the trial that speaks against it. `larger` are cases that `trials` stood in for."""
    setting, passes = streak.setting, streak.passes
    trial = _vetted(streak, trials, good) if streak.holds else streak.last
    costs: tuple[Cost, ...] = ()
    if streak.holds and trial.effect == "gone" and trials.relative:
        timed, costs = timed_by_turns(trials, setting)
        trial = trial if timed.effect == "gone" else timed
    if trial.effect == "same":
        return Trial("came-back", trial.detail or f"in fresh run {passes + 1}")
    for whole in larger if streak.holds and trial.effect == "gone" else ():
        streak = carry_over(setting, whole)
        passes, costs = passes + streak.passes, ()
        trial = _vetted(streak, whole, good) if streak.holds else streak.last
        if (
            trial.effect == "gone"
            and whole.relative
            and (timed := timed_once(whole, setting)).effect != "gone"
        ):
            trial = timed
        if trial.effect != "gone":
            return Trial(
                trial.effect, "; ".join(filter(None, ["it cures only a smaller case", trial.detail]))
            )
    if trial.effect != "gone":
        return trial
    doubt = None
    if not streak.holds:
        doubt = "the failure shows too rarely to tell a cure from luck"
    elif not (trial.compared_with or trials.workload.script):
        doubt = f"its outputs were compared with nothing: {trial.uncompared or 'it gave none'}"
    return replace(
        as_cure(setting, trials.cell.sdk.recipe.module),
        passes=passes,
        compared_with=trial.compared_with,
        doubt=doubt,
        costs=costs,
        unmeasured=None if costs or doubt else "the search was stopped before that",
    )


def _vetted(streak: Streak, trials: Trials, good: Release | None) -> Trial:
    """What no reference could judge is held against the good release, as a sign-off would."""
    trial = streak.last
    # A script may catch the error of a setting that the release refuses, and go on without the SDK.
    if trials.workload.script and (refusal := trials.refusal(streak.setting)):
        return Trial("refused", trials.shown(refusal))
    if trial.compared_with or not (good and trial.has_outputs):
        return trial
    host, cell = trials.host, replace(trials.cell, row=replace(trials.cell.row, failure=None))
    on_good = replace(cell, release=good)
    try:
        smoke_test(on_good, host.setup(on_good), host)
        outputs = side_by_side((on_good, switched(cell, streak.setting)), trials.workload, host).outputs
    except (Blocked, Broken) as error:
        host.observer.warn(f"the outputs were not compared with {good.version}: {error}")
        return trial
    if drifted := [each for each in outputs if each.result == "drifted"]:
        return Trial("changed", trials.shown(f"it differs from {good.version}: {drifted[0].detail}"))
    if any(each.result not in ("ignored", "no-numbers") for each in outputs):
        return Trial("gone", has_outputs=True, compared_with=f"{cell.sdk.name} {good.version}")
    return trial
