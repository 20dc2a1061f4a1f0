"""Inputs that are made up: they exercise the model, and it takes them."""

import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from reprogrid.formats.onnx.format import Onnx
from reprogrid.scenario.model import Subject
from reprogrid.workloads.sources import content_digest

pytestmark = pytest.mark.unit

ENCODER = """(int64[batch,seq] input_ids, int64[batch,seq] attention_mask, int64[batch,seq] token_type_ids,
              int64[batch,seq] position_ids, int64[batch] input_lengths, float[3] scales) => (float y) {
    flat = Cast <to = 6> (input_ids)
    a = Gather (words, flat)
    b = Gather (kinds, token_type_ids)
    c = Gather (places, position_ids)
    y = Sum (a, b, c)
}"""
TABLES = {"words": (1000, 4), "kinds": (2, 4), "places": (512, 4)}


@pytest.fixture
def made(tmp_path):
    def steps(text, run=True, **weights):
        """Weights are given by their shapes."""
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml": 2]> g {text}')
        for name, shape in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
        onnx.save(model, tmp_path / "m.onnx")
        checked = Onnx().check(tmp_path / "m.onnx", [], [], {"model": "m.onnx"})
        assert checked.synthetic
        for step in checked.inputs if run else ():
            ReferenceEvaluator(model).run(None, step)
        return checked.inputs

    return steps


def shapes(steps):
    return [array.shape for array in steps[0].values()]


def test_an_encoder_gets_tokens_from_its_whole_vocabulary_and_a_mask_that_agrees(made):
    steps = made(ENCODER, **TABLES)
    assert shapes(steps) == [(2, 64)] * 4 + [(2,), (3,)]
    assert len({step["input_ids"].tobytes() for step in steps}) == 3
    for step in steps:
        assert 0 <= step["input_ids"].min() < 100 < 900 < step["input_ids"].max() < 1000
        assert set(step["token_type_ids"].flat) == {0, 1}
        assert (step["position_ids"] == np.arange(64)).all()
        assert (step["attention_mask"] == (np.arange(64) < step["input_lengths"][:, None])).all()
        assert step["input_lengths"].max() == 64
        assert step["scales"].tolist() == pytest.approx([0.667, 1, 0.8])
    assert [bool(step["attention_mask"].all()) for step in steps] == [True, False, False]


def test_a_change_to_the_inputs_comes_with_a_new_version(made, tmp_path):
    """Raise the version, so that old records become stale, and then put the new sum here."""
    steps = made(ENCODER, **TABLES)
    further = Onnx().check(tmp_path / "m.onnx", [], [], {"model": "m.onnx"}).further().steps
    arrays = [array for step in (*steps, *further) for array in step.values()]
    assert (Onnx.inputs_version, zlib.crc32(b"".join(each.tobytes() for each in arrays))) == (4, 3569099523)


@pytest.mark.parametrize(
    ("subject", "builder", "changes"),
    [
        (Subject(model="m.onnx"), "", True),
        (Subject(model="m.onnx", inputs="x.npz"), "", False),
        (Subject(model="m.onnx", build="build.py"), "save('m.onnx')", True),
        (Subject(model="m.onnx", build="build.py"), "savez('inputs.npz')", False),
        (Subject(script="build.py"), "", False),
    ],
)
def test_a_new_version_makes_records_of_made_up_inputs_stale(
    tmp_path, monkeypatch, subject, builder, changes
):
    (tmp_path / "build.py").write_text(builder)
    before = content_digest(subject, tmp_path)
    monkeypatch.setattr(Onnx, "inputs_version", Onnx.inputs_version + 1)
    assert (content_digest(subject, tmp_path) != before) == changes


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[n,c,h,w] x", [(1, 3, 224, 224)]),
        ("uint8[?,?,?,3] x", [(1, 224, 224, 3)]),
        ("float[?,1,?,?,?] x", [(1, 1, 32, 32, 32)]),
        ("float[n,10] x", [(32, 10)]),
        ("float[batch,frames,80] x", [(2, 64, 80)]),
        ("float[n] x, float[batch,samples] audio", [(16,), (2, 16000)]),
        ('float[batch,t] x, float[batch,"2*t + 1"] z', [(2, 64), (2, 129)]),
    ],
)
def test_a_free_dimension_gets_the_size_of_what_it_stands_for(made, declared, expected):
    assert shapes(made(f"({declared}) => (int64 y) {{ y = Size (x) }}")) == expected


