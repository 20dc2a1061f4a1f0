import itertools

import pytest

from reprogrid.bisect import edges, frugal
from reprogrid.bisect.edges import Tally

pytestmark = pytest.mark.unit


def searched(fails, seconds):
    """Each attempt takes a second. Release 10 of 30 has failed once."""
    tallies, counter = [Tally(failed=int(n == 10)) for n in range(30)], itertools.count()

    def measure(steps):
        for index, attempts in steps:
            for _ in range(attempts):
                tallies[index] += Tally(failed=1) if fails(index, next(counter)) else Tally(passed=1)

    frugal.search(10, tallies, measure, seconds, lambda: sum(each.made for each in tallies))
    return edges.so_far(10, tallies), tallies


def test_a_steady_failure_takes_few_attempts_and_claims_no_more_confidence_than_they_give():
    found, tallies = searched(lambda index, _: index == 10, seconds=0)
    assert (found.last_good, found.first_fixed) == (9, 11)
    assert [each.made for each in tallies[9:12]] == [2, 3, 2] and found.confidence < 0.9


def test_cheap_attempts_reach_full_confidence():
    found, _ = searched(lambda index, _: 8 <= index <= 17, seconds=100)
    assert (found.first_bad, found.last_bad) == (8, 17) and found.confidence > 0.99


def test_a_flaky_failure_is_searched_in_full_whatever_that_takes():
    found, _ = searched(lambda index, attempt: 8 <= index <= 17 and attempt % 3 == 2, seconds=0)
    assert (found.last_good, found.first_fixed) == (7, 18) and found.confidence > 0.99
