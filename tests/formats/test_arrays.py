import zipfile

import numpy as np
import pytest

from reprogrid.formats.arrays import read_steps, write_npz

pytestmark = pytest.mark.unit


def test_an_array_may_be_larger_than_a_plain_zip_member(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)  # in place of 2 GiB
    write_npz(tmp_path / "a.npz", [{"x": np.arange(1000)}])
    (step,) = read_steps(tmp_path / "a.npz", "a.npz")
    assert step["x"].tolist() == list(range(1000))
