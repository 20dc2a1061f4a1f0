import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.verdict.compare import Rules, agree, compare

pytestmark = pytest.mark.unit
NAN, INF = float("nan"), float("inf")


def declare(name="y", dtype="float32", shape=None, kind="tensor"):
    return {"name": name, "dtype": dtype, "shape": shape, "kind": kind}


def kinds(got, want, *declared, inputs=None, **rules):
    return [each.kind for each in compare(got, want, Rules(declared=declared, **rules), inputs)]


def single(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("got", "want", "expected"),
    [
        ([1.0005, NAN, INF], [1.0, NAN, INF], []),
        ([1.01], [1.0], ["values"]),
        ([2e-7], [1e-7], ["values"]),
        ([NAN], [1.0], ["NaN"]),
        ([1.0], [NAN], ["values"]),
        ([-INF], [INF], ["values"]),
        ([[1.0]], [1.0], ["shape"]),
        ([2**60 + 1], [2**60], ["values"]),
        ([100000.4], [100000], ["values", "type"]),
        ([3.0], [3], ["type"]),
        ([True], [False], ["values"]),
        (["a"], ["b"], ["values"]),
        (["a"], ["a"], []),
        ([b"a"], ["a"], []),
    ],
)
def test_comparison(got, want, expected):
    assert kinds({"y": np.array(got)}, {"y": np.array(want)}) == expected


def test_the_declared_type_sets_the_tolerance_and_the_returned_one_does_not():
    want = {"y": np.array([1.0, 2.0])}
    half = {"y": np.array([1.01, 2.0], np.float16)}
    assert kinds(half, want, declare(dtype="float16")) == []
    assert kinds(half, want, declare()) == ["values", "type"]
    assert kinds({"y": single(1, 2)}, want, declare()) == []


@pytest.mark.parametrize(("dtype", "step"), [("float8_e4m3fn", 0.125), ("float8_e5m2", 0.25)])
def test_a_float8_output_may_be_one_step_off(dtype, step):
    want, declared = {"y": single(1, 2)}, declare() | {"rounded_to": dtype}
    assert kinds({"y": single(1 + step, 2)}, want, declared) == []
    assert kinds({"y": single(1 + 2 * step, 2)}, want, declared) == ["values"]


def test_integers_of_unlike_types_are_exact():
    got, want = {"y": np.array([2**63 - 1], np.int64)}, {"y": np.array([2**63 - 2], np.uint64)}
    assert kinds(got, want, declare(dtype="int64")) == ["values"]


def test_an_explicit_tolerance_is_both_relative_and_absolute():
    want = {"y": single(1e-6, 100)}
    assert kinds({"y": single(0.05, 109)}, want, tolerance=0.1) == []
    assert kinds({"y": single(0.2, 100)}, want, tolerance=0.1) == ["values"]
    assert kinds({"y": single(1e-6, 111)}, want, tolerance=0.1) == ["values"]


def test_a_mask_does_not_become_the_scale():
    want = single(*[-1e9] * 50, 0.5, 0.25, 0.75)
    assert kinds({"y": np.where(want == 0.5, 0.6, want)}, {"y": want}) == ["values"]


def test_zeros_take_their_scale_from_the_inputs():
    got, want = {"y": single(1e-7)}, {"y": single(0)}
    assert kinds(got, want, inputs={"x": single(1)}) == []
    assert kinds(got, want, inputs={"x": single(1e-7)}) == ["values"]


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"z": single(5, 6)}, []),
        ({}, ["outputs"]),
        ({"z": single(5, 6), "w": single(1)}, ["outputs"]),
        ({"z": single(5, NAN)}, ["NaN"]),
        ({"z": single(5)}, ["shape"]),
        ({"z": np.ones(2, np.float16)}, ["type"]),
    ],
)
def test_an_output_that_expected_leaves_out_must_be_as_declared(others, expected):
    want = {"y": single(1)}
    assert kinds(want | others, want, declare(), declare("z", shape=[2])) == expected


def test_a_sequence_has_its_length():
    want, declared = {"y[0]": single(1), "y[1]": single(2)}, declare(kind="sequence")
    assert kinds(want, want, declared) == []
    assert kinds({"y[0]": single(1)}, want, declared) == ["outputs"]
    assert kinds(want | {"y[2]": single(3)}, want, declared) == ["outputs"]


def test_every_wrong_output_is_found_with_its_size():
    found = compare({"a": single(1, 4), "b": single(7, 7)}, {"a": single(1, 1), "b": single(1, 2)}, Rules())
    assert [(each.output, each.size, each.share) for each in found] == [("a", 3, 0.5), ("b", 6, 1)]


def test_references_may_compute_in_their_own_types():
    assert agree({"y": np.ones(2)}, {"y": single(1, 1)}, Rules(declared=[declare()]))
    assert not agree({"y": np.zeros(2)}, {"y": single(1, 1)}, Rules(declared=[declare()]))


def _with(array, value):
    changed = array.copy()
    changed.flat[np.abs(array).argmin()] = value
    return changed


DAMAGE = {
    "scale": lambda y: {"y": y * y.dtype.type(1.1)},
    "zero": lambda y: {"y": y * 0},
    "sign": lambda y: {"y": -y},
    "type": lambda y: {"y": y.astype(np.float16 if y.dtype != np.float16 else np.float32)},
    "shape": lambda y: {"y": y[None]},
    "length": lambda y: {"y": y[:-1]},
    "order": lambda y: {"y": np.roll(y, 1)},
    "one element": lambda y: {"y": _with(y, np.abs(y).max())},
    "NaN": lambda y: {"y": _with(y, NAN)},
    "infinity": lambda y: {"y": _with(y, INF)},
    "missing output": lambda y: {},
    "extra output": lambda y: {"y": y, "more": y},
}
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@st.composite
def right_outputs(draw):
    """An output as the SDK would return it, the expected one, and the rules."""
    dtype = draw(st.sampled_from(["float16", "float32", "float64"]))
    exponent = draw(st.integers(-4, 4) if dtype == "float16" else st.integers(-8, 8))  # float16 holds no more
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    exact = random.uniform(-1, 1, (draw(st.integers(2, 6)), draw(st.integers(2, 40)))) * 10.0**exponent
    exact.flat[:2] = 10.0**exponent, 0.1 * 10.0**exponent
    want = exact if draw(st.booleans()) else exact.astype(dtype)
    precision = "double" if dtype == "float64" else "single"
    return exact.astype(dtype), {"y": want}, Rules(declared=[declare(dtype=dtype)], precision=precision)


@pytest.mark.parametrize("damage", DAMAGE)
@SEEDED
@given(right_outputs())
def test_no_damage_passes_at_any_magnitude(damage, case):
    got, want, rules = case
    with np.errstate(over="ignore"):
        assert compare(DAMAGE[damage](got), want, rules)


@settings(SEEDED, max_examples=400)
@given(right_outputs(), st.integers(0, 2**32))
def test_rounding_always_passes(case, seed):
    """A few last places of each value, and one of the largest, which a sum hands on to the others."""
    got, want, rules = case
    own, inherited = np.random.default_rng(seed).uniform(-1, 1, (2, *got.shape)) * float(
        np.finfo(got.dtype).eps
    )
    noisy = got * (1 + 4 * own) + inherited * float(np.abs(got).max())
    assert compare({"y": noisy.astype(got.dtype)}, want, rules) == []
