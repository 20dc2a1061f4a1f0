import numpy as np
import pytest

from reprogrid.runners import outputs
from reprogrid.runners.attempt import AttemptFolder
from reprogrid.runners.job import Task
from reprogrid.verdict.observation import Observation

pytestmark = pytest.mark.unit

ARRAYS = {
    "scalar": np.array(3.5),
    "empty": np.zeros((0, 4), "i8"),
    "columns": np.asfortranarray(np.arange(6, dtype="f2").reshape(2, 3)),
    "text": np.array(["é", "two"]),
    "odd": np.array([True, False, True]),
    "last": np.arange(5, dtype=">u4"),
}


@pytest.mark.parametrize("most_read", [0, 1 << 20], ids=["mapped", "read"])
def test_dumped_outputs_come_back_as_they_were_and_outlive_their_file(tmp_path, monkeypatch, most_read):
    monkeypatch.setattr(outputs, "_MOST_READ", most_read)
    with (tmp_path / "outputs").open("wb") as file:
        for array in ARRAYS.values():
            np.save(file, array)
    finished = AttemptFolder(Observation(finished=True), tmp_path, [(1, list(ARRAYS))])
    found = outputs.read_outputs(finished, Task(inputs=({},), iterations=2))
    (tmp_path / "outputs").unlink()
    assert len(found) == 2
    for step in found:
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(step[name], array, strict=True)