def test_a_decoders_mask_and_positions_cover_its_past(made):
    steps = made(
        """(int64[batch,seq] input_ids, int64[batch,"past + 1"] attention_mask, int64[batch,seq] position_ids,
            float[batch,2,past,8] past_key, bool[1] use_cache_branch) => (int64 y) { y = Size (input_ids) }"""
    )
    assert shapes(steps)[:4] == [(2, 64), (2, 80), (2, 64), (2, 2, 16, 8)]
    assert steps[0]["position_ids"][0].tolist() == list(range(16, 80))
    assert all(step["use_cache_branch"].all() for step in steps)


@pytest.mark.parametrize(
    ("text", "weights", "expected"),
    [
        (  # few positions
            """(float[batch,seq,4] x) => (float y) <int64 zero = {0}, int64 one = {1}> {
                s = Shape (x)  n = Gather (s, one)  r = Range (zero, n, one)
                p = Gather (w, r)  y = Add (x, p) }""",
            {"w": (20, 4)},
            [(2, 16, 4)],
        ),
        (
            "(float[n,3,h,w] x) => (float y) { f = Flatten (x)  y = Gemm (f, k) }",
            {"k": (3072, 2)},
            [(1, 3, 32, 32)],
        ),
        ("(float[n,8] x) => (float y) <int64[1] s = {8}> { y = Reshape (x, s) }", {}, [(1, 8)]),
        ("(float[p,q] x, float[u,v] z) => (float y) { t = Relu (x)  y = MatMul (t, z) }", {}, [(16, 16)] * 2),
        ('(float[n,i,j] x) => (float y) { y = Einsum <equation = "nii->ni"> (x) }', {}, [(16, 16, 16)]),
        ("(float[n,m] x) => (float y) { y = Add (x, k) }", {"k": (4, 4)}, [(4, 4)]),
        ("(float[n,m] x) => (float y) { y = MatMul (x, k) }", {"k": (7, 2)}, [(2, 7)]),
        (  # as Whisper's encoder
            "(float[batch,mel,frames] x) => (float y) { c = Conv <strides = [2]> (x, k)  y = Add (c, p) }",
            {"k": (1, 5, 2), "p": (1500,)},
            [(1, 5, 3000)],
        ),
    ],
)
def test_sizes_are_those_that_the_graph_allows(made, text, weights, expected):
    assert shapes(made(text, **weights)) == expected


def test_indices_are_followed_through_an_offset_and_into_a_branch(made):
    steps = made(
        """(int64[200] i, bool c) => (float y) <int64 five = {5}> {
            moved = Add (i, five)
            y = If (c) <then_branch = a () => (float t) { t = Gather <axis = 1> (w, moved) },
                        else_branch = b () => (float e) { e = Gather <axis = 1> (w, moved) }> }""",
        w=(50, 10),
    )
    assert set(steps[0]["i"].flat) == set(range(5))


def test_indices_that_the_model_multiplies_stay_in_range(made):
    text = "(int64[50] i) => (float y) <int64 k = {3}> { m = Mul (i, k)  y = Gather (w, m) }"
    assert made(text, w=(30, 2))[0]["i"].max() < 10


@pytest.mark.parametrize("use", ["ConstantOfShape (i)", "Div (k, i)", "Tile (w, i)"])
def test_an_integer_that_is_a_size_or_a_divisor_is_one(made, use):
    (step,) = made(f"(int64[5] i) => (float y) <int64 k = {{3}}> {{ y = {use} }}", w=(1,) * 5)
    assert step["i"].tolist() == [1] * 5


def test_other_values_suit_their_use(made):
    step = made(
        """(int64[40] counts, float[40] area, float[1] speed, int64 sr, string[9] word) => (float y) {
            y = Cast <to = 1> (counts)
            z = Log (area)
            k = ai.onnx.ml.LabelEncoder <keys_strings = ["cat", "dog"], values_int64s = [1, 2]> (word) }"""
    )[0]
    assert len(set(step["counts"].flat)) > 5
    assert step["area"].min() > 0
    assert (step["speed"], step["sr"], set(step["word"].flat)) == (1, 16000, {"cat", "dog"})


def test_an_invalid_model_still_gets_inputs(made):
    text = (
        "(float[batch,seq,3] x) => (float y) { y = Add (x, k)  z = Conv (x)  u = Div (x)  v = NoSuchOp (y) }"
    )
    assert shapes(made(text, run=False, k=(2,))) == [(2, 64, 3)]
