import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import _flaky_windows
from reprogrid.bisect import certainty, edges
from reprogrid.search.attempts import Tally

pytestmark = pytest.mark.unit


def bisect(history, bad=None, rate=1.0, rng=None, scan=False):
    """`history` has a letter per release: p passes, F fails at `rate`, d fails differently."""
    rates = [{"p": 0, "F": rate, "d": None}[letter] for letter in history]
    found, tallies = _flaky_windows.bisect(rates, bad, rng or random.Random(0), scan)
    return found and (found.last_good, found.first_bad, found.last_bad, found.first_fixed), tallies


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


def test_windows_are_wrong_no_more_often_than_the_stated_confidence_allows():
    scores = [_flaky_windows.score(rate, 400) for rate in (0.7, 0.5, 0.3, 0.2, 0.1)]
    assert sum(each.wrong for each in scores) <= sum(each.promised for each in scores) < 10


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3, 0.6, 0.9])
def test_the_risk_of_luck_holds_for_one_who_stops_at_the_first_chance(rate):
    """Exactly, over every way in which a bad release and a seemingly good one can take 150 turns."""
    going, fooled = {0: 1.0}, 0
    for made in range(1, 151):
        going = {
            failed: (going.get(failed, 0) * (1 - rate) + going.get(failed - 1, 0) * rate) * (1 - rate) ** 3
            for failed in range(made + 1)
        }
        stopped = [n for n in going if edges.risk_of_luck(Tally(n, made - n), 3 * made) <= 0.01]
        fooled += sum(map(going.pop, stopped))
    assert 0 < fooled <= 0.01


@pytest.mark.parametrize(("confidence", "chance"), [(0.9989, "0.2%"), (1, "0.1%"), (0.5, "50.0%")])
def test_the_chance_of_luck_is_never_understated(confidence, chance):
    said = certainty.luck(["1.0", "3.0"], certainty.rounded_down(confidence))
    assert said.startswith(f"The chance that 1.0 or 3.0 passed only by luck is at most {chance}.")


def test_a_search_ends_when_the_bad_release_can_no_longer_be_run():
    tallies = [Tally(), Tally(failed=1, passed=2)]

    def measure(steps):
        for index, count in steps:
            tallies[index] += Tally(other=1) if index else Tally(passed=count)

    assert edges.search(1, tallies, measure).last_good == 0
