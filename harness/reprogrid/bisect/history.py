"""The search for a first bad commit. Git says which commit halves the rest best, and a judge tests it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from reprogrid.bisect import edges
from reprogrid.environments.repository import Repository
from reprogrid.schedule.search import NotShown
from reprogrid.search.attempts import Tally
from reprogrid.search.build_tests import BuildTests
from reprogrid.support.errors import BadInput, Broken

_MOST_SKIPS = 2 * edges.MAX_SKIPS_IN_A_ROW  # in a row: a stretch that does not build has two ends to find
_MOST_PARENTS = 4  # that are built only to check the answer


@dataclass(frozen=True)
class Found:
    first_bad: str  # the oldest that was seen to fail
    candidates: tuple[str, ...]  # of which one is the first to fail, oldest first
    passing: tuple[str, ...]  # just before the candidates, or else the nearest that could be tested
    untested_parents: tuple[str, ...]  # taken as good only because a later commit passes
    tallies: dict[str, Tally]
    confidence: float

    @property
    def is_exact(self) -> bool:
        return len(self.candidates) == 1 and not self.untested_parents


def require_order(repository: Repository, good: str, bad: str) -> None:
    """Before anything is built."""
    if good == bad:
        raise BadInput(f"--good and --bad are both {bad[:10]}", "Give two different commits.")
    if repository.is_ancestor(bad, good):
        raise BadInput(
            "the bad commit is older than the good one", "Check that they are the right way round."
        )
    repository.between(bad, [good])  # which refuses a shallow clone
    if not repository.merge_bases(good, bad):
        raise BadInput(
            "the two commits share no history", "Give as --good a commit that the bad one comes from."
        )


def search(
    repository: Repository,
    good: str,
    bad: str,
    judge: BuildTests[str],
    did_not_build: Callable[[str], bool] = lambda _: False,
) -> Found:
    """`bad` has failed and `good` has passed. What `did_not_build` is tried only as a last resort."""
    tried, avoided, skips = [good, bad], set[str](), 0
    is_ancestor = cache(repository.is_ancestor)

    def test(commit: str) -> None:
        tried.append(commit)
        if not judge.tally(commit).tested:
            judge.measure([(commit, edges.attempts_per_step(map(judge.tally, tried)))])

    # If the good commit is on another branch, the failure may be older than both, and mended there.
    for base in repository.merge_bases(good, bad):
        if base != good:
            test(base)
    while True:
        for each in tried:
            bad = each if judge.tally(each).failed and is_ancestor(each, bad) else bad
        _require_good_end(good, bad, judge, is_ancestor)
        # A pass that comes after a failure was luck, or a fix. Neither clears the commits before it.
        goods = [each for each in tried if judge.tally(each).good and not is_ancestor(bad, each)]
        left = repository.between(bad, goods)
        if skips < _MOST_SKIPS and (commit := _next(left, {*tried, *avoided}) or _next(left, set(tried))):
            if commit not in avoided and did_not_build(commit):
                avoided.add(commit)
                continue
            test(commit)
            skips = skips + 1 if judge.tally(commit).skipped else 0
            continue
        nearest = list(left)[:_MOST_PARENTS] + list(left)[-_MOST_PARENTS:]
        parents = [
            *dict.fromkeys(it for each in nearest for it in repository.parents(each) if it not in left)
        ]
        if untried := [each for each in parents[:_MOST_PARENTS] if each not in tried]:
            test(untried[0])
            continue
        tested = [each for each in parents if each in goods]
        doubtful = [each for each in parents if each not in goods]
        later = [next(it for it in reversed(goods) if is_ancestor(each, it)) for each in doubtful]
        passing = list(dict.fromkeys(tested + later)) or [good]
        failing = list(dict.fromkeys([bad, *(each for each in tried if judge.tally(each).failed)]))
        risk = sum(1 - edges.confirm(each, failing, judge) for each in passing)
        if all(judge.tally(each).good for each in passing):
            tallies = {each: judge.tally(each) for each in tried}
            return Found(bad, tuple(left), tuple(passing), tuple(doubtful), tallies, max(0, 1 - risk))
        skips = 0


def _require_good_end(
    good: str, bad: str, judge: BuildTests[str], is_ancestor: Callable[[str, str], bool]
) -> None:
    if judge.tally(good).failed:
        raise NotShown(
            f"the good commit, {good[:10]}, fails too now and then", "Give an older one as --good."
        )
    if not judge.tally(good).good:
        raise Broken(f"the good commit, {good[:10]}, passed and then could not be run again")
    if is_ancestor(bad, good):
        raise NotShown(
            f"it already fails at {bad[:10]}, which both commits come from, so it was fixed on the way to "
            f"the good one: git log {bad[:10]}..{good[:10]}",
            f"To find where it broke, give --bad {bad[:10]} and an older --good.",
        )


def _next(left: dict[str, int], tried: set[str]) -> str | None:
    """The one that halves best. Two skipped ones may lie in a stretch, so it keeps away from those."""
    skipped = [place for place, each in enumerate(list(left)[:-1]) if each in tried]

    def worth(place: int, commit: str) -> float:
        if len(skipped) < 2:
            return left[commit]
        hope = 0.5 ** (len(skipped) - 1) if skipped[0] < place < skipped[-1] else 1
        return hope * min(left[commit], *(abs(place - other) for other in skipped))

    worths = {each: worth(place, each) for place, each in enumerate(left) if each not in tried}
    return max(worths, key=worths.__getitem__, default=None)
