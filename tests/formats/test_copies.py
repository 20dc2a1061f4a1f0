"""What is said of a model's arithmetic, and the copies that are nudged, derandomised or widened."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from reprogrid.formats.onnx.format import Onnx

pytestmark = pytest.mark.unit

BRANCH = (
    "If (c) <then_branch = a () => (float t) {{ t = {0} }}, else_branch = b () => (float e) {{ e = {0} }}>"
)
LOOP = """Loop (n, c) <body = b (int64 i, bool go) => (bool more, float r) {{
    r = RandomUniform <shape = [1]> ()  more = {} }}>"""
X = np.full((3, 500), 0.25, np.float32)


@pytest.fixture
def saved(tmp_path):
    def save(body, weights=None, *, opset=17, external=False, functions="", edges=("float", "float")):
        model = onnx.parser.parse_model(
            f"""<ir_version: 9, opset_import: ["" : {opset}, "other": 1]>
            g ({edges[0]}[3,n] x) => ({edges[1]}[?,?] y) <bool c = {{1}}, bool off = {{0}}, int64 n = {{2}}>
            {{ {body} }} {functions}"""
        )
        model.graph.initializer.extend(
            numpy_helper.from_array(a, name) for name, a in (weights or {}).items()
        )
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, location="w", size_threshold=8)
        return tmp_path / "m.onnx"

    return save


@pytest.fixture
def target(tmp_path):
    return tmp_path / "elsewhere/copy.onnx"


def checked(path):
    return Onnx().check(path, [{"x": X}], [], {"model": "m"})


def function(body):
    return f'<domain: "other", opset_import: ["" : 17]> F (a) => (b) {{ {body} }}'


def weights_of(path):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}


def run(path, x=X):
    return ReferenceEvaluator(onnx.load(path)).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("body", "options", "quantised", "random"),
    [
        ("y = Relu (x)", {}, False, False),
        ("y = other.MatMulNBits (x)", {}, True, False),
        ("y = " + BRANCH.format("DequantizeLinear (x, x)"), {}, True, False),
        ("y = other.F (x)", {"functions": function("b = MatMulInteger (a, a)")}, True, False),
        ("y = Cast <to = 1> (w)", {"weights": {"w": np.arange(16, dtype=np.int8)}}, True, False),
        ("y = Cast <to = 1> (w)", {"weights": {"w": np.tri(4, dtype=np.uint8)}}, False, False),
        ("y = " + BRANCH.format("RandomNormalLike (x)"), {}, False, True),
        ("y = Dropout (x, , c)", {}, False, True),
        ("y = Dropout (x, , off)", {}, False, False),
    ],
)
def test_quantised_and_random(saved, body, options, quantised, random):
    found = checked(saved(body, **options))
    assert (found.quantised, found.random, found.synthetic) == (quantised, random, False)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    ("element", "most"), [(T.FLOAT, 2**-19), (T.DOUBLE, 2**-44), (T.FLOAT16, 2**-10), (T.BFLOAT16, 2**-7)]
)
def test_a_nudge_moves_weights_by_a_rounding_error_and_leaves_the_rest(
    saved, target, external, element, most
):
    values = np.r_[0, np.inf, -np.inf, np.linspace(0.1, 3, 97)].astype(
        helper.tensor_dtype_to_np_dtype(element)
    )
    kept = {"few": values[:15], "equal": values[[5] * 20], "whole": np.rint(values), "ints": np.arange(20)}
    source = saved("y = Relu (x)", {"w": values, "tied": values} | kept, external=external)
    assert Onnx().nudged(source, target, 1)
    moved = weights_of(target)
    assert all(moved[name].tobytes() == array.tobytes() for name, array in kept.items())
    assert moved["w"][:3].tobytes() == values[:3].tobytes()
    assert moved["w"].tobytes() == moved["tied"].tobytes()
    change = np.abs(moved["w"][3:].astype(float) / values[3:].astype(float) - 1)
    assert most / 8 < change.max() <= most
    assert (change > 0).mean() > 0.5
    for seed in (1, 2):
        Onnx().nudged(source, target, seed)
        assert (weights_of(target)["w"].tobytes() == moved["w"].tobytes()) == (seed == 1)
    assert weights_of(source)["w"].tobytes() == values.tobytes()


@pytest.mark.parametrize("form", ["value = float[16] {{{}}}", "value_floats = [{}]"])
def test_a_nudge_reaches_constants_in_subgraphs(saved, target, form):
    source = saved(
        "y = " + BRANCH.format(f"Constant <{form.format(str([n + 0.5 for n in range(16)])[1:-1])}> ()")
    )
    assert Onnx().nudged(source, target, 0)
    assert 0 < np.abs(run(target) / run(source) - 1).max() < 2e-6


def test_a_model_without_weights_cannot_be_nudged(saved, target):
    assert not Onnx().nudged(saved("y = Relu (x)"), target, 0)


@pytest.mark.parametrize(
    ("body", "options", "mean", "deviation"),
    [
        ("y = RandomNormalLike <mean = 5.0, scale = 2.0> (x)", {}, 5, 2),
        ("y = RandomNormal <shape = [3, 500]> ()", {"opset": 9}, 0, 1),
        ("y = RandomUniform <shape = [3, 500], low = 1.0, high = 3.0> ()", {"opset": 11}, 2, 0.577),
        ("y = Bernoulli (x)", {}, 0.25, 0.433),
        ("y = " + BRANCH.format("RandomUniformLike (x)"), {}, 0.5, 0.289),
        ("y = other.F (x)", {"functions": function("b = RandomNormalLike (a)")}, 0, 1),
        ("a = RandomNormalLike (x)  b = RandomNormalLike (x)  y = Sub (a, b)", {}, 0, 1.414),
        ("a = RandomNormalLike (x)  y = Add (a, w)", {"weights": {"w": X}, "external": True}, 0.25, 1),
    ],
)
def test_a_derandomised_model_repeats_itself_and_keeps_its_distribution(
    saved, target, body, options, mean, deviation
):
    assert Onnx().derandomised(saved(body, **options), target)
    assert not checked(target).random
    y = run(target)
    assert (y.shape, y.dtype, y.tobytes()) == (X.shape, X.dtype, run(target).tobytes())
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.1 * deviation)


@pytest.mark.parametrize(
    ("body", "opset", "can"),
    [
        ("y = Multinomial (x)", 17, False),
        ("y = Dropout (x, , c)", 17, False),
        ("y = RandomNormalLike (x)", 10, False),
        ("y = " + LOOP.format("Less (r, x)"), 17, False),
        ("y = " + LOOP.format("Identity (go)"), 17, True),
    ],
)
def test_randomness_that_no_table_can_replace_is_refused(saved, target, body, opset, can):
    assert Onnx().derandomised(saved(body, opset=opset), target) == can


@pytest.mark.parametrize(
    ("name", "rounded_to", "rounded"),
    [
        ("bfloat16", "bfloat16", 1.296875),
        ("float8e4m3fn", "float8_e4m3fn", 1.25),
        ("float8e5m2", "float8_e5m2", 1.25),
    ],
)
def test_a_widened_model_takes_and_gives_float32_and_still_rounds(saved, target, name, rounded_to, rounded):
    source = saved(
        "y = " + BRANCH.format("Identity (x)").replace("float ", f"{name} "), opset=19, edges=(name, name)
    )
    found = checked(source)
    assert found.needs_widening
    assert [(each.dtype, each.rounded_to) for each in found.declared] == [("float32", rounded_to)]
    assert Onnx().check(source, [], [], {"model": "m"}).inputs[0]["x"].dtype == np.float32
    Onnx().widened(source, target)
    y = run(target, np.full((3, 1), 1.3, np.float32))
    assert (y.dtype, y[0, 0]) == (np.float32, rounded)
