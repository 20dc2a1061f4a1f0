"""The stand-in H200, for tests."""

import os
import shutil

from gpu.bench import DATA
from helpers import STANDINS


def plug_in(folder, monkeypatch):
    """From here on, commands find it, with its toolkit and SDKs. Returns the folder of its state."""
    shutil.copytree(STANDINS / "gpu", folder)
    shutil.copytree(STANDINS / "cuda", folder / "bin", dirs_exist_ok=True)
    shutil.copytree(DATA / "logs", folder / "logs")
    (folder / "state").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder / "state"
