import numpy as np
import pytest

from reprogrid.verdict.compare import Rules, compare
from reprogrid.verdict.drift import NoiseModel, ReferenceOutput, compare_outputs

pytestmark = pytest.mark.unit
RIGHT = np.random.default_rng(0).normal(size=(8, 50)).astype(np.float32)


def noisy(size, seed, around=RIGHT):
    return (around + size * np.random.default_rng(seed).normal(size=around.shape)).astype(np.float32)


def other_run(y, **more):
    return ReferenceOutput("another run", [{"y": y}], **more)


def compared(now, before=RIGHT, reference=None, rules=None, **more):
    by = NoiseModel(
        rules or Rules(), reference=lambda: None if reference is None else other_run(reference), **more
    )
    (found,) = compare_outputs([{"y": now}], [{"y": before}], by)
    return found


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_an_error_is_judged_against_the_outputs_own_scale(scale):
    before = RIGHT * np.float32(scale)
    assert compared(before, before).result == "identical"
    assert compared(before * np.float32(1 + 1e-6), before).result == "within-tolerance"
    assert compared(before * np.float32(1.02), before).result == "drifted"


def test_a_difference_may_be_a_fix():
    assert compared(RIGHT, RIGHT + 1, reference=RIGHT).result == "nearer"
    assert compared(RIGHT + 0.1, RIGHT + 1, reference=RIGHT).result == "nearer"
    assert compared(RIGHT - 1, RIGHT + 1, reference=RIGHT).result == "drifted"
    broke = compared(RIGHT + 1, RIGHT, reference=RIGHT)
    assert (broke.result, broke.baseline_error, round(broke.largest_error, 3)) == ("drifted", 0, 1)


def test_a_new_nan_is_no_fix_and_no_noise():
    spoilt = np.where(RIGHT.max() == RIGHT, np.nan, RIGHT)
    variations = [other_run(noisy(1, 1), by_chance=True)]
    assert compared(spoilt, RIGHT + 1, reference=RIGHT, variations=variations).result == "drifted"
    assert compared(RIGHT * np.nan, RIGHT * np.nan).result == "no-numbers"


@pytest.mark.parametrize("seed", range(10))
def test_a_quantised_model_may_differ_as_much_as_healthy_runs_do_and_no_more(seed):
    variations = [other_run(noisy(0.03, 100 + seed))]
    assert compared(noisy(0.04, seed), variations=variations, coarse=True).result == "within-noise"
    assert compared(noisy(0.15, seed), variations=variations, coarse=True).result == "drifted"
    one_value = np.where(RIGHT.max() == RIGHT, 0, RIGHT)
    assert compared(one_value, variations=variations, coarse=True).result == "drifted"


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_large_integers_that_differ_by_less_than_a_float_shows_are_no_noise(dtype):
    ids = np.array([2**60, 2**61], dtype)
    found = compared(ids + dtype(1), ids, variations=[other_run(ids)])
    assert (found.result, found.largest_error) == ("drifted", 1)


def test_bytes_that_are_not_ascii_are_compared_as_text():
    before, now = (np.array([each.encode()]) for each in ("café", "cafés"))
    assert compared(now, before, variations=[other_run(before)]).result == "drifted"


def test_a_bug_in_another_setting_excuses_nothing():
    assert compared(noisy(0.04, 1), variations=[other_run(noisy(0.05, 2))]).result == "drifted"
    assert compared(noisy(0.04, 1), variations=[other_run(RIGHT * 0)], coarse=True).result == "drifted"


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("lengths", [[2000] * 9, [2000, 2100, 1950, 2040, 1900, 2080, 2010, 1980, 2120]])
def test_a_random_output_is_held_to_its_distribution(seed, lengths):
    dice = np.random.default_rng(seed)
    before, now, *repeats = (dice.normal(size=n).astype(np.float32) for n in lengths)
    variations = [other_run(each, by_chance=True) for each in repeats]
    assert compared(now, before, variations=variations).result == "within-noise"
    for damaged in (now * 0, now * 2, now + 1, now[:500]):
        assert compared(damaged, before, variations=variations).result == "drifted"


def test_noise_does_not_widen_a_scenarios_own_rule():
    variations = [other_run(noisy(0.05, 2), by_chance=True)]
    assert compared(noisy(0.04, 1), variations=variations, rules=Rules(tolerance=1e-3)).result == "drifted"


def test_no_run_is_drawn_that_is_not_needed():
    variations = iter([other_run(noisy(0.05, seed), by_chance=True) for seed in range(1, 4)])
    compared(RIGHT, variations=variations)
    compared(noisy(0.04, 9), variations=variations)
    assert len(list(variations)) == 2


@pytest.mark.parametrize(
    ("now", "before"),
    [
        ({"y": RIGHT.astype(np.float64)}, {"y": RIGHT}),
        ({"y": RIGHT}, {"y": RIGHT.astype(np.float64)}),
        ({"y": RIGHT.T}, {"y": RIGHT}),
        ({"y": np.array(["cat"])}, {"y": np.array(["dog"])}),
        ({"y": np.array([2**60 + 1])}, {"y": np.array([2**60])}),
        ({"y[0]": RIGHT}, {"y[0]": RIGHT, "y[1]": RIGHT}),
        ({"y[0]": RIGHT, "y[1]": RIGHT}, {"y[0]": RIGHT}),
        ({"y": RIGHT}, {}),
        ({}, {"y": RIGHT}),
    ],
)
def test_types_shapes_strings_and_the_set_of_outputs_must_stay(now, before):
    assert [(each.name, each.result) for each in compare_outputs([now], [before], NoiseModel(Rules()))] == [
        ("y", "drifted")
    ]


@pytest.mark.parametrize(
    ("rule", "passes", "fails"),
    [
        ({"tolerance": 0.1}, RIGHT + 0.09, RIGHT + 0.2),
        ({"cosine": 0.999}, RIGHT * 3, np.concatenate([RIGHT[:-1], RIGHT[:1]])),
        ({"top_k": 3}, np.exp(RIGHT), np.where(RIGHT.max() == RIGHT, -9, RIGHT)),
        ({"top_k": 1}, RIGHT + 5, RIGHT * 0),
        ({"cosine": 0.9, "tolerance": 0.1}, RIGHT + 0.05, RIGHT * 3),
        ({"cosine": 0.5}, RIGHT, np.where(RIGHT.min() == RIGHT, np.inf, RIGHT)),
    ],
)
def test_a_rule_for_one_output(rule, passes, fails):
    rules, want = Rules(outputs={"y": rule}), {"y": RIGHT, "z": RIGHT}
    assert compare(want | {"y": passes}, want, rules) == []
    assert {each.output for each in compare({"y": fails, "z": RIGHT + 0.05}, want, rules)} == {"y", "z"}


def test_an_ignored_output_is_never_called_right():
    assert compared(RIGHT * np.nan, rules=Rules(outputs={"y": {"ignore": True}})).result == "ignored"
