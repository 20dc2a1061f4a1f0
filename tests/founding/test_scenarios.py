"""The seven scenarios as they stand, on real SDKs. Rows that need hardware or an archive are blocked."""

import pytest

from helpers import CV_BAD, CV_GOOD, ROOT
from reprogrid.scenario.project import Project

# The reporter's SDK and device, and the verdict of each row that runs on any CPU.
SCENARIOS = {
    "ncs-resnet10": ("ncsdk", "ncs", {"opencv": "pass"}),
    "ncs-resnet50": ("ncsdk", "ncs", {"opencv": "pass", "myriad": "pass"}),
    "ncs-resnet34-compile": ("ncsdk", "cpu", {"myriad": "pass"}),
    "tf-data-stall": (
        "tensorflow",
        "cuda",
        {"cpu": "reproduced", "newer-python": "different", "short-outage": "pass", "cure": "pass"},
    ),
    "caffe-fcn16s-cuda77": ("caffe", "cuda", {"cpu": "reproduced", "cpu-ignored": "pass"}),
    "caffe-gp100": ("caffe", "cuda", {"cpu": "pass"}),
    "openvino-facenet": ("openvino-2018", "cpu", {"wheels": "pass", "tensorflow": "pass"}),
}


@pytest.fixture(autouse=True)
def no_hardware(workspace):
    """The same verdicts on a machine that has a GPU or a stick."""
    workspace.write("lab.yaml", "devices: [{match: cuda, exclude: true}, {match: ncs, exclude: true}]")


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_keeps_the_reporters_set_up_and_says_what_is_known(name):
    scenario = Project(ROOT).scenario(name)
    report = scenario.rows[0]
    assert (report.role, report.sdk, report.need.kind) == ("report", *SCENARIOS[name][:2])
    assert report.fails
    readme = (scenario.folder / "README.md").read_text()
    assert all(f"**{part}" in readme for part in ("Symptom", "Known", "Suspected", "A lab supplies"))


@pytest.mark.slow
def test_resnet10_shows_its_claim_as_unmeasured_beside_a_real_control(workspace, founding):
    founding("ncs-resnet10")
    releases = [f"--release={each}" for each in ("2.05", "2.08", CV_GOOD, CV_BAD)]
    result = workspace.cli("run", "--row", "stick", "--row", "opencv", *releases)
    assert "hangs on 2.05, fixed in 2.08 (reported, not measured)" in result.out
    assert "2 blocked, 2 pass" in result.out
    assert result.status == 0


@pytest.mark.slow
def test_the_resnet10_control_fails_on_a_wrong_layer(workspace, founding):
    founding("ncs-resnet10")
    builder = workspace.root / "scenarios/_models/resnet10_ssd.py"
    builder.write_text(builder.read_text().replace('"order": [0, 2, 3, 1]', '"order": [0, 3, 2, 1]'))
    cell = workspace.run("--row", "opencv", "--release", CV_GOOD).cell
    assert (cell["verdict"], cell["signature"]) == ("different", "wrong values in inference")


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["local", "docker"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_row_gives_its_verdict(workspace, founding, request, name, runner):
    if runner == "docker":
        request.getfixturevalue("debian_12")
    founding(name)
    result = workspace.run("--runner", runner)
    rows = [row.name for row in Project(ROOT).scenario(name).rows]
    wanted = {(row, SCENARIOS[name][2].get(row, "blocked")) for row in rows}
    assert {(cell["row_name"], cell["verdict"]) for cell in result.cells} == wanted, result.err
    assert result.status == 0
