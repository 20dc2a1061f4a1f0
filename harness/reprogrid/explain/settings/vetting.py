"""A setting has made the failure go away, again and again. Is the result right?"""

from msgspec.structs import replace

from reprogrid.execution.side_by_side import side_by_side
from reprogrid.execution.smoke import smoke_test
from reprogrid.explain.settings.confirm import Streak
from reprogrid.explain.settings.trials import Trial, Trials, switched
from reprogrid.scenario.sdk import Release
from reprogrid.support.errors import Blocked, Broken


def vetted(streak: Streak, trials: Trials, good: Release | None) -> Trial:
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
