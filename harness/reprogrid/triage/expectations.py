"""What a scenario that triage writes may expect: what was seen on each release, and that a fix holds."""

import math
from collections.abc import Sequence
from typing import Any

from reprogrid.bisect.releases import RegressionRange
from reprogrid.search.attempts import MAX_ATTEMPTS, RISK
from reprogrid.support import versions


def expectations(bad_range: RegressionRange, known: Sequence[str]) -> dict[str, Any]:
    """Keys of a row. `known` has all of the SDK's releases."""
    oldest = bad_range.last_good or bad_range.first_bad
    fix = _lasting_fix(bad_range, known)
    passing = [each for each in bad_range.passing if not (fix and versions.matches(fix, each))]
    keys = {
        "releases": f">={oldest}" if _is_published(oldest) else None,
        "fails": _exactly(bad_range.failing, known),
        "passes": [*_exactly(passing, known), *filter(None, [fix])],
    }
    return {key: value for key, value in keys.items() if value}


def repeats(failure_rate: float) -> int:
    """So that a release which is expected to fail does not pass a run by luck."""
    if failure_rate == 1:
        return 1
    return min(MAX_ATTEMPTS, max(10, math.ceil(math.log(RISK) / math.log(1 - max(failure_rate, 0.01)))))


def _lasting_fix(bad_range: RegressionRange, known: Sequence[str]) -> str | None:
    """All from the first pass after the last failure, so that the bug cannot return unseen."""
    last = max(filter(_is_published, bad_range.failing), key=versions.sort_key, default=bad_range.last_bad)
    later = [
        e for e in bad_range.passing if _is_published(e) and versions.sort_key(e) > versions.sort_key(last)
    ]
    if not later:
        return None
    start = ">=" + "".join(_exactly([first := min(later, key=versions.sort_key)], known) or [first])
    skipped = _exactly([each for each in bad_range.skipped if versions.matches(start, each)], known)
    return ",".join([start, *(f"!={each}" for each in skipped)])


def _exactly(measured: Sequence[str], known: Sequence[str]) -> list[str]:
    """Names that take in no other release: 1.1 would cover 1.1.1 too, where 1.1.0 does not."""
    others = [each for each in known if each not in measured and "+" not in each]
    names = []
    for version in filter(_is_published, measured):
        padded = (".".join(map(str, versions.split(version)[0])) + ".0" * zeros for zeros in (1, 2, 3))
        exact = (name for name in (version, *padded) if not any(versions.matches(name, v) for v in others))
        names.append(next(exact, None))
    return list(filter(None, names))


def _is_published(version: str) -> bool:
    """What is expected of a private build or a pre-release would be read as of that number's release."""
    return "+" not in version and versions.is_version(version) and not versions.is_pre_release(version)
