"""A setting has made the failure go away, again and again. Is the result right?"""

from collections.abc import Sequence

from msgspec.structs import replace

from reprogrid.execution.two_builds import compare
from reprogrid.explain.settings.choices import as_workaround
from reprogrid.explain.settings.confirm import PassCount, carry_over
from reprogrid.explain.settings.effects import SettingEffect, SettingTests, switched
from reprogrid.explain.settings.speed import timed_in_full
from reprogrid.ledger.causes import Cost, Workaround
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Blocked, Broken
from reprogrid.workloads.registry import kind_of


def concluded(
    pass_count: PassCount, tests: SettingTests, larger: Sequence[SettingTests], good: Release | None
) -> Workaround | SettingEffect:
    """The workaround, or the trial that speaks against it. `larger` are cases that `tests` stood in for."""
    setting, passes = pass_count.setting, pass_count.passes
    trial = _validated(pass_count, tests, good) if pass_count.holds else pass_count.last
    costs: tuple[Cost, ...] = ()
    if pass_count.holds and trial.effect == "gone" and tests.relative:
        timed, costs = timed_in_full(tests, setting)
        trial = trial if timed.effect == "gone" else timed
    if trial.effect == "same":
        return SettingEffect("came-back", trial.detail or f"in fresh run {passes + 1}")
    for whole in larger if pass_count.holds and trial.effect == "gone" else ():
        pass_count = carry_over(setting, whole)
        passes, costs = passes + pass_count.passes, ()
        trial = _validated(pass_count, whole, good) if pass_count.holds else pass_count.last
        if (
            trial.effect == "gone"
            and whole.relative
            and (timed := whole.run(setting, quick=True)).effect != "gone"
        ):
            trial = timed
        if trial.effect != "gone":
            return SettingEffect(
                trial.effect, "; ".join(filter(None, ["it helps only the reduced case", trial.detail]))
            )
    if trial.effect != "gone":
        return trial
    doubt = None
    if not pass_count.holds:
        doubt = "the failure shows too rarely to tell a workaround from luck"
    elif not (trial.compared_with or kind_of(tests.workload).checks_itself):
        doubt = f"its outputs were compared with nothing: {trial.uncompared or 'it gave none'}"
    return replace(
        as_workaround(setting, tests.cell.sdk.recipe.module),
        passes=passes,
        compared_with=trial.compared_with,
        doubt=doubt,
        costs=costs,
        unmeasured=None if costs or doubt else "the search was stopped before that",
    )


def _validated(pass_count: PassCount, tests: SettingTests, good: Release | None) -> SettingEffect:
    """What no reference could judge is held against the good release, as a sign-off would."""
    trial = pass_count.last
    # A script may catch the error of a setting that the release refuses, and go on without the SDK.
    if kind_of(tests.workload).checks_itself and (refusal := tests.refusal(pass_count.setting)):
        return SettingEffect("refused", tests.shown(refusal))
    if trial.compared_with or not (good and trial.has_outputs):
        return trial
    host, cell = tests.host, replace(tests.cell, row=replace(tests.cell.row, failure=None))
    on_good = replace(cell, release=good)
    try:
        found = compare((on_good, switched(pass_count.setting).applied_to(cell)), tests.workload, host)
    except (Blocked, Broken) as error:
        host.observer.warn(f"the outputs were not compared with {good.version}: {error}")
        return trial
    if drifted := found.drifted:
        return SettingEffect("changed", tests.shown(f"it differs from {good.version}: {drifted[0].detail}"))
    if any(each.result not in ("ignored", "no-numbers") for each in found.outputs):
        return SettingEffect("gone", has_outputs=True, compared_with=f"{cell.sdk.name} {good.version}")
    return trial
