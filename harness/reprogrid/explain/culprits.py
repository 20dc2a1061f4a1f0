"""The smallest set of changes that shows a failure. Nothing is run here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

from reprogrid.bisect import edges
from reprogrid.environments.pins import Pins
from reprogrid.explain.mixes import Change, Mixes
from reprogrid.search.attempts import MAX_ATTEMPTS, Tally
from reprogrid.search.build_tests import BuildTests, at_least_once

_MOST_TO_COMBINE = 4  # changes of which every subset is tried


@dataclass(frozen=True)
class CulpritSet:
    """`culprits` are the changes without which `mix` passes. It has others only so that they can run."""

    mix: Pins
    culprits: dict[Change, Pins]  # each with the mix that lacks it
    companions: tuple[str, ...]

    def besides(self, change: Change) -> list[str]:
        """The other culprits, which must stay as they are while the versions of this one are searched."""
        return [name for other in self.culprits if other != change for name in other]


def smallest_cause(mixes: Mixes, tests: BuildTests[Pins], likely: Sequence[Change] = ()) -> CulpritSet:
    """The bad environment must have failed, and the good one passed. `likely` ones go first, alone."""

    def mix(changes: Sequence[Change]) -> Pins:
        return mixes.mix(mixes.brought(changes))

    kept: list[Change] = []
    rest = mixes.changes()
    if hit := next((each for each in likely if _shows(mix([each]), mixes.bad, tests)), None):
        rest = [each for each in rest if each[0] in mixes.brought([hit])]
    while rest and not _shows(mix(kept), mix([*kept, *rest]), tests):
        first = _first_to_show([mix([*kept, *rest[:n]]) for n in range(len(rest) + 1)], tests)
        kept += rest[first - 1 : first]
        brought = mixes.brought(kept)
        rest = [each for each in rest[: max(0, first - 1)] if each[0] not in brought]
    kept = _without_needless(kept, mix, tests)
    whole = mixes.brought(kept)
    without = {each: mixes.mix(whole - set(each)) for each in kept}
    for each in without.values():
        _shows(each, mix(kept), tests)
    culprits = {change: rest for change, rest in without.items() if tests.tally(rest).good}
    if not culprits:  # none of them runs without the others
        culprits = {tuple(sorted(name for each in kept for name in each)): mixes.good}
    return CulpritSet(mix(kept), culprits, tuple(sorted(whole.difference(*culprits))))


def _without_needless(
    kept: list[Change], mix: Callable[[Sequence[Change]], Pins], tests: BuildTests[Pins]
) -> list[Change]:
    """A change may be there only to mend what another, which is as innocent, breaks."""
    sizes = range(1, len(kept)) if len(kept) <= _MOST_TO_COMBINE else [len(kept) - 1]
    for fewer in (list(each) for size in sizes for each in combinations(kept, size)):
        if _shows(mix(fewer), mix(kept), tests):
            return _without_needless(fewer, mix, tests)
    return kept


def _shows(mix: Pins, failing: Pins, tests: BuildTests[Pins]) -> bool:
    at_least_once(mix, tests)
    return _first_to_show([mix, failing], tests) == 0


def _first_to_show(chain: Sequence[Pins], tests: BuildTests[Pins]) -> int:
    """Here a mix only shows the failure or does not. That it is good is never concluded from this."""

    def tally(mix: Pins) -> Tally:
        seen = tests.tally(mix)
        is_settled = seen.skipped or (seen.good and not tests.is_flaky)
        return Tally(passed=MAX_ATTEMPTS) if is_settled else seen

    return edges.search(len(chain) - 1, *edges.along(chain, tally, tests.measure)).first_bad
