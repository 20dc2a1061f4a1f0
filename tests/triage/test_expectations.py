"""A scenario that triage writes expects what was measured, and that a fix holds."""

import itertools
import random

import pytest

from reprogrid.bisect.releases import RegressionRange
from reprogrid.scenario.expectations import expectation
from reprogrid.scenario.model import Failure, Row
from reprogrid.support.versions import sort_key
from reprogrid.triage.expectations import expectations, repeats

pytestmark = pytest.mark.unit

RELEASES = ["1", "1.1", "1.1.1", "1.1.1.7", "1.2", "1.10", "2.0", "2.0.0.1", "3.0"]


def claimed(failing, passing, known, skipped=(), new=()):
    bad_range = RegressionRange(
        **dict.fromkeys(["last_good", "first_fixed"]),
        **dict.fromkeys(["unchecked", "also_bad"], ()),
        **dict.fromkeys(["row", "tested", "releases", "failure_rate", "confidence"], 1),
        scenario="case",
        sdk="toy",
        first_bad=min(failing, key=sort_key),
        last_bad=max(failing, key=sort_key),
        skipped=skipped,
        failing=failing,
        passing=passing,
    )
    row = Row(
        sdk="toy",
        failure=Failure(kind="crash"),
        **{key: tuple(v) for key, v in expectations(bad_range, known).items() if key != "releases"},
    )
    return {release: expectation(row, release) for release in [*known, *new] if expectation(row, release)}


def test_a_claim_takes_in_no_other_release_before_the_fix():
    for seed in range(200):
        chance = random.Random(seed)
        measured = chance.sample(RELEASES, chance.randint(1, len(RELEASES)))
        cut = chance.randint(1, len(measured))
        failing, passing = measured[:cut], measured[cut:]
        wanted = dict.fromkeys(failing, "fails") | dict.fromkeys(passing, "passes")
        since = RELEASES[max(map(RELEASES.index, failing)) :]
        fixed = list(itertools.dropwhile(lambda each: each not in passing, since))  # noqa: B023
        assert claimed(failing, passing, RELEASES) == wanted | dict.fromkeys(fixed, "passes"), seed


def test_releases_that_come_out_after_a_fix_must_pass():
    known, new = ["1.0", "1.1", "2.0", "2.1", "2.2"], ["1.1.1", "2.0.1", "3.0"]
    claims = claimed(["1.1"], ["1.0", "2.0"], known, skipped=["2.1"], new=new)
    assert [each for each in claims if claims[each] == "passes"] == ["1.0", "2.0", "2.2", "2.0.1", "3.0"]
    assert "3.0" not in claimed(["1.1", "2.2"], ["1.0", "2.0"], known, new=new)


@pytest.mark.parametrize("build", ["2.0+wheel.0123", "2.0rc1"])
def test_a_private_build_says_nothing_of_the_published_release(build):
    assert claimed([build], ["1.0"], ["1.0", build, "2.0"]) == {"1.0": "passes"}


@pytest.mark.parametrize("rate", [0.9, 0.3, 0.05])
def test_a_flaky_claim_is_repeated_until_luck_hardly_matters(rate):
    assert (1 - rate) ** repeats(rate) <= 0.001
