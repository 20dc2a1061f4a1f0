import json
import subprocess
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import ROOT
from reprogrid.execution.host import Host
from reprogrid.formats.registry import format_for
from reprogrid.probes.sdks import torch as probe
from reprogrid.scenario.sdk import load_sdk
from reprogrid.support.errors import BadInput
from reprogrid.workloads.model_files import in_folder

SHOWN = {"model": "m", "inputs": "in.npz", "expected": "out.npz"}
EXPORT = """
import numpy as np
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dense = torch.nn.Embedding(7, 4), torch.nn.Linear(4, 2)

    def forward(self, ids, shift):
        logits = self.dense(self.table(ids) + shift)
        return {"logits": logits, "best": logits.argmax(1)}

torch.manual_seed(0)
model, ids, shift = Model(), torch.tensor([0, 6, 3]), torch.randn(3, 4)
rows = torch.export.Dim("rows")
free = {"ids": {0: rows}, "shift": {0: rows}}
program = torch.export.export(model, (ids,), {"shift": shift}, dynamic_shapes=free)
torch.export.save(program, "model.pt2")
torch.jit.script(model).save("script.pt")
torch.save(model.state_dict(), "weights.pt")
logits = model(ids, shift)["logits"].detach().numpy()
np.savez("in.npz", ids=ids.numpy(), shift=shift.numpy())
np.savez("double.npz", ids=ids.numpy(), shift=shift.double().numpy())
np.savez("right.npz", logits=logits)
np.savez("wrong.npz", logits=logits + 0.1)
"""


