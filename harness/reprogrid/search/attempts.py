"""How many attempts are enough, when a failure may come by chance."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, lgamma, log, pi

RISK = 0.001  # that a run of passes was luck
ATTEMPTS_TO_SHOW = 20  # a failure with a rate of 30% hides from these once in 1,250 times
ATTEMPTS_FOR_RATE = 3
MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class Tally:
    """One variant's attempts."""

    failed: int = 0  # with the failure that is sought
    passed: int = 0
    other: int = 0  # another failure, blocked or error

    @property
    def tested(self) -> bool:
        return bool(self.failed or self.passed or self.other)

    @property
    def made(self) -> int:
        return self.failed + self.passed

    @property
    def rate(self) -> float:
        return round(self.failed / self.made, 3)

    @property
    def good(self) -> bool:
        return bool(self.passed) and not self.failed and not self.other

    @property
    def skipped(self) -> bool:
        return bool(self.other) and not self.failed

    def __add__(self, more: "Tally") -> "Tally":
        return Tally(self.failed + more.failed, self.passed + more.passed, self.other + more.other)


def where_it_fails(tallies: Iterable[Tally]) -> Tally:
    """All attempts at the variants that have failed, which give the failure's rate."""
    bad = [each for each in tallies if each.failed]
    return Tally(sum(each.failed for each in bad), sum(each.passed for each in bad))


def risk_of_luck(bad: Tally, passes: int) -> float:
    """A bound on the chance that a variant which fails as often as `bad` is taken for good after so many.

    It is a ratio of likelihoods: of one rate for both, at whichever rate fits best, to a variant that never
    fails beside one whose rate has Jeffreys' prior. By Ville's inequality, luck brings that ratio down to r
    with a chance of at most r. This holds at any true rate, and whenever one chooses to stop.
    """
    counts = (bad.failed, bad.passed + passes)
    one_rate = sum(count * log(count / sum(counts)) for count in counts if count)
    never_fails = lgamma(bad.failed + 0.5) + lgamma(bad.passed + 0.5) - lgamma(bad.made + 1) - log(pi)
    return exp(min(0, one_rate - never_fails))


def attempts_needed(bad: Tally) -> int:
    """The passes that rule out luck."""
    return bisect_left(range(MAX_ATTEMPTS), True, key=lambda passes: risk_of_luck(bad, passes) <= RISK)
