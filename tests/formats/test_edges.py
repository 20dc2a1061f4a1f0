"""Sequences, maps, optional values and narrow types: from their files, through a probe, to flat arrays."""

import types

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from reprogrid.execution.prepare import prepare
from reprogrid.formats.onnx.editor import OnnxEditor
from reprogrid.probes.sdks import onnx as probe
from reprogrid.runners.arrays import load_step
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Subject
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit

X = np.float32([1.5, -2])
SEQUENCE = "(seq(float[2]) x) => (int64 y) { y = SequenceLength (x) }"
MAP = """(map(string, float) x) => (float[1,2] y) {
    y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b]"]> (x) }"""
INT4 = "(int4[2] x) => (int4[2] y) { y = Identity (x) }"


@pytest.fixture
def prepared(tmp_path, own_cache):
    def workload(text, given=None):
        header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]> g '
        onnx.save(onnx.parser.parse_model(header + text), tmp_path / "model.onnx")
        inputs = None if given is None else "x.npz" if isinstance(given, dict) else "."
        if isinstance(given, dict):
            np.savez(tmp_path / "x.npz", **given)
        elif inputs:
            (tmp_path / "input_0.pb").write_bytes(given.SerializeToString())
        return prepare(Subject(model="model.onnx", inputs=inputs), tmp_path, "digest", {}, Lab())

    return workload


def answer(workload):
    context = types.SimpleNamespace(model=workload.files["model"], ran_on=str)
    return np.asarray(probe.load(context)(load_step(workload.inputs[0]))["y"]).tolist()


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        (SEQUENCE, {f"x[{n}]": X for n in range(12)}, 12),
        (SEQUENCE, {"x[]": np.zeros(0)}, 0),
        (SEQUENCE, numpy_helper.from_list([X, X]), 2),
        (SEQUENCE, None, 3),
        (
            "(seq(float[2]) x) => (float[2] y) <int64 n = {10}> { y = SequenceAt (x, n) }",
            {f"x[{n}]": X * n for n in reversed(range(12))},
            [15, -20],
        ),
        (MAP, {"x[b]]": np.float32(2), "x[a]": np.float32([3])}, [3, 2]),
        (MAP, helper.make_map("x", TensorProto.STRING, [b"a"], numpy_helper.from_list([X[0:1]])), [1.5, 0]),
        (
            "(optional(seq(float[2])) x) => (int64 y) { s = OptionalGetElement (x)  y = SequenceLength (s) }",
            numpy_helper.from_optional([X]),
            1,
        ),
        ("(optional(float[2]) x) => (bool y) { y = OptionalHasElement (x) }", onnx.OptionalProto(), False),
        (
            "(bfloat16[2] x) => (float[2] y) { y = Cast <to = 1> (x) }",
            numpy_helper.from_array((X.view(np.uint32) >> 16).astype(np.uint16)),
            [1.5, -2],
        ),
        (
            "(float8e5m2[2] x) => (float[2] y) { y = Cast <to = 1> (x) }",
            {"x": np.float32([np.inf, 1.3])},
            [np.inf, 1.25],
        ),
        (INT4, {"x": np.int8([-8, 7])}, [-8, 7]),
        (INT4, TensorProto(data_type=TensorProto.INT4, dims=[2], raw_data=b"\x78"), [-8, 7]),
    ],
)
def test_the_model_gets_what_the_file_holds(prepared, text, given, expected):
    assert answer(prepared(text, given)) == expected


def test_synthetic_values_suit_a_map(prepared):
    assert list(prepared(MAP).inputs[0]) == ["x[a]", "x[b]]"]


def test_synthetic_values_fill_a_packed_type(prepared):
    values = answer(prepared(INT4.replace("[2]", "[200]")))
    assert set(values) == set(range(-8, 8))


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        (SEQUENCE, {"x": X}, r"'x' is no element of the input 'x', which is a sequence.*'x\[0\]'"),
        (SEQUENCE, {"x[0]": X, "x[2]": X}, r"'x\[1\]' is missing"),
        (SEQUENCE, {"x[0]": X[:1]}, r"'x\[0\]' has shape \[1\]"),
        (MAP, {"x[a]": np.float64(1)}, "astype"),
        (INT4, {"x[0]": np.int8([1, 1])}, r"no input 'x\[0\]'"),
        (INT4, {"x": np.int8([8, 1])}, "values that int4 cannot hold"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(prepared, text, given, message):
    with pytest.raises(BadInput, match=message):
        prepared(text, given)


def test_a_model_that_takes_a_sequence_is_not_edited(prepared):
    assert OnnxEditor().parse(prepared(SEQUENCE)) is None
