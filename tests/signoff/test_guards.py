"""Which guards a sign-off's paths become."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from reprogrid.execution.prepare import prepare
from reprogrid.runners.arrays import load_step
from reprogrid.scenario.lab import load_lab
from reprogrid.scenario.project import Project
from reprogrid.support.cache import file_sha256
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import content_files
from reprogrid.workloads.paths import guards
from reprogrid.workloads.sources import content_digest
from reprogrid.workloads.staging import with_files

pytestmark = pytest.mark.unit

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "home/ann/project").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home/ann/project")
    monkeypatch.setenv("HOME", str(tmp_path / "home/ann"))
    monkeypatch.setenv("REPROGRID_CACHE", str(tmp_path / "cache"))


def write(name, text=""):
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def model(name, weight=1, data=None, inputs="float[4] x"):
    proto = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g ({inputs}) => (float[4] y) {{ y = Add(x, w) }}'
    )
    proto.graph.initializer.append(numpy_helper.from_array(np.full(4, weight, np.float32), "w"))
    path = write(name)
    onnx.save(proto, path, "protobuf", save_as_external_data=bool(data), location=data, size_threshold=0)
    return path


def found(*paths, sdk="onnxruntime"):
    project = Project()
    scenarios, problems = guards([Path(p).expanduser() for p in paths], project.sdk(sdk), project, "cpu")
    return {each.name: each for each in scenarios}, "\n".join(map(str, problems))


def only(*paths, **options):
    scenarios, problems = found(*paths, **options)
    assert not problems
    (scenario,) = scenarios.values()
    return scenario


def digest(path):
    scenario = only(path)
    return content_digest(scenario.rows[0], scenario.folder)


def workload(scenario):
    row, folder = scenario.rows[0], scenario.folder
    return prepare(row, folder, content_digest(row, folder), {}, load_lab(Path()))


def snapshot(revision, weight):
    root = Path("~/.cache/hub/models--acme--tiny-net").expanduser()
    made = model(f"../made-{revision}/model.onnx", weight, "model.onnx_data").parent
    model(made / "model_q8.onnx", 9)
    write(root / f"snapshots/{revision}/config.json", "{}")
    write(root / f"snapshots/{revision}/openvino/model.xml", "<net name='x'>")
    (root / "blobs").mkdir(exist_ok=True)
    (root / f"snapshots/{revision}/onnx").mkdir()
    for file in list(made.iterdir()):
        blob = file.rename(root / "blobs" / file_sha256(file))
        (root / f"snapshots/{revision}/onnx" / file.name).symlink_to(f"../../../blobs/{blob.name}")
    return root


def test_a_folder_gives_each_of_its_models_once_and_nothing_else():
    for number, name in enumerate(["a.onnx", "deep/B 2.ONNX", "results/trained.onnx"]):
        model(f"models/{name}", number)
    for name in (".git/x.onnx", "._a.onnx", "env/x.onnx", "env/pyvenv.cfg", "run.py", "notes.xml"):
        write(f"models/{name}")
    write("models/old/results/1/cells.jsonl")
    write("models/old/results/1/x.onnx")
    os.symlink(".", "models/loop")
    os.symlink("..", "models/up")
    os.symlink("a.onnx", "models/latest.onnx")
    model("outside.onnx", 7)
    scenarios, problems = found("models", "models/a.onnx", "models/../models/deep")
    assert not problems
    assert list(scenarios) == ["models/a.onnx", "models/deep/B 2.ONNX", "models/results/trained.onnx"]
    (row,) = scenarios["models/a.onnx"].rows
    assert (row.failure, row.timeout, row.need.kind, row.sdk) == (None, 300, "cpu", "onnxruntime")
    assert workload(scenarios["models/deep/B 2.ONNX"]).synthetic


def test_a_name_is_the_same_however_a_project_reaches_the_file():
    path = model("models/a.onnx")
    assert {only(each).name for each in (".", "models", path, path.absolute())} == {"models/a.onnx"}


def test_names_outside_the_project_are_short_unique_and_without_the_home_folder(monkeypatch, tmp_path):
    paths = [model("~/one/m.onnx", 1), model("~/two/m.onnx", 2), model("~/m.onnx", 3)]
    assert only(paths[0]).name == "m.onnx"
    assert only("~/one").name == "one/m.onnx"
    names = list(found(*paths)[0])
    assert names[:2] == ["one/m.onnx", "two/m.onnx"]
    assert list(found(*reversed(paths))[0]) == names[::-1]
    monkeypatch.chdir(tmp_path)
    assert list(found("home")[0]) == ["m.onnx", "one/m.onnx", "two/m.onnx"]


def test_a_hub_cache_is_taken_as_downloaded():
    root = snapshot("a" * 40, 1)
    for path in (root, root.parent, root / "snapshots" / ("a" * 40)):
        scenarios, problems = found(path)
        assert not problems
        assert list(scenarios) == ["acme/tiny-net/onnx/model.onnx", "acme/tiny-net/onnx/model_q8.onnx"]
    loaded = onnx.load(workload(scenarios["acme/tiny-net/onnx/model.onnx"]).files["model"])
    assert numpy_helper.to_array(loaded.graph.initializer[0]).tolist() == [1] * 4


def test_two_revisions_that_differ_only_in_their_weights_are_two_guards():
    snapshot("a" * 40, 1)
    assert list(found(snapshot("b" * 40, 2))[0]) == [
        "acme/tiny-net@aaaaaaa/onnx/model.onnx",
        "acme/tiny-net/onnx/model_q8.onnx",
        "acme/tiny-net@bbbbbbb/onnx/model.onnx",
    ]


def test_a_link_to_a_model_finds_the_weights_beside_its_target():
    os.symlink(model("~/store/m.onnx", 5, "m.data"), "linked.onnx")
    loaded = onnx.load(workload(only("linked.onnx")).files["model"])
    assert numpy_helper.to_array(loaded.graph.initializer[0]).tolist() == [5] * 4


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "m/god.onnx", "no such file or folder. Did you mean 'good.onnx'"),
        ({"empty/run.py": ""}, "empty", "holds no model.*named itself"),
        ({"w/model.safetensors": ""}, "w", "only weights: export"),
        ({"m/a.onnx": LFS}, "m", "a.onnx is a Git LFS pointer.*git lfs pull"),
        ({"m/b.tflite": "x"}, "m", "b.tflite is a LiteRT model, which onnxruntime cannot load"),
        ({"m/b.xml": "<net >", "m/b.bin": ""}, "m", "b.xml is an OpenVINO IR model"),
        ({"m/b.caffemodel": "x"}, "m", "only weights"),
        ({"m/b.ort": "x"}, "m", r"cannot be synthesised.*savez\('b.npz'"),
        ({"a.safetensors": "x"}, "a.safetensors", "no model that onnxruntime loads. It takes .onnx"),
        ({"s/scenario.yaml": "nonsense: 1"}, "s", "nonsense"),
    ],
)
def test_what_cannot_run_is_reported_and_the_rest_still_runs(files, path, message):
    good = model("m/good.onnx")
    for name, text in files.items():
        write(name, text)
    scenarios, problems = found(path, good)
    assert list(scenarios) == ["m/good.onnx"]
    assert re.search(message, problems), problems


def test_missing_parts_of_a_model_are_reported():
    model("m/a.onnx", 1, "a.data")
    model("m/b.onnx", 2, "b.data")
    write("m/a.data", LFS)
    os.remove("m/b.data")
    os.symlink("gone", "m/c.onnx")
    os.mkfifo("m/d.onnx")
    scenarios, problems = found("m")
    assert not scenarios
    for text in ("a.data is a Git LFS", "'b.data', are missing", "link to nothing", "not a plain file"):
        assert text in problems


def test_pairs_are_taken_where_the_sdk_takes_them():
    for name in ("ir/n.xml", "ir/n.bin", "c/deploy.prototxt", "c/solver.prototxt", "c/iter_9.caffemodel"):
        write(name, "x")
    write("ir/n.npz")
    write("c/inputs.npz")
    ir, caffe = only("ir", sdk="openvino").rows[0], only("c", sdk="opencv").rows[0]
    assert (ir.model, ir.weights, ir.inputs) == ("n.xml", "n.bin", "n.npz")
    assert (caffe.model, caffe.weights, caffe.inputs) == (
        "deploy.prototxt",
        "iter_9.caffemodel",
        "inputs.npz",
    )


def test_a_scenario_is_loaded_as_usual():
    model("s/m.onnx")
    write("s/scenario.yaml", "model: m.onnx\nfailure: {kind: crash}\nmatrix: [{sdk: onnxruntime}]")
    assert only("s", "s/scenario.yaml").rows[0].failures[0].kind == "crash"
    assert "has no row for opencv" in found("s", sdk="opencv")[1]


def example(folder, number, value):
    for name, array in (("input_0", value), ("output_0", value + 1)):
        tensor = numpy_helper.from_array(np.full(4, array, np.float32))
        onnx.save_tensor(tensor, write(f"{folder}/test_data_set_{number}/{name}.pb"))


def test_the_inputs_beside_a_model_are_used_the_nearest_first():
    path = model("m/a.onnx")

    def first_values():
        made = workload(only(path))
        assert not made.synthetic
        return [
            [load_step(step)[n][0] for step in steps or ()]
            for n, steps in (("x", made.inputs), ("y", made.expected))
        ]

    for number in (10, 2):
        example("m", number, number)
    assert first_values() == [[2, 10], [3, 11]]
    np.savez("m/inputs.npz", x=np.full(4, 20, np.float32))
    assert first_values() == [[20], []]
    np.save("m/a.npy", np.full(4, 30, ">f4"))
    assert first_values() == [[30], []]
    np.savez("m/a.npz", x=np.full(4, 40, np.float32))
    assert first_values() == [[40], []]


def test_example_outputs_are_not_expected_of_other_variants():
    model("m/model.onnx")
    model("m/model_q8.onnx", 2)
    example("m", 0, 1)
    assert [each.rows[0].expected for each in found("m")[0].values()] == [".", None]


def test_a_scenario_file_takes_npy_files_and_example_folders():
    model("s/m.onnx")
    example("s", 0, 5)
    np.save("s/y.npy", np.full(4, 6, np.float32))
    text = "model: m.onnx\ninputs: test_data_set_0\nexpected: y.npy\nfailure: {kind: crash}\n"
    write("s/scenario.yaml", text + "matrix: [{sdk: onnxruntime}]")
    made = workload(only("s"))
    assert (load_step(made.inputs[0])["x"][0], load_step(made.expected[0])["y"][0]) == (5, 6)
    write("s/test_data_set_0/input_0.pb", "rubbish")
    with pytest.raises(BadInput, match=r"test_data_set_0/input_0\.pb: not an ONNX tensor"):
        workload(only("s"))


def test_one_array_cannot_feed_two_inputs():
    model("a.onnx", inputs="float[4] x, float[4] z")
    np.save("a.npy", np.ones(4, np.float32))
    with pytest.raises(BadInput, match=r"has 2 inputs.*x, z"):
        workload(only("a.onnx"))


def test_the_hash_of_a_model_covers_its_own_files_alone():
    path = model("m/a.onnx", 1, "a.data")
    example("m", 0, 1)
    before = digest(path)
    write("m/signoff.html", "go")
    write("m/test_data_set_0/notes.txt", "x")
    assert digest(path) == before
    example("m", 0, 2)
    second = digest(path)
    Path("m/a.data").write_bytes(bytes(16))
    assert len({before, second, digest(path)}) == 3


def sent(script, *read):
    folder, subject = with_files(
        script.resolve(), [Path(each).resolve() for each in read], keeps_its_place=False
    )
    return subject.script, set(map(str, content_files(folder)))


def test_a_script_to_send_has_its_modules_and_what_it_read_and_nothing_that_it_only_names():
    script = write("check.py", "import helper\nfrom pkg.inner import thing\nprint('named.txt', '*.wav')")
    code = {"helper.py", "pkg/__init__.py", "pkg/inner.py"}
    for name in (*code, "data/a", "named.txt", "a.wav", "other.py"):
        write(name, "1")
    assert sent(script, "data/a") == ("check.py", {"check.py", "data/a", *code})


def test_a_script_to_send_finds_its_files_from_its_own_folder_and_from_the_current_one():
    script, own, other = write("checks/run.py", "1"), write("checks/a.txt", "1"), write("models/b.txt", "1")
    assert sent(script, own) == ("run.py", {"run.py", "a.txt", "checks/a.txt"})
    assert sent(script, own, other) == (
        "checks/run.py",
        {"checks/run.py", "a.txt", "checks/a.txt", "models/b.txt"},
    )


def test_a_script_in_the_home_folder_runs_among_links_to_what_is_not_hidden_there():
    script = write("~/run.py", "1")
    write("~/data/a.txt", "1"), write("~/.secret", "1")
    project = only(script).project
    assert (project / "data").is_symlink() and not (project / ".secret").exists()
