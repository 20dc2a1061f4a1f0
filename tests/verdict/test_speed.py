"""Simulated timings. Nothing is timed here."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reprogrid.execution.timing import undecided_measures
from reprogrid.ledger.comparison import Measure, Thresholds
from reprogrid.verdict.speed import MOST_ROUNDS, Figure, assess, figures, leak, own_time, paired

pytestmark = pytest.mark.unit


def decided(ratio, scatter, seed, *, spikes=0.0, base=1.0, limit=1.5):
    """What looking after every round comes to, and after how many."""
    dice = random.Random(seed)

    def figure(true):
        return true * dice.lognormvariate(0, scatter) * (dice.uniform(2, 5) if dice.random() < spikes else 1)

    before, after = [], []
    while True:
        before.append(figure(base))
        after.append(figure(base * ratio))
        change = assess(before, after, limit, "inference").change
        if change != "unclear" or len(before) == MOST_ROUNDS:
            return change, len(before)


@pytest.mark.parametrize(("scatter", "spikes"), [(0.02, 0), (0.1, 0.05), (0.3, 0.1), (0.6, 0)])
def test_a_build_is_never_slower_than_itself(scatter, spikes):
    assert "worse" not in {decided(1, scatter, seed, spikes=spikes)[0] for seed in range(100)}


@pytest.mark.parametrize("scatter", [0.02, 0.1, 0.3])
def test_three_times_as_long_is_always_found(scatter):
    assert {decided(3, scatter, seed)[0] for seed in range(100)} == {"worse"}


@pytest.mark.parametrize(("ratio", "change"), [(1, "no worse"), (1.2, "worse")])
def test_pairs_that_take_turns_tell_a_fifth_more_from_nothing(ratio, change):
    found = [decided(ratio, 0.02, seed, limit=1.1) for seed in range(100)]
    assert {each for each, _ in found} == {change}
    assert sum(rounds for _, rounds in found) < 6.5 * len(found)


def test_a_clear_answer_takes_three_rounds():
    assert {decided(1, 0.01, seed) for seed in range(50)} == {("no worse", 3)}
    assert {decided(100, 0.02, seed) for seed in range(50)} == {("worse", 3)}


def test_a_steady_machine_decides_close_to_the_threshold():
    assert {decided(1.45, 0.01, seed)[0] for seed in range(20)} == {"no worse"}
    assert {decided(1.55, 0.01, seed)[0] for seed in range(20)} == {"worse"}


def test_a_machine_that_is_too_noisy_decides_nothing():
    assert assess([1, 9] * 10, [9, 1] * 10, 1.5, "inference").change == "unclear"


def test_fifty_microseconds_are_the_least_that_decides():
    assert decided(4, 0.02, 0, base=1e-5, limit=1.1)[0] == "no worse"
    assert decided(1.7, 0.02, 0, base=1e-4, limit=1.1)[0] == "worse"


def test_the_interval_holds_the_true_ratio_as_often_as_it_claims():
    dice = random.Random(0)
    found = [
        assess([1] * 4, [dice.lognormvariate(0.2, 0.2) for _ in range(4)], 1.1, "run") for _ in range(1000)
    ]
    assert 980 <= sum(each.interval[0] < math.exp(0.2) < each.interval[1] for each in found) < 1000


def test_only_an_inference_has_the_close_limit_and_the_option_sets_all():
    measures = [Measure(phase=each, threads=1) for each in ("inference", "first-inference", "load", "run")]
    assert list(map(Thresholds().of, measures)) == [1.1, 1.5, 1.5, 1.5]
    assert set(map(Thresholds.given(1.5, None).of, measures)) == {1.5}


def spent(wall, cpu, waited=0, unseen=0, idle=0, width=1):
    counts = {"wall": wall, "cpu": cpu, "waited": waited, "asleep": max(0, wall - cpu - waited)}
    return counts | {"unseen": unseen, "sampled": wall, "idle": idle, "at work": (wall - idle) * width}


@pytest.mark.parametrize(
    ("stretch", "cores", "own", "is_rough"),
    [
        (spent(1, 1), 1, 1, False),
        (spent(3, 1, 2), 1, 1, False),  # other work had the core for two thirds of the time
        (spent(4, 1, 2), 1, 2, False),  # and it slept
        (spent(1, 2), 2, 1, False),
        (spent(1, 2, 6), 2, 1, False),  # its own eight threads stood in each other's way
        (spent(2, 2, 2), 2, 1, True),  # both threads were held up
        (spent(2, 1, 1), 2, 1, False),  # it uses one thread whatever it is given
        (spent(3, 1, unseen=1), 2, 1, False),  # a child did the work, and waited for a core
        (spent(4, 1, unseen=1, idle=1), 2, 2, False),  # and slept
        (spent(3, 2, unseen=2, width=2), 2, 1, True),  # two children
    ],
)
def test_what_other_work_took_is_not_counted(stretch, cores, own, is_rough):
    found = own_time(stretch, cores)
    assert (found.value, found.is_rough) == (own, is_rough)


@given(st.floats(0.01, 10), st.floats(0, 10), st.floats(0, 100))
def test_no_wait_for_a_core_changes_one_threads_figure(cpu, asleep, waited):
    assert own_time(spent(cpu + asleep + waited, cpu, waited), 1).value == pytest.approx(cpu + asleep)


def on_two_threads(before, after):
    measure = Measure(phase="inference", threads=2, optional=True)
    sides = [{("inference", 1): Figure(value=20), ("inference", 2): each} for each in (before, after)]
    for _ in range(3):
        measure = measure.with_round(*paired(sides, ("inference", 2)))
    return measure.assessed(1.1).change


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ((26, 1.95, True), (20, 1, False), "worse"),  # spinning hid what the second thread gains
        ((20, 1, False), (26, 1.95, True), "no worse"),
        ((26, 1.95, True), (8, 1, False), "no worse"),  # it needs no second thread any more
        ((21, 1.4, True), (27, 1.95, True), "not compared"),  # it only spins more
        ((21, 1.9, True), (60, 1.9, True), "worse"),
        ((11, 1.9, False), (14, 1.9, False), "worse"),  # on idle cores
    ],
)
def test_busy_cores_show_a_loss_of_parallelism_and_nothing_finer(before, after, change):
    pair = (Figure(value=value, width=width, is_rough=rough) for value, width, rough in (before, after))
    assert on_two_threads(*pair) == change


def test_a_figure_that_is_worse_settles_only_its_own_step():
    def measure(phase, *candidate, threads=1):
        return Measure(phase=phase, threads=threads, baseline=(1, 1, 1), candidate=candidate)

    unclear = [measure(each, 0.5, 1, 4, threads=2) for each in ("inference", "first-inference", "load")]
    assert undecided_measures([measure("inference", 3, 3, 3), *unclear], Thresholds().of) == unclear[2:]
    assert undecided_measures([measure("first-load", 3, 3, 3), *unclear], Thresholds().of) == unclear


def readings(kib):
    return [(calls, 90_000 + kib(calls)) for calls in range(0, 640, 32)]


@pytest.mark.parametrize(
    ("kib", "mib"),
    [
        (lambda calls: 768 * calls, 750),
        (lambda calls: 768 * min(calls, 400), 0),  # a cache that has filled
        (lambda calls: 9000 * (calls > 500), 0),  # a pool that grew once
        (lambda calls: calls // 8, 0),
    ],
)
def test_a_leak_is_growth_that_goes_on(kib, mib):
    assert leak(readings(kib)) == mib


def test_a_pool_that_grows_now_and_then_is_no_leak():
    # KiB after each call of a speech model on onnxruntime, whose output has a random length.
    steps = [0, 1132, 2776, 4, 0, 120, 4, 3316, -4, 4, 0, -4, 0, 100, -4, 0, 4, -4, 112]
    sizes = list(enumerate(itertools.accumulate(steps)))
    assert {leak(sizes[:end]) for end in range(len(sizes))} == {0}
    assert leak([(calls, kib + 4096 * calls) for calls, kib in sizes]) == pytest.approx(4000, abs=5)


def test_a_pool_that_creeps_for_dozens_of_calls_is_no_leak():
    # The same model on another release. A bare loop holds no more after these.
    steps = [0, 176, 1440, 6524, 2752, 204, 260, 240, 412, 200, 1460, 192, 200, 168, 200, 248]
    assert leak(list(enumerate(itertools.accumulate(steps)))) == 0
    assert leak(list(enumerate(itertools.accumulate(steps + [200] * 90)))) == pytest.approx(195, abs=1)


def test_a_leak_does_not_count_as_a_peak_and_one_that_both_builds_have_is_no_worse():
    event = {"phase": "memory", "kib": 900 << 10, "early_kib": 90 << 10, "sizes": readings(lambda n: 768 * n)}
    assert {key[0]: each.value for key, each in figures([event], 0).items()} == {"memory": 90, "leak": 750}
    changes = [assess([old] * 3, [new] * 3, 1.5, "leak").change for old, new in ((0, 0), (750, 751), (0, 3))]
    assert changes == ["no worse", "no worse", "worse"]
