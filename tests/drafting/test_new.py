"""`reprogrid new`, and what its drafts do when they are checked and run."""

import re
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import reprogrid
from helpers import ORT_GOOD, ROOT, finish
from reprogrid.drafting.create import create
from reprogrid.scenario.model import many
from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput
from reprogrid.support.text import plain
from reprogrid.verdict.signature import find_in_order

LOGS = ROOT / "tests/logs"
FAILING_LINES = {
    "caffe-fcn16s-cuda77": "Check failed: error == cudaSuccess (77 vs. 0)",
    "caffe-gp100": "*** Check failure stack trace: ***",
    "ncs-resnet10": "dispatcherEventReceive() Read failed -1",
    "ncs-resnet50": "dispatcherEventReceive() Read failed -1",
    "ncs-resnet34-compile": "np.zeros(tensor.shape)MemoryError",
    "openvino-facenet": "received signal SIGSEGV",
    "tf-data-stall": "Exiting due to training data stall",
}
BURNT = "RuntimeError: the toy kernel burnt out"


def new(workspace, name="case", text=None, **given):
    log = None if text is None else str(workspace.write("report.txt", text))
    return create(Project(workspace.root), name, log=log, **given)


def verdicts(workspace, *names, **options):
    return [record.verdict for record in reprogrid.run(*names, project=workspace.root, **options).records]


def files(workspace):
    return {path: path.is_file() and path.read_bytes() for path in workspace.root.rglob("*")}


def gather_model(path, **options):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        pick (int64[1] i) => (float[1] y) { y = Gather (table, i) }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, np.float32), "table"))
    onnx.save(model, path, **options)
    return path


def test_the_seven_logs_and_every_other_report_give_drafts_that_pass_check(workspace):
    started = {name: workspace.start("new", name, "--log", LOGS / f"{name}.log") for name in FAILING_LINES}
    said = {name: finish(process) for name, process in started.items()}
    for name, result in said.items():
        (line,) = re.findall(r"failing line +(.*)", result.out)
        assert result.status == 0 and FAILING_LINES[name] in line, result
        assert ("cause is missing" in result.out) == (name == "caffe-gp100")
        assert "Ask the reporter:" in result.out
    assert "sdk: openvino-2018" in (workspace.root / "scenarios/openvino-facenet/scenario.yaml").read_text()
    reports = sorted((ROOT / "tests/drafting/reports").glob("*.txt"))
    for path in reports:
        create(Project(workspace.root), path.stem, log=str(path))
    new(workspace, "nothing-known")
    new(workspace, "out-of-memory", "Killed")

    assert workspace.cli("check").out == f"{len(said) + len(reports) + 2} scenarios, no problems.\n"


def test_a_report_on_standard_input(workspace):
    command = [
        sys.executable,
        "-m",
        "reprogrid",
        "new",
        "case",
        "--log",
        "-",
        "--sdk",
        "Toy",
        "--release",
        "v1.1",
    ]
    subprocess.run(command, cwd=workspace.root, input=f"{BURNT}\r\n".encode("utf-16"), check=True)
    (row,) = Project(workspace.root).scenario("case").rows
    assert (row.sdk, row.releases, row.fails, row.failures[0].log) == ("toy", "1.1", "1.1", BURNT[14:])


def test_a_draft_is_blocked_until_every_gap_is_filled(workspace):
    folder = new(workspace, text=BURNT, sdk="toy").folder
    placeholder, path = (folder / "run.py").read_text(), folder / "scenario.yaml"

    def edit(old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    (folder / "run.py").write_text(f"raise RuntimeError({BURNT[14:]!r})")
    assert verdicts(workspace) == ["blocked"] * 3
    edit("kind: unknown", "kind: cpu")
    edit(", TODO-device", "")
    assert verdicts(workspace, releases=["1.0"]) == ["blocked"]
    edit("releases: '*'", "releases: '1.0'")
    edit("tags: [TODO-releases]", "")
    assert verdicts(workspace) == ["reproduced"]
    (folder / "run.py").write_text(placeholder)
    (record,) = reprogrid.run(project=workspace.root).records
    assert record.verdict == "blocked" and "draft" in record.summary


@pytest.mark.parametrize("left_out", ["text", "sdk", "release", "device", "model", "inputs", None])
def test_with_a_model_a_draft_gives_a_verdict_only_if_nothing_is_left_out(workspace, left_out):
    np.savez(workspace.root / "in.npz", x=np.ones(1))
    model = workspace.write("net.py", f"def infer(feeds): raise RuntimeError({BURNT[14:]!r})")
    everything = {"text": BURNT, "sdk": "toy", "release": "1.0", "device": "cpu", "model": model}
    everything |= {"inputs": workspace.root / "in.npz"}
    new(workspace, **{key: value for key, value in everything.items() if key != left_out})

    done = reprogrid.run(project=workspace.root)

    assert not done.problems
    assert {record.verdict for record in done.records} == {"blocked" if left_out else "reproduced"}


@pytest.mark.slow
def test_what_a_real_sdk_prints_drafts_a_scenario_that_reproduces_it(workspace):
    model = gather_model(workspace.root / "pick.onnx", save_as_external_data=True, size_threshold=0)
    for name, index in (("first", 9), ("other", 77), ("sound", 1)):
        np.savez(workspace.root / f"{name}.npz", i=np.array([index]))
    given = {"release": ORT_GOOD, "device": "cpu", "model": model}
    new(workspace, "first", BURNT, sdk="onnxruntime", inputs=workspace.root / "first.npz", **given)
    cell = workspace.run("first").cell
    assert cell["verdict"] == "different"

    new(workspace, "other", workspace.log_of(cell), inputs=workspace.root / "other.npz", **given)
    new(workspace, "sound", workspace.log_of(cell), inputs=workspace.root / "sound.npz", **given)

    assert verdicts(workspace, "other", "sound") == ["reproduced", "pass"]


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(
        st.sampled_from(
            [
                *"'\"#:\\{}[]()*+?|^$&!%@`\t\x85\u2028\ufeff\0é",
                *("\nmatrix: []\n", " # ", ": ", "!!python/object", "(a+)+$", "\n---\n", "word", " ", "12"),
            ]
        ),
        max_size=12,
    ).map("".join)
)
def test_pasted_text_stays_text(workspace, pasted):
    text = f"RuntimeError: cannot fuse {pasted} today"
    name = f"case-{len(list((workspace.root / 'scenarios').iterdir()))}"
    folder = new(workspace, name, text, sdk="toy").folder

    assert set(yaml.safe_load((folder / "scenario.yaml").read_text())) == {
        "title",
        "script",
        "failure",
        "matrix",
    }
    log = many(Project(workspace.root).scenario(name).rows[0].failures[0].log)
    assert find_in_order(log, plain(text)) and not find_in_order(log, "RuntimeError: cannot link today")


