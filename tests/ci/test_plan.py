import pytest

from reprogrid.scenario.model import DeviceNeed
from reprogrid.schedule.ci import runner_label

LAB = "devices: [{kind: fpga, name: a, model: Big}, {kind: fpga, name: b, model: Small}]"


@pytest.mark.parametrize(
    ("need", "label"),
    [
        ({}, "reprogrid-cpu"),
        ({"kind": "cuda", "each": "model"}, "reprogrid-cuda"),
        ({"kind": "cuda", "model": "Tesla T4"}, "reprogrid-cuda-model-tesla-t4"),
        ({"kind": "cuda", "compute_capability": ">=8.0"}, "reprogrid-cuda-compute-capability-ge8.0"),
        ({"kind": "cuda", "compute_capability": "<8.0"}, "reprogrid-cuda-compute-capability-lt8.0"),
        ({"flags": ("sse4_1", "!avx2")}, "reprogrid-cpu-flags-sse4-1-no-avx2"),
    ],
)
def test_labels(need, label):
    assert runner_label(DeviceNeed(**need)) == label


@pytest.mark.slow
def test_the_jobs_run_each_cell_once_and_none_is_empty(workspace):
    workspace.write("lab.yaml", LAB)
    workspace.script("", name="-odd $name", row="sdk: toy, releases: [1.0, 2.0]")
    with workspace.script("", name="mixed", row="sdk: toy, releases: 1.0, device: fpga").open("a") as file:
        file.write("  - {sdk: toy, releases: 1.1, device: {kind: fpga, model: big}}\n")

    jobs = workspace.cli("ci-plan", "--shards", "9").cell["include"]

    labels = ["reprogrid-cpu", "reprogrid-cpu", "reprogrid-fpga", "reprogrid-fpga-model-big"]
    assert [job["labels"] for job in jobs] == [["self-hosted", "linux", label] for label in labels]
    assert len({job["name"] for job in jobs}) == 4
    assert workspace.cli("ci-labels").out.strip() == ",".join(labels[1:])
    ran = [workspace.run("--strict", *job["arguments"].splitlines()).cell for job in jobs[:-1]]
    lost = workspace.cli("ci-check")
    assert lost.status == 3 and "toy 1.1: no job recorded this cell" in lost.out

    ran.append(workspace.run("--strict", *jobs[-1]["arguments"].splitlines()).cell)
    assert len({(cell["scenario"], cell["row"], cell["release"]) for cell in ran}) == 4
    assert workspace.cli("ci-check").status == 0
    workspace.write("scenarios/mixed/run.py", "changed = True")
    assert workspace.cli("ci-check").status == 3


def test_rows_without_a_runner_are_left_out_aloud_and_an_empty_plan_is_refused(workspace):
    workspace.script("")
    workspace.script("", name="gpu", row="sdk: toy, device: cuda")
    part = workspace.cli("ci-plan", "--labels", "reprogrid-cpu")
    assert [job["device"] for job in part.cell["include"]] == ["cpu"]
    assert "leaving out 3 cells, as no runner has reprogrid-cuda" in part.err
    for command in ("ci-plan", "ci-check"):
        empty = workspace.cli(command, "--labels", "gpu")
        assert (empty.status, empty.out) == (2, "")
        assert "The scenarios need: reprogrid-cpu, reprogrid-cuda" in empty.err


def test_a_bad_file_gives_no_plan(workspace):
    workspace.script("")
    workspace.script("", name="bad", failure="{kind: crush}")
    result = workspace.cli("ci-plan")
    assert (result.status, result.out) == (2, "")
