import importlib.util
import sys

import pytest

from gpu.bench import Bench
from gpu.standin import plug_in


@pytest.fixture
def h200(tmp_path, monkeypatch):
    return plug_in(tmp_path / "h200", monkeypatch)


@pytest.fixture
def bench(h200, tmp_path):
    return Bench(tmp_path / "project", sys.executable)


@pytest.fixture
def nvml(h200, monkeypatch):
    """In this process too."""
    for name in ("h200", "pynvml"):
        spec = importlib.util.spec_from_file_location(name, h200.parent / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
    return sys.modules["pynvml"]
