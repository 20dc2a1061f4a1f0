"""Arrays and small models as Python source, which gives them again without the onnx package."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from onnx import helper, numpy_helper

from reprogrid.formats.caffe import prototxt
from reprogrid.formats.caffe.format import Caffe
from reprogrid.formats.literals import GENERATOR, NoLiteral, array_code
from reprogrid.formats.onnx import walk
from reprogrid.formats.onnx.format import Onnx

pytestmark = pytest.mark.unit

TYPES = ["bool", "int8", "int64", "uint64", "float16", "float32", "float64", "complex64", "U3"]
SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
HEAD = '<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>'
MODELS = [
    "g (float[2] x) => (float[2] y) {y = Relu(x)}",
    "g (float[N,?,3] x) => (float[] y) {y = LeakyRelu<alpha=-0.25>(x)}",
    "g (float[2] x) => (float16[2] y) <int64[1] a = {-1}> {s = Squeeze(x, a) y = Cast<to=10>(s)}",
    'g (float x) => (float y) {y = com.microsoft.Op<a=-3, b=[1.5, 2.0], c=["é", "\'"], d=[300, -1]>(x, , x)}',
    "g (string[1] x) => (int32[2] y) {y = Constant<value=int32[2] {7, 8}>()}",
    """g (bool c, float[1] x) => (float[1] y) {y = If<
        then_branch=g () => (float[1] a) <float[1] w = {2.0}> {a = Mul(x, w)},
        else_branch=g () => (float[1] b) {b = Neg(x)}>(c)}""",
]


def value_of(code, name):
    scope = {"np": np}
    exec(f"{GENERATOR}\n{code}", scope)
    return scope[name]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(TYPES).flatmap(lambda dtype: hnp.arrays(dtype, SHAPES)))
def test_an_array_comes_back_as_it_was(array):
    again = value_of(f"a = {array_code(array)}", "a")
    assert (again.shape, again.dtype.kind) == (array.shape, array.dtype.kind)
    assert array.dtype.kind == "U" or again.dtype == array.dtype
    np.testing.assert_array_equal(again, array)


@pytest.mark.parametrize("dtype", ["float16", "int32", "bool"])
def test_a_large_array_has_a_stand_in_of_its_type_and_range(dtype):
    array = np.random.default_rng(0).integers(0, 5, (40, 40)).astype(dtype)
    with pytest.raises(NoLiteral):
        array_code(array)
    again = value_of(f"a = {array_code(array, stand_in=True)}", "a")
    assert (again.shape, again.dtype) == (array.shape, array.dtype) and again.max() <= array.max()
    assert len(array_code(np.full((40, 40), array[0, 0]))) < 40


def canonical(model):
    for tensor in walk.tensors(model):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    for node in walk.nodes(model):
        node.domain, node.overload = node.domain, ""
    return model


@pytest.mark.parametrize("text", MODELS)
def test_the_code_gives_the_model_again(tmp_path, text):
    onnx.save(model := onnx.parser.parse_model(HEAD + text), tmp_path / "m.onnx")
    code = Onnx().as_code(tmp_path / "m.onnx", stand_in=False, quoted="")
    assert "import" not in code
    again = onnx.load_from_string(value_of(code, "model"))
    assert onnx.printer.to_text(canonical(again)) == onnx.printer.to_text(canonical(model))


def test_names_stay_text_and_a_node_keeps_the_name_that_an_error_quotes(tmp_path):
    name = "x\"'\n); raise SystemExit #"
    nodes = [helper.make_node("Neg", [name], ["t"], "first"), helper.make_node("Abs", ["t"], ["y"], "second")]
    ends = [[helper.make_tensor_value_info(each, 1, [1])] for each in (name, "y")]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends)), tmp_path / "m.onnx")
    code = Onnx().as_code(tmp_path / "m.onnx", stand_in=False, quoted="in node 'second'")
    again = onnx.load_from_string(value_of(code, "model")).graph
    assert again.input[0].name == name and [each.name for each in again.node] == ["", "second"]


def test_a_prototxt_is_its_own_text(tmp_path):
    text = (
        """layer { type: "Input" }\n# ''' \\ é\nlayer { p { f { type: "xavier" } } type: 'Convolution' }\n"""
    )
    (tmp_path / "m.prototxt").write_text(text, encoding="utf-8")
    code = Caffe().as_code(tmp_path / "m.prototxt", stand_in=False, quoted="")
    assert value_of(code, "model").decode() == "\n" + text
    assert prototxt.layer_types(prototxt.parse(text)) == ["Convolution"]
