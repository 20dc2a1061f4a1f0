from pathlib import Path
from types import SimpleNamespace

import pytest

from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release, Source, built_in_folder, load_sdk
from reprogrid.triage.packages import from_list
from reprogrid.workloads.imports import Needs

pytestmark = pytest.mark.unit


def lists(tmp_path, sdk, release, text, needs):
    (file := tmp_path / "freeze.txt").write_text(text.replace(" ", "\n").replace("_", " "))
    said, brought = [], SimpleNamespace(packages={"numpy": "2", "SymPy": "1"})
    host = SimpleNamespace(
        observer=SimpleNamespace(tell=said.append, warn=said.append),
        setup=lambda _: SimpleNamespace(environment=brought),
    )
    recipe = load_sdk(built_in_folder() / sdk / "sdk.yaml")
    release = Release(version=release, source=Source())
    cell = Cell(scenario="a", folder=Path(), number=1, row=Row(sdk=sdk), sdk=recipe, release=release)
    return *map(set, from_list(file, needs, cell, host)), said


def test_the_sdk_and_its_companions_give_way(tmp_path):
    text = (
        "torch==2.5.1+cu121 torchvision==0.20.1+cu121 torchaudio==2.5.1 triton==3.1.0 nvidia-cudnn-cu12==9.1 "
        "numpy==1.26.4 sympy==1.13.1 setuptools==84.0 timm==1.0.3 PyYAML==6.0.1 opencv-python==4.9.0.80"
    )
    exact, loose, said = lists(tmp_path, "torch", "2.5.1", text, Needs(requires=("torchvision",)))
    held = {"torchvision", "pyyaml==6.0.1", "opencv-python-headless==4.9.0.80"}
    assert exact == held | {"numpy==1.26.4", "sympy==1.13.1", "timm==1.0.3"}
    assert (loose, said) == (held | {"timm"}, [])


def test_another_release_in_the_list_and_the_customers_own_project_are_pointed_out(tmp_path):
    text = "jax[cuda12]==0.4.30 jaxlib==0.4.30 jax-cuda12-plugin==0.4.30 flax==0.8.5 -e_./src#egg=mine"
    exact, loose, said = lists(tmp_path, "jax", "0.4.33", text, Needs(unknown=("mine",)))
    assert (exact, loose) == ({"flax==0.8.5"}, {"flax"})
    assert "--release is 0.4.33" in said[0] and "left out mine" in said[1] and len(said) == 2


def test_of_a_whole_machines_list_only_what_is_imported_is_installed(tmp_path):
    text = " ".join([*(f"tool{n}==1" for n in range(60)), "scikit-learn==1.4.0", "rare-thing==2", "ujson==5"])
    needs = Needs(requires=("scikit-learn",), optional=("ujson",), unknown=("rare_thing",))
    exact, loose, said = lists(tmp_path, "jax", "0.4.33", text, needs)
    assert exact == loose == {"scikit-learn==1.4.0", "rare-thing==2", "ujson==5"}
    assert "leaving out 60 packages" in said[0]
