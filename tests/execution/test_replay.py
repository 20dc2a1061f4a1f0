"""Models are recorded inside a program on real releases, and replayed on two builds."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from msgspec.structs import replace

from helpers import CV_GOOD, ORT_BAD, ORT_FIXED, ORT_GOOD, OV_BAD, ROOT
from reprogrid.execution import replay as replaying
from reprogrid.execution.host import Host
from reprogrid.execution.inferences import recorded_models, unrecorded
from reprogrid.execution.replay import needs_run, replay, replay_states
from reprogrid.execution.runs import compare_runs
from reprogrid.formats.litert.write import write_model
from reprogrid.runners.launcher import launcher
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import load_sdk
from reprogrid.verdict.behaviour import Behaviour

OPSET = '<ir_version: 8, opset_import: ["" : 17]>'
# Wrong at the border on ORT_BAD.
SMOOTH = """smooth (float[n,3,8,8] x) => (float[n,3,8,8] y) <int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}> {
    padded = Pad <mode = "constant"> (x, border)
    y = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (padded)
}"""
SCALE = "scale (float[n,3,8,8] x) => (float[n,3,8,8] y) <float[1] w = {%s}> { y = Mul (x, w) }"
X = np.linspace(0, 1, 192, dtype="float32").reshape(1, 3, 8, 8)
START = """
import sys
sys.path.insert(0, {probes!r})
from reprogrid_probes import recording
recording.install({folder!r})
import io, pathlib
import numpy as np
x = np.linspace(0, 1, 192, dtype="float32").reshape(1, 3, 8, 8)
"""


class Project:
    def __init__(self, root):
        self.root, self.host, self.runs = root, Host(root), 0
        self.model("smooth.onnx", SMOOTH)
        self.model("scale.onnx", SCALE % 2.0)

    def model(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        onnx.save(onnx.parser.parse_model(OPSET + text), self.root / name)

    def build(self, name, version="*"):
        sdk = load_sdk(ROOT / f"containers/{name}/sdk.yaml")
        release = self.host.catalogue.select(sdk, version)[-1]
        return Cell(scenario="case", folder=self.root, number=1, row=Row(sdk=name), sdk=sdk, release=release)

    def run(self, build, code):
        self.runs += 1
        folder = self.root / f"recording-{self.runs}"
        start = START.format(probes=str(launcher().parent), folder=str(folder))
        environment = self.host.setup(build).environment
        done = subprocess.run(
            [environment.python, "-c", start + textwrap.dedent(code)],
            cwd=self.root,
            env=os.environ | environment.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return Behaviour(inferences=folder)

    def outcomes(self, seen, *builds, **keywords):
        self.parts = replay(seen, (builds[0], builds[-1]), self.host, **keywords)
        return {each.part: each.outcome for each in self.parts}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def inputs_of(seen):
    return {
        model.name: [{name: np.load(file) for name, file in each.inputs.items()} for each in model.inferences]
        for model in recorded_models(seen.inferences)
    }


def sums(steps):
    """In multiples of X's."""
    return [round(float(sum(array.sum() for array in step.values()) / X.sum()), 3) for step in steps]


def test_only_the_model_at_fault_is_worse_and_a_search_can_follow_it(project, monkeypatch):
    good, bad, fixed = (project.build("onnxruntime", each) for each in (ORT_GOOD, ORT_BAD, ORT_FIXED))
    code = """
        import onnxruntime, os
        first = onnxruntime.InferenceSession(pathlib.Path("smooth.onnx"))
        second = onnxruntime.InferenceSession(open("scale.onnx", "rb").read())
        os.remove("smooth.onnx")
        second.run(None, {"x": first.run(None, {"x": x})[0]})
        try:
            second.run(None, {"x": x[0]})
        except Exception as error:
            assert "Invalid rank" in str(error)
    """
    seen = project.run(good, code)
    assert project.outcomes(seen, good, bad) == {"smooth.onnx:y": "worse", "in-memory.onnx:y": "same"}
    worse = project.parts[0]
    assert "the baseline is closer" in worse.detail and " at [0, " in worse.before != worse.after

    from reprogrid.execution import side_by_side

    started, plain = [], side_by_side.run_attempt
    monkeypatch.setattr(side_by_side, "run_attempt", lambda *given: started.append(given) or plain(*given))
    for build, state in ((bad, "bad"), (fixed, "good")):
        assert replay_states([worse], seen, (good, build), project.host) == {"smooth.onnx:y": state}
    assert [given[0].runs_in for given in started] == [bad, fixed]


