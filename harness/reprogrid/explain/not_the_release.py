"""Whether a bisection shows that the SDK's release does not matter, so that `blame` is the next step."""

import shlex

from reprogrid.bisect.releases import RegressionRange

_ENOUGH_RELEASES = 3  # that fail, with none that passes


def caveats(bad_range: RegressionRange, subject: str) -> tuple[str, ...]:
    """`subject` is the scenario, as seen from the report's folder."""
    command = shlex.join(["reprogrid", "blame", subject, "--good", "good.txt", "--bad", "bad.txt"])
    step = (
        "Save `pip freeze --all` from where it works and where it fails, as good.txt and bad.txt in the "
        f"report's folder. There, `{command}` finds the package."
    )
    for build in bad_range.failing:
        plain = build.partition("+")[0]
        if "+freeze." in build and plain in bad_range.passing:
            found = f"{bad_range.sdk} {plain} passes with the packages of its own time, and fails with these"
            return (f"The release is not the cause: {found}. {step}",)
    never_passes = not (bad_range.passing or bad_range.last_good or bad_range.first_fixed)
    if bad_range.finished and never_passes and len(bad_range.failing) >= _ENOUGH_RELEASES:
        ends = f"from {bad_range.first_bad} to {bad_range.last_bad}"
        tried = f"all {len(bad_range.failing)} releases that ran, {ends}"
        found = f"it fails on {tried}. If it ever worked, another package may have broken it"
        return (f"The release of {bad_range.sdk} does not seem to matter: {found}. {step}",)
    return ()
