"""A model hub's cache holds a model and its weights as links to files with other names."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from helpers import ORT_BAD
from reprogrid.execution.prepare import prepare
from reprogrid.formats.registry import format_of
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Subject
from reprogrid.support.errors import BadInput
from reprogrid.workloads.registry import kind_of

# ORT_BAD folds the Pad into the pool, and the border's zeros drop out of the mean.
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[1,3,8,8] x) => (float[1,3,8,8] y) <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}> {
        scaled = Mul (x, scale)
        padded = Pad (scaled, border)
        y = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (padded)
    }"""
SCALE = np.full((1, 3, 8, 8), 2, np.float32)


def save(folder, location="data/w"):
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(scale := onnx.numpy_helper.from_array(SCALE, "scale"))
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    (folder / location).write_bytes(scale.raw_data)
    onnx.external_data_helper.set_external_data(model.graph.initializer[-1], location)
    model.graph.initializer[-1].ClearField("raw_data")
    (folder / "net.onnx").write_bytes(model.SerializeToString())


def to_links(folder, names, blobs, link=Path.symlink_to):
    blobs.mkdir()
    for number, name in enumerate(names):
        link(folder / name, (folder / name).rename(blobs / f"blob{number}"))


def links_in(folder):
    return [path for path in folder.rglob("*") if path.is_symlink()]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("names", "link"),
    [
        (["net.onnx", "data/w"], Path.symlink_to),
        (["data/w"], Path.symlink_to),
        (["data"], Path.symlink_to),
        (["data/w"], Path.hardlink_to),
    ],
)
def test_linked_weights_are_read_and_bundled_as_plain_files(tmp_path, own_cache, names, link):
    save(folder := tmp_path / "snapshot")
    assert prepare(Subject(model="net.onnx"), folder, "digest", {}, Lab()).files["model"] == str(
        folder / "net.onnx"
    )
    to_links(folder, names, tmp_path / "blobs", link)
    workload = prepare(Subject(model="net.onnx"), folder, "digest", {}, Lab())
    assert format_of(workload).editor().parse(workload).weights["scale"].raw_data == SCALE.tobytes()
    (bundle := tmp_path / "bundle").mkdir()
    copy = onnx.load(bundle / kind_of(workload).copy(workload, bundle)["model"])
    assert copy.graph.initializer[-1].raw_data == SCALE.tobytes() and not links_in(bundle)


@pytest.mark.unit
def test_weights_outside_the_models_folder_cannot_be_reduced(tmp_path, own_cache):
    (folder := tmp_path / "model").mkdir()
    save(folder, "../w")
    workload = prepare(Subject(model="net.onnx"), folder, "digest", {}, Lab())
    with pytest.raises(BadInput, match=r"net\.onnx: its external data cannot be read.*weights beside it"):
        format_of(workload).editor().parse(workload)


@pytest.fixture
def linked(workspace, tmp_path):
    text = "model: net.onnx\nfailure: {kind: wrong-result}\n"
    text += f"matrix: [{{sdk: onnxruntime, releases: {ORT_BAD}}}]"
    save(folder := workspace.write("scenarios/case/scenario.yaml", text).parent)
    to_links(folder, ["net.onnx", "data/w"], tmp_path / "blobs")


@pytest.mark.slow
def test_a_linked_model_runs_and_reduces(workspace, linked):
    cell = workspace.run().cell
    assert cell["verdict"] == "reproduced" and cell["reference"].startswith("onnx ")
    assert workspace.cli("reduce", "case", "--release", ORT_BAD, "-o", "out", "--json").cell["nodes"] == 2
    assert not links_in(workspace.root / "out")


@pytest.mark.slow
def test_a_linked_model_runs_in_a_container(workspace, linked, debian_12):
    assert workspace.run("--runner", "docker").cell["verdict"] == "reproduced"