def test_a_draft_holds_no_home_folder_or_address_of_the_reporter(workspace):
    text = "OSError: cannot map the weights in /home/someone/net.bin from https://user:key@lab.invalid/x"
    written = "".join(path.read_text() for path in new(workspace, text=text).folder.iterdir())
    assert "cannot map the weights" in written and "someone" not in written and "key@" not in written


def test_nothing_is_overwritten(workspace):
    workspace.write("containers/tensorrt/sdk.yaml", "sources: [{index: tensorrt, releases: '>=9'}]")
    workspace.script("mine")
    (workspace.root / "scenarios/empty").mkdir()
    (workspace.root / "scenarios/link").symlink_to(workspace.root / "nowhere")
    before = files(workspace)
    for name in ("case", "empty", "link"):
        with pytest.raises(BadInput, match="exists already"):
            new(workspace, name)
    assert files(workspace) == before
    assert new(workspace, "fresh", sdk="trt").recipe is None
    assert before.items() <= files(workspace).items()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "../out"}, "no name for a scenario"),
        ({"name": ""}, "no name for a scenario"),
        ({"sdk": "openvno"}, "Did you mean 'openvino'"),
        ({"release": ">=1.2"}, "not a version"),
        ({"device": "gpu"}, "unknown device"),
        ({"model": "absent.onnx"}, "no such file"),
        ({"model": "run.py"}, "Rename the file"),
        ({"model": "torn.onnx", "sdk": "onnxruntime"}, "Nothing was written"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_nothing_behind(workspace, arguments, cause, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    for name in ("run.py", "torn.onnx"):
        workspace.write(name, "this is no model")
    before = files(workspace)
    arguments = {key: workspace.root / value if key == "model" else value for key, value in arguments.items()}
    with pytest.raises(BadInput, match=cause):
        new(workspace, **arguments)
    assert files(workspace) == before


def test_a_script_that_only_prints_is_blocked_until_it_checks(workspace):
    log = workspace.write("report.txt", "The sum is wrong\n```\nx = np.ones(2).sum()\nprint(x)\n```")
    folder = create(
        Project(workspace.root), "case", log=str(log), sdk="toy", release="1.0", device="cpu"
    ).folder
    scenario, script = folder / "scenario.yaml", folder / "run.py"

    def verdict():
        (record,) = reprogrid.run(project=workspace.root).records
        return record.verdict

    assert verdict() == "blocked"
    scenario.write_text(scenario.read_text().replace("tags: [TODO-check]", ""))
    assert verdict() == "blocked"
    script.write_text(
        script.read_text().partition("lines to delete.\n")[2] + 'assert x == 3, "wrong result"\n'
    )
    assert verdict() == "reproduced"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "good"), [("jax-transcript", "0.4.34"), ("torch-nightly-crash", None)])
def test_a_draft_reproduces_a_real_bug_as_it_is(workspace, name, good):
    create(Project(workspace.root), name, log=str(ROOT / f"tests/data/reports/{name}.txt"))
    assert workspace.run(name).cell["verdict"] == "reproduced"
    if good:
        scenario = workspace.root / "scenarios" / name / "scenario.yaml"
        scenario.write_text(scenario.read_text().replace("releases: '0.4.33'", f"releases: '{good}'"))
        assert workspace.run(name).cell["verdict"] == "pass"
