"""What a workload knows of its model: the outputs, the precision, and arrays that numpy cannot hold."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from reprogrid.execution.prepare import prepare
from reprogrid.formats.onnx.element_types import dtype_name
from reprogrid.formats.workload import Output
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Subject
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit

T, node, value = TensorProto, helper.make_node, helper.make_tensor_value_info


@pytest.fixture
def prepared(tmp_path, own_cache):
    def workload(nodes=(), *, x=T.FLOAT, outputs=None, functions=(), **arrays):
        graph = helper.make_graph(nodes, "g", [value("x", x, [2])], outputs or [value("y", x, [2])])
        onnx.save(helper.make_model(graph, functions=functions), tmp_path / "model.onnx")
        for key, content in arrays.items():
            np.savez(tmp_path / f"{key}.npz", **content)
        subject = Subject(model="model.onnx", **{key: f"{key}.npz" for key in arrays})
        return prepare(subject, tmp_path, "digest", {}, Lab())

    return workload


def test_outputs_are_declared_as_the_model_has_them(prepared):
    floats = helper.make_tensor_type_proto(T.FLOAT, [2])
    scores = helper.make_map_type_proto(T.STRING, floats)
    workload = prepared(
        outputs=[
            value("open", T.INT64, ["batch", 3, None, -1, 0]),
            value("scalar", T.STRING, []),
            value("any rank", T.FLOAT8E4M3FN, None),
            onnx.ValueInfoProto(name="untyped"),
            helper.make_value_info("sequence", helper.make_sequence_type_proto(floats)),
            helper.make_value_info("maps", helper.make_sequence_type_proto(scores)),
            helper.make_value_info("map", scores),
            helper.make_value_info("optional", helper.make_optional_type_proto(floats)),
        ]
    )
    assert workload.declared == (
        Output("open", "int64", (None, 3, None, None, 0)),
        Output("scalar", "str", ()),
        Output("any rank", "float32", rounded_to="float8_e4m3fn"),
        Output("untyped"),
        Output("sequence", "float32", kind="sequence"),
        Output("maps", kind="sequence"),
        Output("map", kind="map"),
        Output("optional", "float32", kind="optional"),
    )


def test_every_element_type_has_numpys_name():
    for element in set(helper.get_all_tensor_dtypes()) - {T.STRING}:
        assert dtype_name(element) == helper.tensor_dtype_to_np_dtype(element).name
    assert dtype_name(T.UNDEFINED) is dtype_name(999) is None


def _cast(to):
    return node("Cast", ["x"], ["t"], to=to)


def _in_a_branch(inner):
    return node("If", ["c"], ["t"], then_branch=helper.make_graph([inner], "branch", [], []))


def _function(inner):
    return helper.make_function("local", "F", ["x"], ["t"], [inner], [])


def _cast_as_called():
    cast = node("Cast", ["x"], ["t"])
    cast.attribute.append(AttributeProto(name="to", ref_attr_name="narrow", type=AttributeProto.INT))
    return cast


HALF = numpy_helper.from_array(np.ones(1, np.float16))


@pytest.mark.parametrize(
    ("model", "precision"),
    [
        ({}, "single"),
        ({"x": T.INT64}, "single"),
        ({"x": T.FLOAT16}, "half"),
        ({"outputs": [value("y", T.BFLOAT16, [2])]}, "half"),
        ({"nodes": [_cast(T.FLOAT16)]}, "half"),
        ({"nodes": [node("Constant", [], ["t"], value=HALF)]}, "half"),
        ({"nodes": [_in_a_branch(_in_a_branch(_cast(T.BFLOAT16)))]}, "half"),
        ({"functions": [_function(_in_a_branch(_cast(T.FLOAT16)))]}, "half"),
        (
            {"nodes": [node("F", [], [], narrow=T.FLOAT16)], "functions": [_function(_cast_as_called())]},
            "half",
        ),
        ({"nodes": [node("Concat", ["x"], ["t"], axis=T.FLOAT16)]}, "single"),
        ({"x": T.DOUBLE, "nodes": [_cast(T.INT32)]}, "double"),
        ({"x": T.DOUBLE, "nodes": [_in_a_branch(_cast(T.FLOAT))]}, "single"),
        ({"x": T.DOUBLE, "nodes": [node("Constant", [], ["t"], value_float=1.0)]}, "single"),
        ({"x": T.DOUBLE, "nodes": [node("ConstantOfShape", ["s"], ["t"])]}, "single"),
    ],
)
def test_precision(prepared, model, precision):
    assert prepared(**model).precision == precision


FOREIGN = [T.BFLOAT16, T.FLOAT8E4M3FN, T.FLOAT8E5M2, T.INT4]


@pytest.mark.parametrize("element", FOREIGN)
@pytest.mark.parametrize(("key", "name"), [("inputs", "x"), ("expected", "y")])
def test_a_file_with_a_type_that_numpy_lacks_is_refused(prepared, element, key, name):
    arrays = {"inputs": {"x": np.ones(2, np.float32)}}
    arrays[key] = {name: np.ones(2, helper.tensor_dtype_to_np_dtype(element))}
    with pytest.raises(BadInput, match=rf"{key}\.npz: .* plain numpy lacks.*astype"):
        prepared(**arrays)


@pytest.mark.parametrize("element", FOREIGN[:3])
def test_a_narrow_float_is_carried_by_float32_in_a_copy_of_the_model(prepared, element):
    workload = prepared([node("Identity", ["x"], ["y"])], x=element)
    assert workload.declared == (Output("y", "float32", (2,), rounded_to=dtype_name(element)),)
    assert [each.op_type for each in onnx.load(workload.files["model"]).graph.node] == [
        "Cast",
        "Identity",
        "Cast",
    ]