@pytest.mark.slow
def test_a_fix_and_a_setting_that_avoids_the_bug_are_no_regressions(project):
    good, bad = (project.build("onnxruntime", each) for each in (ORT_GOOD, ORT_BAD))
    code = """
        import onnxruntime as ort
        plain = ort.SessionOptions()
        plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        for settings in (None, plain):
            ort.InferenceSession("smooth.onnx", settings).run(["y"], {"x": x})
    """
    seen = project.run(good, code)
    assert project.outcomes(seen, good, bad) == {"smooth.onnx:y": "worse", "smooth.onnx#2:y": "same"}
    assert project.outcomes(project.run(bad, code), bad, good)["smooth.onnx:y"] == "fixed"


@pytest.mark.slow
def test_onnxruntime_is_recorded_however_it_is_called(project):
    model = onnx.parser.parse_model(OPSET + SCALE % 2.0)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([2]), "w"))
    (project.root / "models").mkdir()
    onnx.save(model, project.root / "models/big.bin", save_as_external_data=True, size_threshold=0)
    project.model("words.onnx", "g (string[n] x) => (string[n] y) { y = Identity (x) }")
    project.model("list.onnx", "g (seq(float[2]) x) => (int64 y) { y = SequenceLength (x) }")
    code = """
        import onnxruntime as ort
        settings = ort.SessionOptions()
        settings.add_session_config_entry("session.disable_prepacking", "1")
        session = ort.InferenceSession("models/big.bin", sess_options=settings)
        session.run(output_names=None, input_feed={"x": x.tolist()})
        session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(2 * x)})
        binding, bound = session.io_binding(), x.copy()
        binding.bind_cpu_input("x", bound)
        binding.bind_output("y")
        bound *= 3
        session.run_with_iobinding(binding)
        bound = 4 * x
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, bound.ctypes.data)
        session.run_with_iobinding(binding)
        ort.InferenceSession("words.onnx").run(None, {"x": np.array(["né", "b"], object)})
        ort.InferenceSession("list.onnx").run(None, {"x": [np.ones(2, "float32")]})
    """
    good = project.build("onnxruntime", ORT_GOOD)
    seen = project.run(good, code)
    assert sums(inputs_of(seen)["models/big.bin"]) == [1, 2, 3, 4]
    assert recorded_models(seen.inferences)[0].settings.options == {
        "config": {"session.disable_prepacking": "1"}
    }
    found = project.outcomes(seen, good, project.build("onnxruntime", ORT_FIXED))
    assert found == {"models/big.bin:y": "same", "words.onnx:y": "same", "list.onnx": "not compared"}
    assert [each.detail for each in project.parts[2:]] == ["the input 'x' is a sequence or a map"]


@pytest.mark.slow
def test_a_model_that_only_the_baseline_loads_is_worse_unless_the_command_exports_another(project):
    new, old = project.build("onnxruntime", ORT_FIXED), project.build("onnxruntime", ORT_GOOD)
    code = "import onnxruntime; onnxruntime.InferenceSession('scale.onnx').run(None, {'x': x})"
    theirs = project.run(old, code)
    model = onnx.load(project.root / "scale.onnx")
    model.opset_import[0].version = 22
    onnx.save(model, project.root / "scale.onnx")
    ours = project.run(new, code)
    assert project.outcomes(ours, new, old) == {"scale.onnx": "worse"}
    failed = project.parts
    assert "Opset 22" in failed[0].detail
    assert replay_states(failed, ours, (new, new), project.host) == {"scale.onnx": "good"}
    assert project.outcomes(ours, new, old, candidate=theirs) == {"scale.onnx:y": "same"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("again", "expected"),
    [(2.0, {"scale.onnx:y": "worse"}), (4.0, {"scale.onnx:y": "same", "scale.onnx": "not compared"})],
    ids=["steady", "random"],
)
def test_another_export_counts_if_the_baseline_always_writes_the_same(project, monkeypatch, again, expected):
    build = project.build("onnxruntime", ORT_GOOD)

    def exporting(weight):
        project.model("scale.onnx", SCALE % weight)
        return project.run(
            build, "import onnxruntime as o; o.InferenceSession('scale.onnx').run([], {'x': x})"
        )

    ours, theirs = exporting(2.0), exporting(3.0)
    monkeypatch.setattr(replaying, "observe", lambda *_, **__: exporting(again))
    assert project.outcomes(ours, build, candidate=theirs) == expected
    if worse := [each for each in project.parts if each.is_worse]:
        assert needs_run(worse[0], ours, theirs) and not needs_run(worse[0], ours, ours)
        for run, state in ((theirs, "bad"), (ours, "good"), (Behaviour(), "skip")):
            assert replay_states(worse, ours, (build, build), project.host, run=run) == {
                "scale.onnx:y": state
            }


