"""A scenario is known by the content of every file that decides its outcome."""

import os
import shutil

import pytest

from reprogrid.execution.fingerprint import as_recorded, may_agree, sdk_digest
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download, Subject
from reprogrid.scenario.sdk import load_sdk
from reprogrid.support.folders import content_files
from reprogrid.workloads.sources import UNKNOWN, content_digest, delivered_digest

pytestmark = pytest.mark.unit
SCRIPT = Subject(script="run.py")
SHARED = Subject(build="../_models/net.py", model="model.onnx")
LONG = "w" * 200


def external_data(name):
    size = bytes([len(name)] if len(name) < 128 else [len(name) & 127 | 128, len(name) >> 7])
    return b"\x0a\x08location\x12" + size + name.encode()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str) and content.startswith("-> "):
            path.symlink_to(content[3:])
        else:
            path.write_bytes(os.fsencode(content))


def changes(folder, digest, name):
    write(folder, {name: "first"})
    before = digest()
    write(folder, {name: "other"})
    return digest() != before


@pytest.mark.parametrize(
    ("subject", "files", "edited"),
    [
        (SCRIPT, {"run.py": ""}, "prompt.md"),
        (SCRIPT, {"run.py": ""}, os.fsdecode(b"caf\xe9 \n.txt")),
        (SCRIPT, {"run.py": "open('README.md')"}, "README.md"),
        (SCRIPT, {"run.py": "glob('*.md')"}, "README.md"),
        (SCRIPT, {"run.py": "open('.limits/a')"}, ".limits/a"),
        (SCRIPT, {"run.py": "open('results/golden')"}, "results/golden"),
        (SCRIPT, {"run.py": "", "data": "-> ../_data", "../_data/up": "-> .."}, "../_data/a"),
        (SCRIPT, {"../_tools/run.py": "", "run.py": "-> ../_tools/run.py"}, "../_tools/helper.py"),
        (SHARED, {"../_models/net.py": ""}, "../_models/layers.md"),
        (SHARED, {"../_models/net.py": "here.parent / '_tables'"}, "../_tables/a.csv"),
        (Subject(model="m.onnx"), {"m.onnx": external_data(LONG)}, LONG),
        (Subject(model="k.cu"), {"k.cu": "", "scenario.yaml": ""}, "include/k.h"),
        (Subject(model="../_m/k.cu"), {"../_m/k.cu": '#include "common.h"'}, "../_m/common.h"),
    ],
)
def test_what_decides(tmp_path, subject, files, edited):
    write(folder := tmp_path / "scenarios/case", files)
    assert changes(folder, lambda: content_digest(subject, folder), edited)


@pytest.mark.parametrize(
    "edited",
    [
        "README.md",
        "scenario.yaml",
        ".env",
        ".swp",
        ".venv/pyvenv.cfg",
        "__pycache__/a.pyc",
        "out/20260101-000000-0123abcd/cells.jsonl",
    ],
)
def test_what_does_not(tmp_path, edited):
    write(tmp_path, {"run.py": "self.swp, 'out', '__pycache__', '.env', '.venv'"})
    assert not changes(tmp_path, lambda: content_digest(SCRIPT, tmp_path), edited)
    assert ".env" not in map(str, content_files(tmp_path))


def test_a_copy_elsewhere_has_the_same_digest(tmp_path):
    write(tmp_path / "a/case", {"../_models/net.py": "", "x": "-> ../_models/net.py"})
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    assert content_digest(SHARED, tmp_path / "a/case") == content_digest(SHARED, tmp_path / "b/case")


@pytest.mark.parametrize("edited", ["sdk.py", "ops.md", "../_probes/helper.py", "../_smoke/run.py"])
def test_what_decides_for_an_sdk(tmp_path, edited):
    recipe = "{probe: ../_probes/p.py, smoke: {script: ../_smoke/run.py}, sources: [{index: acme}]}"
    write(folder := tmp_path / "acme", {"sdk.yaml": recipe, "../_probes/p.py": "", "../_smoke/run.py": ""})
    assert changes(folder, lambda: sdk_digest(load_sdk(folder / "sdk.yaml")), edited)


@pytest.mark.parametrize("edited", ["net.onnx", "net.data", "x.npz"])
def test_a_vendors_files_and_their_companions_decide(tmp_path, edited):
    write(tmp_path, {"net.onnx": external_data("net.data"), "net.data": "", "x.npz": ""})
    subject = Subject(model=Download(vendor="net.onnx"), inputs=Download(vendor="x.npz"))
    assert changes(tmp_path, lambda: delivered_digest(subject, Lab(vendor=str(tmp_path))), edited)


def test_a_machine_without_the_vendors_files_believes_only_records_that_agree():
    subject = Subject(weights=Download(vendor="w"))
    assert delivered_digest(subject, Lab()) == UNKNOWN
    assert len({delivered_digest(subject, Lab(checksums={"w": each})) for each in "ab"} - {UNKNOWN}) == 2
    here = f"row-{UNKNOWN}"
    assert as_recorded(here, [here, "row-a", "edited-b"]) == "row-a"
    assert as_recorded(here, ["row-a", "row-b"]) == here
    assert as_recorded("row-b", ["row-a"]) == "row-b" and not may_agree("row-a", "row-b")
