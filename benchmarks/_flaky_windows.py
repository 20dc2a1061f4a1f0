"""Bisections of simulated releases, to hold the stated confidence against how often it is wrong."""

import random
from dataclasses import dataclass

from reprogrid.bisect import edges
from reprogrid.search.attempts import Tally


@dataclass
class Score:
    windows: int = 0
    wrong: int = 0
    promised: float = 0  # the sum of the stated chances of being wrong
    attempts: int = 0


def bisect(rates, bad, rng, scan=False):
    """`rates` says how often each release fails; None is one that fails otherwise."""
    tallies = [Tally()] * len(rates)

    def measure(steps):
        for index, count in steps:
            if rates[index] is None:
                tallies[index] += Tally(other=1)
            else:
                failed = sum(rng.random() < rates[index] for _ in range(count))
                tallies[index] += Tally(failed, count - failed)

    bad = edges.find_failing(tallies, measure) if bad is None else bad
    if bad is None or not edges.shows(bad, tallies, measure):
        return None, tallies
    return edges.search(bad, tallies, measure, scan=scan), tallies


def score(rate, windows, spread=1, seed=0):
    """Windows of any width and place among 3 to 40 releases, half of them searched without `--bad`.

    Each bad release fails at a rate of its own, between `rate / spread` and `rate`.
    """
    rng, total = random.Random(seed), Score()
    while total.windows < windows:
        count = rng.randint(3, 40)
        first = rng.randrange(count)
        last = min(count - 1, first + rng.randrange(rng.choice([2, 5, count])))
        rates = [rate / spread ** rng.random() if first <= n <= last else 0 for n in range(count)]
        found, tallies = bisect(rates, rng.choice([None, rng.randint(first, last)]), rng)
        if found:
            total.windows += 1
            total.wrong += (found.first_bad, found.last_bad) != (first, last)
            total.promised += 1 - found.confidence
            total.attempts += sum(each.made for each in tallies)
    return total
