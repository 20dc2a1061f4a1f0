"""Arrays are compared in chunks: the size of a chunk changes no result, and bounds the memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from msgspec import to_builtins

from reprogrid.verdict import compare, images
from reprogrid.verdict.answers import difference
from reprogrid.verdict.compare import Rules
from reprogrid.verdict.distance import furthest
from reprogrid.verdict.drift import NoiseModel, ReferenceOutput, compare_outputs
from reprogrid.verdict.volatile import Surroundings
from reprogrid.verdict.written import file_answers

pytestmark = pytest.mark.unit
VALUES = st.sampled_from([0, 1, -1, 1 + 2**-11, 2, 7.5, 2**-30, -300, np.nan, np.inf])
RULES = [Rules(), Rules(outputs={"y": {"cosine": 0.9, "top_k": 2}})]


def results(got, want, rules, **more):
    (found,) = compare_outputs([{"y": got}], [{"y": want}], NoiseModel(rules, **more))
    return to_builtins(found)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data(), array_shapes(min_dims=0, max_side=7), st.sampled_from(RULES), st.sampled_from("CF"))
def test_the_size_of_a_chunk_changes_no_result(data, shape, rules, order):
    got, want = (np.array(data.draw(arrays(np.float32, shape, elements=VALUES)), order=order) for _ in "ab")
    whole = results(got, want, rules), furthest(got, want, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare, "CHUNK", 5)
        assert results(got, want, rules) == pytest.approx(whole[0])
        assert furthest(got, want, 3) == whole[1]


@pytest.mark.parametrize("size", [1, 3, 12])
def test_the_bands_of_a_picture_change_no_result(monkeypatch, size):
    before = np.zeros((70, 20, 3), np.uint8)
    before[::16] = 255
    after = np.roll(before, size, axis=0)
    whole = images.image_difference(before, after)
    monkeypatch.setattr(images, "CHUNK", 1)
    assert images.image_difference(before, after) == whole
    assert bool(whole) == (size > 2)


@pytest.fixture
def peak(monkeypatch):
    monkeypatch.setattr(compare, "CHUNK", 1 << 13)
    monkeypatch.setattr(compare, "_SAMPLE", 1 << 12)
    monkeypatch.setattr("reprogrid.verdict.distance._SAMPLE", 1 << 12)

    def measured(function):
        tracemalloc.start()
        try:
            return function(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measured


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("shape", [(-1,), (-1, 8)])
def test_outputs_that_differ_take_less_memory_than_one_of_them(peak, rules, shape):
    want = np.random.default_rng(0).standard_normal(1 << 19, np.float32).reshape(shape)
    got, other = -want, ReferenceOutput("other", [{"y": want * 1.01}], by_chance=True)
    found, most = peak(lambda: results(got, want, rules, reference=lambda: other, variations=[other]))
    assert found["result"] == "drifted"
    assert most < want.nbytes


def test_a_file_of_many_strings_takes_less_memory_than_its_size(peak, tmp_path):
    words = np.full(1 << 19, "word")
    np.save(tmp_path / "a.npy", words)
    words[-1] = "ward"
    np.save(tmp_path / "b.npy", words)
    found, most = peak(
        lambda: [file_answers("x.npy", tmp_path / f"{each}.npy", Surroundings())[""] for each in "aab"]
    )
    assert (bool(difference(found[0], found[1])), bool(difference(found[0], found[2]))) == (False, True)
    assert most < words.nbytes


def test_a_reference_settles_nothing_about_an_inference_that_it_lacks():
    one = np.ones(3, np.float32)
    by = NoiseModel(Rules(), reference=lambda: ReferenceOutput("expected", [{"y": one}, {}]))
    (found,) = compare_outputs([{"y": one}, {"y": 2 * one}], [{"y": one}, {"y": one}], by)
    assert found.result == "drifted"