def archive(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


def check(model, inputs=()):
    return format_for(model).check(model, inputs, (), SHOWN)


def tensor(name):
    return {"as_tensor": {"name": name}}


def program(dtype=7, target="torch.ops.aten.relu.default", **arguments):
    free = {"as_expr": {"expr_str": "s0", "hint": {"as_int": 50}}}
    values = {"ids": {"dtype": 5, "sizes": [free]}, "table": {"dtype": dtype, "sizes": [{"as_int": 3}]}}
    calls = {"torch.ops.aten.embedding.default": {"weight": tensor("table"), "indices": tensor("ids")}}
    nodes = [
        {"target": name, "inputs": [{"name": key, "arg": each} for key, each in given.items()]}
        for name, given in (calls | {target: arguments}).items()
    ]
    specs = [{"parameter": {"arg": {"name": "table"}}}, {"user_input": {"arg": tensor("ids")}}]
    module = {"graph": {"nodes": nodes, "tensor_values": values}, "signature": {"input_specs": specs}}
    return json.dumps({"graph_module": module})


@pytest.mark.unit
@pytest.mark.parametrize("member", ["serialized_exported_program.json", "m/models/model.json"])
def test_an_exported_program_gets_inputs_like_its_example(tmp_path, member):
    checked = check(archive(tmp_path / "m.pt2", {member: program()}))
    ids = checked.inputs[0]["ids"]
    assert (ids.dtype, ids.shape, set(ids)) == (np.int64, (50,), {0, 1, 2})
    assert checked.synthetic and not checked.random and checked.precision == "single"


@pytest.mark.unit
def test_what_makes_healthy_releases_differ_is_found(tmp_path):
    def exported(*given, **arguments):
        return check(archive(tmp_path / "m.pt2", {"m/models/model.json": program(*given, **arguments)}))

    def scripted(code):
        return check(archive(tmp_path / "m.pt", {"m/code/__torch__.py": code, "m/constants.pkl": ""}))

    dropout = "torch.ops.aten.dropout.default"
    assert exported(13).precision == "half" and exported(7, "torch.ops.aten.randn_like.default").random
    assert exported(7, dropout, train={"as_bool": True}).random
    assert not exported(7, dropout, train={"as_bool": False}).random
    assert scripted("torch.dropout(x, 0.5, True)").random and scripted("torch.rand([2])").random
    assert not scripted("torch.dropout(x, 0.5, False); torch.norm(x); torch.exp(x)").random
    assert scripted("ops.quantized.linear(x)").quantised and not scripted("torch.linear(x)").quantised


@pytest.mark.unit
def test_a_file_that_cannot_be_understood_needs_inputs_or_is_refused(tmp_path):
    unknown = archive(tmp_path / "m.pt2", {"m/models/model.json": "{}"})
    assert check(unknown, [{"x": 1}]).inputs == [{"x": 1}]
    with pytest.raises(BadInput, match="cannot tell what inputs"):
        check(unknown)
    unknown.write_bytes(unknown.read_bytes()[:40])
    with pytest.raises(BadInput, match="not a whole one"):
        check(unknown)


@pytest.mark.unit
def test_a_folder_gives_its_torchscript_and_its_damaged_files_but_no_checkpoint(tmp_path):
    script = archive(tmp_path / "a.pt", {"a/data.pkl": "", "a/constants.pkl": ""})
    archive(tmp_path / "b.pt", {"b/data.pkl": ""})
    (tmp_path / "c.pt").write_bytes(script.read_bytes()[:40])
    (tmp_path / "index.ts").write_text("export {}")
    found = in_folder(tmp_path, load_sdk(ROOT / "containers/torch/sdk.yaml"), tmp_path / "results")
    assert [each.name for each in found] == ["a.pt", "c.pt"]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.5.1", "2.14.1"])
def test_models_that_a_real_release_saved_run_on_it(workspace, release):
    rows = {
        "program": ("model: model.pt2, inputs: in.npz, expected: right.npz", "pass"),
        "program-wrong": ("model: model.pt2, inputs: in.npz, expected: wrong.npz", "different"),
        "program-double": ("model: model.pt2, inputs: double.npz, expected: right.npz", "error"),
        "made-up": ("model: model.pt2", "pass"),
        "compiled": (
            "model: model.pt2, inputs: in.npz, expected: right.npz, options: {compile: true}",
            "pass",
        ),
        "script": ("model: script.pt, inputs: in.npz, iterations: 4", "pass"),
        "script-wrong": ("model: script.pt, inputs: in.npz, expected: wrong.npz", "different"),
        "weights": ("model: weights.pt, inputs: in.npz", "error"),
    }
    lines = [
        f"  - {{name: {name}, sdk: torch, releases: {release}, {keys}}}" for name, (keys, _) in rows.items()
    ]
    folder = workspace.write("scenarios/models/scenario.yaml", "\n".join(["matrix:", *lines])).parent
    host, sdk = Host(workspace.root), load_sdk(ROOT / "containers/torch/sdk.yaml")
    python = host.store.provide(sdk, *host.catalogue.select(sdk, release)).python
    subprocess.run([python, workspace.write("export.py", EXPORT)], cwd=folder, check=True)
    cells = {each["row_name"]: each for each in workspace.run("-j", "1").cells}
    assert {name: each["verdict"] for name, each in cells.items()} == {n: v for n, (_, v) in rows.items()}, (
        cells
    )
    assert "only weights" in cells["weights"]["summary"]
    assert release == "2.14.1" or cells["script"]["reference"].startswith("torch 2.")


@pytest.mark.unit
@pytest.mark.parametrize(
    ("graph", "in_cublas", "in_cudnn", "in_gpu", "precision"),
    [
        ("torch.ops.aten.conv2d.default", False, True, True, "tf32"),
        ("%1 = aten::_convolution(%x)", False, True, True, "tf32"),
        ("%1 = aten::conv2d(%x)", False, False, True, "single"),
        ("%1 = aten::conv2d(%x)", True, True, False, "single"),
        ("%conv_head = torch.ops.aten.linear.default", False, True, True, "single"),
        ("torch.ops.aten.linear.default", True, False, True, "tf32"),
    ],
)
def test_tf32_is_reported_only_where_the_model_gets_it(graph, in_cublas, in_cudnn, in_gpu, precision):
    cuda = SimpleNamespace(matmul=SimpleNamespace(allow_tf32=in_cublas))
    torch = SimpleNamespace(backends=SimpleNamespace(cuda=cuda, cudnn=SimpleNamespace(allow_tf32=in_cudnn)))
    assert probe._precision(torch, graph, SimpleNamespace(allows_tf32=in_gpu)) == precision
