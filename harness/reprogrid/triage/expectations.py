"""What a scenario that triage writes may expect: only what was seen on each release."""

import math
from collections.abc import Sequence
from typing import Any

from reprogrid.bisect.releases import RegressionRange
from reprogrid.search.attempts import MAX_ATTEMPTS
from reprogrid.support import versions

_RISK = 0.001  # that a release which is expected to fail passes a run by luck


def expectations(bad_range: RegressionRange, known: Sequence[str]) -> dict[str, Any]:
    """Keys of a row. `known` has all of the SDK's releases."""
    oldest = bad_range.last_good or bad_range.first_bad
    keys = {
        "releases": f">={oldest}" if _is_published(oldest) else None,
        "fails": _exactly(bad_range.failing, known),
        "passes": _exactly(bad_range.passing, known),
    }
    return {key: value for key, value in keys.items() if value}


def repeats(failure_rate: float) -> int:
    if failure_rate == 1:
        return 1
    return min(MAX_ATTEMPTS, max(10, math.ceil(math.log(_RISK) / math.log(1 - max(failure_rate, 0.01)))))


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
