import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Tally


def bisect(history, bad=None, rate=1.0, rng=None, scan=False):
    """`history` has a letter per release: p passes, F fails at `rate`, d fails differently."""
    tallies = [Tally()] * len(history)

    def attempts(index, count):
        if history[index] == "d":
            return Tally(other=1)
        failed = sum(history[index] == "F" and (rate == 1 or rng.random() < rate) for _ in range(count))
        return Tally(failed, count - failed)

    def measure(steps):
        return [attempts(*step) for step in steps]

    bad = edges.find_failing(tallies, measure) if bad is None else bad
    if bad is None or not edges.shows(bad, tallies, measure):
        return None, tallies
    found = edges.search(bad, tallies, measure, scan=scan)
    return (found.last_good, found.first_bad, found.last_bad, found.first_fixed), tallies


def truth(history):
    first, last = history.index("F"), history.rindex("F")
    before, after = history.rfind("p", 0, first), history.find("p", last)
    return (before if before >= 0 else None, first, last, after if after >= 0 else None)


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(
    st.from_regex(r"[pd]{0,7}F[Fd]{0,7}[pd]{0,7}", fullmatch=True).filter(lambda h: "d" * 8 not in h),
    st.data(),
)
def test_both_edges_are_found_and_a_skipped_release_is_never_one(history, data):
    bad = data.draw(st.sampled_from([None, *(n for n, letter in enumerate(history) if letter == "F")]))
    assert bisect(history, bad)[0] == truth(history)


def test_nothing_is_found_where_nothing_fails():
    assert bisect("ppdpp")[0] is None
    assert bisect("pFp", bad=0)[0] is None


def test_a_scan_finds_the_hole_that_a_search_can_miss():
    assert bisect("pFFFFFFpFFFFFFFFFFFFFp", bad=1, scan=True)[0] == (0, 1, 6, 7)


def test_under_half_the_releases_are_run_on_average():
    shares = []
    for first in range(21):
        for last in range(first, 21):
            history = "p" * first + "F" * (last - first + 1) + "p" * (20 - last)
            shares += [sum(t.tested for t in bisect(history, bad)[1]) / 21 for bad in range(first, last + 1)]
    assert sum(shares) / len(shares) < 0.5


@pytest.mark.parametrize("bad_is_given", [True, False])
def test_windows_are_right_at_a_failure_rate_of_30_percent(bad_is_given):
    rng, right = random.Random(0), 0
    for _ in range(1000):
        first, last = sorted(rng.randrange(21) for _ in range(2))
        history = "p" * first + "F" * (last - first + 1) + "p" * (20 - last)
        right += bisect(history, rng.randint(first, last) if bad_is_given else None, 0.3, rng)[0] == truth(
            history
        )
    print(f"{right} of 1000 windows are right")
    assert right >= 950
