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
