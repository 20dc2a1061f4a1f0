"""Simulated timings. Nothing is timed here."""

import random

import pytest

from reprogrid.verdict.speed import MOST_ROUNDS, assess, seconds

pytestmark = pytest.mark.unit


def decided(ratio, scatter, seed, *, spikes=0.0, base=1.0):
    """What looking after every round comes to, and after how many."""
    dice = random.Random(seed)

    def figure(true):
        return true * dice.lognormvariate(0, scatter) * (dice.uniform(2, 5) if dice.random() < spikes else 1)

    before, after = [], []
    while True:
        before.append(figure(base))
        after.append(figure(base * ratio))
        change = assess(before, after, 1.5, 0.0005).change
        if change != "unclear" or len(before) == MOST_ROUNDS:
            return change, len(before)


@pytest.mark.parametrize(("scatter", "spikes"), [(0.02, 0), (0.1, 0.05), (0.3, 0.1), (0.6, 0)])
def test_a_build_is_never_slower_than_itself(scatter, spikes):
    assert "worse" not in {decided(1, scatter, seed, spikes=spikes)[0] for seed in range(100)}


@pytest.mark.parametrize("scatter", [0.02, 0.1, 0.3])
def test_three_times_as_long_is_always_found(scatter):
    assert {decided(3, scatter, seed)[0] for seed in range(100)} == {"worse"}


def test_a_clear_answer_takes_three_rounds():
    assert {decided(1, 0.02, seed) for seed in range(50)} == {("no worse", 3)}
    assert {decided(100, 0.02, seed) for seed in range(50)} == {("worse", 3)}


def test_a_steady_machine_decides_close_to_the_threshold():
    assert {decided(1.45, 0.01, seed)[0] for seed in range(20)} == {"no worse"}
    assert {decided(1.55, 0.01, seed)[0] for seed in range(20)} == {"worse"}


def test_a_machine_that_is_too_noisy_decides_nothing():
    assert assess([1, 9] * 10, [9, 1] * 10, 1.5, 0.0005).change == "unclear"


def test_microseconds_never_decide():
    assert decided(10, 0.02, 0, base=1e-5)[0] == "no worse"


@pytest.mark.parametrize(
    ("wall", "cpu", "waited", "cores", "own"),
    [
        (1, 1, 0, 1, 1),
        (3, 1, 2, 1, 1),  # other work had the core for two thirds of the time
        (3, 1, 0, 1, 3),  # it slept
        (1, 2, 0, 2, 1),
        (1, 2, 6, 2, 1),  # its own eight threads stood in each other's way
        (2, 2, 2, 2, None),  # both threads were held up
        (2, 1, 1, 2, 1),  # it uses one thread whatever it is given
    ],
)
def test_what_other_work_took_is_not_counted(wall, cpu, waited, cores, own):
    assert seconds([(wall, cpu, waited)], cores, 0.0005) == own
