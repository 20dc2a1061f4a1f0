import shutil
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, STANDINS
from reprogrid.environments import conda, index_settings, uv_tool
from reprogrid.support import cache


@pytest.fixture
def founding(workspace):
    """Copies a founding scenario into the workspace. Keywords replace its top-level keys."""
    shutil.copytree(ROOT / "scenarios/_models", workspace.root / "scenarios/_models")

    def copy(name, **changes):
        workspace.gallery(name)
        file = workspace.root / "scenarios" / name / "scenario.yaml"
        if changes:
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))
        return file.parent

    return copy


@pytest.fixture(scope="session")
def python_35():
    return conda.interpreter("3.5")


@pytest.fixture(scope="session")
def numpy_113():
    """A folder with NCSDK's numpy for Python 3.5, as conda-forge's build of it no longer imports."""

    def install(folder):
        target = ["--target", "packages", "--python-version", "3.5", "--only-binary", ":all:"]
        done = uv_tool.uv(
            ["pip", "install", *target, "numpy==1.13.3"], folder, index_settings.configured(ROOT)
        )
        assert done.ok, done.stderr
        return True

    folder = cache.area("packages") / "numpy-for-python-3.5"
    cache.entry(folder, bool, install)
    return Path(folder, "packages")


@pytest.fixture
def stick(workspace, python_35, numpy_113):
    """The built-in NCSDK recipe with the stand-in as its source, on Python 3.5, and a declared stick."""
    folder = shutil.copytree(ROOT / "containers/ncsdk", workspace.root / "containers/ncsdk")
    (folder / "mvNCCompile").symlink_to(STANDINS / "ncsdk/tk/mvNCCompile.py")
    recipe = yaml.safe_load((folder / "sdk.yaml").read_text())
    recipe["sources"] = [{"interpreter": str(python_35), "releases": recipe["sources"][0]["releases"]}]
    recipe["env"] = {
        "PATH": str(folder),
        "PYTHONPATH": f"{STANDINS / 'ncsdk/api/python'}:{numpy_113}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    (folder / "sdk.yaml").write_text(yaml.safe_dump(recipe))
    workspace.write("lab.yaml", "devices: [{kind: ncs, name: stand-in}]")
