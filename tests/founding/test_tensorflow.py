import pytest

pytestmark = pytest.mark.slow


def test_the_stall_is_reproduced_although_the_process_exits_0(workspace, founding):
    founding("tf-data-stall")
    cell = workspace.run("--row", "cpu", "--release", "1.13.1").cell
    seen = cell["observations"][0]
    assert (cell["verdict"], seen["exit_code"], seen["sdk_version"]) == ("reproduced", 0, "1.13.1")
    assert "step 0 loss" in workspace.log_of(cell)
    assert "step 1 loss" not in workspace.log_of(cell)


def test_the_cure_trains_to_the_end(workspace, founding):
    founding("tf-data-stall")
    cells = workspace.run("--row", "cure").cells
    assert [cell["verdict"] for cell in cells] == ["pass", "pass"]
    assert all("step 5 loss" in workspace.log_of(cell) for cell in cells)


@pytest.mark.parametrize(("release", "python"), [("1.13.1", "3.7"), ("1.15.5", "3.7"), ("2.15.1", "3.11")])
def test_a_newer_python_fails_differently(workspace, founding, release, python):
    founding("tf-data-stall", matrix=[{"sdk": "tensorflow", "releases": release, "python": python}])
    cell = workspace.run().cell
    assert cell["verdict"] == "different"
    assert "generator raised StopIteration" in cell["summary"]
