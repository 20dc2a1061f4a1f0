"""Weights that are never read must still arrive in each candidate, bit for bit."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from reprogrid.formats.onnx import left_on_disk, wire
from reprogrid.formats.onnx.external_data import locations

pytestmark = pytest.mark.unit


def model(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 127, wire.LARGE - 1, wire.LARGE, 3 * wire.LARGE + 5], 6)
    weights = [
        numpy_helper.from_array(rng.integers(0, 256, n, np.uint8), f"w{i}") for i, n in enumerate(sizes)
    ]
    weights.append(helper.make_tensor("listed", TensorProto.FLOAT, [20_000], rng.random(20_000)))
    inner = numpy_helper.from_array(rng.random(wire.LARGE), "inner")
    graph = helper.make_graph([helper.make_node("Constant", [], ["y"], value=inner)], "g", [], [], weights)
    return helper.make_model(graph)


def arrays(proto):
    tensors = [*proto.graph.initializer, proto.graph.node[0].attribute[0].t]
    return [(each.name, numpy_helper.to_array(each).tobytes()) for each in tensors]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("external", [False, True])
def test_a_model_comes_back_whole(tmp_path, external, apart):
    for seed in range(8):
        source, target = tmp_path / f"é {seed}.onnx", tmp_path / f"{seed}.onnx"
        onnx.save(
            model(seed), source, save_as_external_data=external, location=f"w{seed}", convert_attribute=True
        )
        outline = left_on_disk.load(source)
        assert all(len(each.raw_data) < wire.LARGE for each in outline.graph.initializer)
        left_on_disk.save(outline, target, apart=apart)
        assert arrays(onnx.load(target)) == arrays(model(seed))
        assert locations(target) <= ({f"{seed}.onnx.data"} if apart else set())


def test_two_graph_fields_are_one_graph(tmp_path):
    data = model(0).SerializeToString() + model(1).SerializeToString()
    (tmp_path / "m").write_bytes(data)
    left_on_disk.save(left_on_disk.load(tmp_path / "m"), tmp_path / "copy", apart=False)
    assert onnx.load(tmp_path / "copy") == onnx.ModelProto.FromString(data)


def test_bytes_that_are_no_model_are_left_for_its_reader_to_refuse(tmp_path):
    whole, rng = model(0).SerializeToString(), random.Random(0)
    for data in [whole[:-100], whole[: len(whole) // 2], *(rng.randbytes(wire.LARGE + 1) for _ in range(20))]:
        (tmp_path / "m").write_bytes(data)
        assert wire.split(tmp_path / "m") == (data, {})


@pytest.mark.parametrize(("name", "complaint"), [("../w", "outside"), ("short", "does not hold")])
def test_external_data_must_be_whole_and_beside_the_model(tmp_path, name, complaint):
    tensor = TensorProto(name="w", data_type=TensorProto.UINT8, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=name)
    (folder := tmp_path / "in").mkdir()
    (tmp_path / "w").write_bytes(b"1234")
    (folder / "short").write_bytes(b"123")
    (folder / "m").write_bytes(
        helper.make_model(helper.make_graph([], "g", [], [], [tensor])).SerializeToString()
    )
    with pytest.raises(ValueError, match=complaint):
        left_on_disk.load(folder / "m")