@pytest.mark.slow
@pytest.mark.parametrize("version", [CV_GOOD, "*"])
def test_opencv_is_recorded_however_it_is_called(project, version):
    code = """
        import cv2
        net = cv2.dnn.readNetFromONNX("scale.onnx")
        assert type(net) is cv2.dnn.Net
        net.setInput(x)
        net.forward()
        if cv2.__version__ < "5":
            net.setInput(x + 1, scalefactor=2.0, mean=(1, 1, 1))
        else:
            net.setInput(2 * x)
        net.forward(["y"])
        net = cv2.dnn.readNetFromONNX(np.fromfile("smooth.onnx", "uint8"))
        net.setInput(3 * x, "x")
        net.forward()
        model = cv2.dnn.ClassificationModel(cv2.dnn.readNet("scale.onnx"))
        model.setInputSize(8, 8).setInputScale(0.5)
        model.predict(np.ascontiguousarray(8 * x[0].transpose(1, 2, 0)))
    """
    build = project.build("opencv", version)
    seen = project.run(build, code)
    found = inputs_of(seen)
    assert unrecorded(seen.inferences) == {}
    assert (sums(found["scale.onnx"]), sums(found["in-memory.onnx"])) == ([1, 2, 4], [3])
    assert project.outcomes(seen, build) == {"scale.onnx:y": "same", "in-memory.onnx:y": "same"}


@pytest.mark.slow
def test_a_real_regression_of_opencv_is_found_in_a_program_that_checks_nothing(project):
    folder = project.root / "case"
    folder.mkdir()
    subprocess.run([sys.executable, ROOT / "scenarios/cv-conv-add-shared/build.py"], cwd=folder, check=True)
    code = """
        import cv2
        net = cv2.dnn.readNet("case/model.onnx")
        net.setInput(np.random.rand(1, 4, 8, 8).astype("float32"))
        net.forward()
    """
    good, bad = project.build("opencv", "4.8.1.78"), project.build("opencv", "4.7.0.72")
    assert project.outcomes(project.run(good, code), good, bad) == {"case/model.onnx:y": "worse"}
    assert "the baseline is closer" in project.parts[0].detail


@pytest.mark.slow
@pytest.mark.parametrize("version", [OV_BAD, "*"])
def test_openvino_is_recorded_however_it_is_called(project, version):
    code = """
        import openvino as ov
        core = ov.Core()
        compiled = core.compile_model("scale.onnx", "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        compiled(x.astype("float64"))
        request = compiled.create_infer_request()
        request.set_input_tensor(ov.Tensor(2 * x))
        request.infer()
        queue = ov.AsyncInferQueue(compiled, 2)
        queue.start_async({compiled.input(0): 3 * x})
        queue.wait_all()
        compiled.infer_new_request([4 * x])

        model = core.read_model("smooth.onnx")
        core.compile_model(model, "CPU")({"x": 5 * x})
        steps = ov.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(ov.Type.u8)
        ov.compile_model(steps.build(), "CPU")({0: np.ones((1, 3, 8, 8), "uint8")})
        ov.save_model(core.read_model(open("scale.onnx", "rb").read()), "ir.xml")
        core.compile_model(pathlib.Path("ir.xml"), "CPU")(6 * x)
    """
    build = project.build("openvino", version)
    seen = project.run(build, code)
    found = inputs_of(seen)
    assert unrecorded(seen.inferences) == {}
    assert [sums(found[name]) for name in ("scale.onnx", "smooth.onnx", "ir.xml")] == [[1, 2, 3, 4], [5], [6]]
    assert found["smooth.onnx#2"][0]["x"].dtype == "uint8"
    files = [each.settings.model for each in recorded_models(seen.inferences)]
    assert files == ["model.onnx", "model.onnx", "model.xml", "model.xml"]
    assert project.outcomes(seen, build) == {f"{name}:y": "same" for name in found}


