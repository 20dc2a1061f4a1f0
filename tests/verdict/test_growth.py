import pytest
from hypothesis import given
from hypothesis import strategies as st

from reprogrid.verdict.growth import climb, floors

pytestmark = pytest.mark.unit


def leak(size_at):
    return climb(floors([(n / 100, size_at(n / 100)) for n in range(101)]))[0]


@pytest.mark.parametrize(
    "size_at",
    [
        lambda t: 40 + 100 * t,
        lambda t: 40 + 10 * int(10 * t),
        lambda t: 40 + 100 * t + 500 * (round(t * 100) % 3 == 1),
        lambda t: 900 if t < 0.2 else 40 + 130 * t,
        lambda t: 40 + 130 * t if t < 0.8 else 40,
    ],
    ids=["even", "in steps", "under temporaries", "after a higher peak", "freed at the end"],
)
def test_a_steady_climb_is_a_leak(size_at):
    assert 75 < leak(size_at) <= 130


@pytest.mark.parametrize(
    "size_at",
    [
        lambda t: 2000,
        lambda t: 40 + 900 * (t > 0.5),
        lambda t: 40 + 900 * min(t / 0.15, 1),
        lambda t: 40 + 50 * (round(t * 100) % 5),
    ],
    ids=["much memory", "one allocation", "a warm-up", "a sawtooth"],
)
def test_other_use_of_memory_is_none(size_at):
    assert leak(size_at) == 0


@given(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 1e6)), max_size=60))
def test_a_leak_never_exceeds_what_was_seen(samples):
    sizes = [size for _, size in samples]
    assert 0 <= climb(floors(samples))[0] <= max(sizes, default=0) - min(sizes, default=0)