@pytest.mark.slow
def test_litert_is_recorded_however_it_is_called(project):
    tensors = {"x": X, "y": X}
    write_model(project.root / "net.tflite", tensors, [("TANH", ["x"], "y")], ["x"])
    code = """
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.interpreter import Interpreter
        import copy, flatbuffers
        interpreter = Interpreter(model_path="net.tflite")
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        interpreter.tensor(0)()[:] = 2 * x
        interpreter.invoke()
        interpreter.resize_tensor_input(0, [2, 3, 8, 8])
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.concatenate([x, 4 * x]))
        interpreter.invoke()

        model = schema.ModelT.InitFromPackedBuf(open("net.tflite", "rb").read(), 0)
        model.subgraphs.append(copy.deepcopy(model.subgraphs[0]))
        model.signatureDefs = [schema.SignatureDefT(), schema.SignatureDefT()]
        for number, each in enumerate(model.signatureDefs):
            each.signatureKey, each.subgraphIndex = ["main", "other"][number], number
            each.inputs, each.outputs = [schema.TensorMapT()], [schema.TensorMapT()]
            each.inputs[0].name, each.outputs[0].name, each.outputs[0].tensorIndex = "image", "scores", 1
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        interpreter = Interpreter(model_content=bytes(builder.Output()))
        interpreter.get_signature_runner("main")(image=3 * x)
        interpreter.get_signature_runner("other")(image=4 * x)

        from ai_edge_litert.compiled_model import CompiledModel
        content = bytes(builder.Output())
        for compiled in CompiledModel.from_file("net.tflite"), CompiledModel.from_buffer(content):
            given, results = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
            given[0].write(6 * x)
            compiled.run_by_index(0, given, results)
    """
    build = project.build("litert")
    seen = project.run(build, code)
    assert [sums(steps) for steps in inputs_of(seen).values()] == [[1, 2, 5], [3], [4], [6], [6]]
    assert unrecorded(seen.inferences) == {}
    parts = [
        "net.tflite:y",
        "in-memory.tflite:y",
        "in-memory.tflite.other:scores",
        "net.tflite#2:y",
        "in-memory.tflite.main:scores",
    ]
    assert project.outcomes(seen, build) == dict.fromkeys(parts, "same")


@pytest.mark.slow
def test_torch_is_recorded_however_it_is_called(project):
    (project.root / "net.py").write_text(
        textwrap.dedent("""
        import torch

        class Net(torch.nn.Module):
            def forward(self, x, state: tuple[torch.Tensor, torch.Tensor], times: int = 1):
                return x.mul_(times) + state[0] - state[1]

            @torch.jit.export
            def encode(self, x):
                return x.tanh()

        class Plain(torch.nn.Module):
            def forward(self, x, shift):
                return x.sin() + shift
        """)
    )
    code = """
        import pickle, torch
        sys.path.insert(0, ".")
        from net import Net, Plain
        t, zero = torch.from_numpy(x), torch.zeros(1)
        torch.jit.script(Net()).save("net.pt")
        model = torch.jit.load("net.pt").eval()
        model(t.clone(), (zero, zero), times=96)
        model.forward(3 * t, state=(zero, t))
        torch.jit.freeze(model)(5 * t, (zero, zero))
        model.encode(6 * t)
        assert pickle.loads(pickle.dumps(torch.jit.load)) is torch.jit.load

        saved = io.BytesIO()
        torch.export.save(torch.export.export(Plain(), (t,), {"shift": zero}), saved)
        saved.seek(0)
        module = torch.export.load(saved).module()
        assert torch.equal(module(7 * t, shift=zero), (7 * t).sin())
        assert torch.equal(torch.compile(module, backend="eager", fullgraph=True)(t, shift=zero), t.sin())
        torch.export.export(module, (t,), {"shift": zero})
    """
    build = project.build("torch")
    seen = project.run(build, code)
    assert unrecorded(seen.inferences) == {}
    found = {name: sums(steps) for name, steps in inputs_of(seen).items()}
    assert found == {"net.pt": [2, 4, 5], "net.pt.encode": [6], "in-memory.pt2": [7]}
    assert project.outcomes(seen, build) == {f"{name}:output": "same" for name in found}


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["local", "docker"])
def test_a_commands_child_process_is_recorded_and_a_changed_export_is_found(project, runner, request):
    if runner == "docker":
        request.getfixturevalue("debian_12")
        project.host = Host(project.root, "docker")
    project.model("other.onnx", SCALE % 3.0)
    code = f"""
        import multiprocessing, numpy, onnxruntime

        def infer(model):
            onnxruntime.InferenceSession(model).run(None, dict(x=numpy.ones((1, 3, 8, 8), "float32")))

        def main():
            exported = "scale.onnx" if onnxruntime.__version__ == "{ORT_GOOD}" else "other.onnx"
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(infer, ["smooth.onnx", open(exported, "rb").read()])

        if __name__ == "__main__":
            main()
    """
    (project.root / "app.py").write_text(textwrap.dedent(code))
    row = Row(sdk="onnxruntime", command=("python", "app.py"))
    builds = tuple(replace(project.build("onnxruntime", each), row=row) for each in (ORT_GOOD, ORT_BAD))
    with tempfile.TemporaryDirectory() as keep:
        worse = compare_runs(builds, project.host, keep=Path(keep)).worse
    assert [each.part for each in worse] == ["smooth.onnx:y", "in-memory.onnx:y"]
    assert "writes another model" in worse[1].detail
