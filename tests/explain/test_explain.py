"""`reprogrid explain`, on a stand-in SDK with settings and on real releases."""

import json
import re
import shlex
import subprocess
import sys
import textwrap

import pytest

from helpers import CV_GOOD, ORT_BAD, ORT_GOOD, OV_BAD, ROOT, STANDINS
from reprogrid.probes.sdks.onnxruntime import RELU

KNOBS = f"""
module: knobs
smoke: {{script: smoke.py}}
env: {{PYTHONPATH: "{STANDINS / "knobs"}"}}
sources:
  - interpreter: {sys.executable}
    releases: [1.0, 2.0]
"""
START = "import os, sys, time\nimport knobs\nsession = knobs.Session('model')\n"
WRONG = "{kind: wrong-result, log: ^wrong}"
slow = pytest.mark.slow


@pytest.fixture
def knobs(workspace):
    workspace.write("containers/knobs/sdk.yaml", KNOBS + (STANDINS / "knobs/switches.yaml").read_text())
    workspace.write("containers/knobs/passes.py", "import knobs\nprint(*knobs.PASSES, sep='\\n')")
    workspace.write("containers/knobs/smoke.py", START)
    return workspace


def explain(workspace, scenario="case", release="2.0", *more):
    result = workspace.cli("explain", scenario, "--release", release, "--json", *more)
    assert result.status == 0, result
    return result.cells[-1]


def explained(knobs, code, failure=WRONG, *more, start=START, top=""):
    knobs.script(start + textwrap.dedent(code), failure, row="sdk: knobs", top=top)
    return explain(knobs, "case", "2.0", *more)


def workarounds(found, key="cures"):
    return [(each["setting"], each["value"]) for each in found[key]]


def effects(found):
    return {each["setting"]: each["effect"] for each in found["settings"]}


def test_the_narrowest_cure_comes_first_and_reaches_the_report(knobs):
    found = explained(knobs, "if 'Pass5' in session.passes: sys.exit('wrong')")
    assert workarounds(found) == [("disabled", "Pass5"), ("level", "1")]
    assert found["cures"][0]["how"].endswith('\ndisabled=["Pass5"]')
    assert found["cures"][0]["passes"] >= 7
    assert found["cures"][0]["compared_with"] is None
    assert "does not run to its end" in found["cures"][0]["unmeasured"]
    others = {name: effects(found)[name] for name in ("threads", "KNOBS_ISA", "mode", "cache")}
    assert others == {"threads": "same", "KNOBS_ISA": "same", "mode": "refused", "cache": "refused"}
    assert "The failure needs the pass Pass5." in knobs.cli("report").out


@slow
def test_a_switch_outlasts_the_scripts_own_settings(knobs):
    start = "import os, sys\nos.environ['KNOBS_ISA'] = 'wide'\nimport knobs\nknobs.set_threads(4)\n"
    found = explained(knobs, "if knobs.isa == 'wide' and knobs.threads > 1: sys.exit('wrong')", start=start)
    assert workarounds(found) == [("threads", "1"), ("KNOBS_ISA", "narrow")]
    assert effects(found)["level"] == "unreached"


@slow
def test_what_is_no_cure(knobs, tmp_path):
    """A changed symptom, a lucky pass, a setting that is ignored, and an error that the script swallows."""
    code = f"""
    try:
        session = knobs.Session('model')
    except ValueError:
        sys.exit(0)
    if session.level == 0:
        os.abort()
    if knobs.isa == 'narrow':
        sys.exit(print('KNOBS_ISA is no longer read'))
    if knobs.threads == 1:
        with open({str(tmp_path / "count")!r}, 'a') as file:
            if file.write('x') and file.tell() < 5:
                sys.exit(0)
    sys.exit('wrong')
    """
    found = explained(knobs, code, start="import os, sys, knobs\n")
    assert (found["cures"], found["unconfirmed"]) == ([], [])
    got = {(each["setting"], each["value"]): each["effect"] for each in found["settings"]}
    assert got["level", "0"] == "changed"
    assert (got["threads", "1"], got["KNOBS_ISA", "narrow"]) == ("came-back", "ignored")
    assert got["mode", "safe"] == "refused"


@slow
def test_a_flaky_failure_takes_more_passes(knobs, tmp_path):
    code = f"""
    import random
    with open({str(tmp_path / "count")!r}, 'a') as file:
        file.write('x')
        if knobs.threads > 1 and random.Random(file.tell()).random() < 0.5:
            sys.exit('wrong')
    """
    found = explained(knobs, code)
    assert workarounds(found) == [("threads", "1")]
    assert found["passed"] and found["cures"][0]["passes"] >= 20


@slow
def test_two_faults_need_two_settings(knobs):
    found = explained(knobs, "if knobs.isa == 'wide' or knobs.threads > 1: sys.exit('wrong')")
    assert workarounds(found) == [("threads and KNOBS_ISA", "1 and narrow")]


@slow
@pytest.mark.parametrize(
    ("fault", "failure"),
    [
        ("time.sleep(600)", "{kind: hang}"),
        ("kept = b'x' * (80 << 20)", "{kind: memory, growth_mib: 40}"),
        ("time.sleep(0.5)", "{kind: slow, than: 1.0, ratio: 3}"),
    ],
)
def test_hangs_memory_and_slowdowns(knobs, fault, failure):
    code = f"time.sleep(0.03)\nif knobs.__version__ == '2.0' and knobs.isa == 'wide':\n    {fault}"
    assert workarounds(explained(knobs, code, failure, top="timeout: 1")) == [("KNOBS_ISA", "narrow")]


@slow
def test_the_cost_is_measured_on_the_users_script(knobs):
    found = explained(
        knobs, "time.sleep(0.1 if knobs.threads > 1 else 0.5)\nif knobs.threads > 1: print('wrong')"
    )
    (cost,) = found["cures"][0]["costs"]
    assert cost["ratio"] > 1 and cost["seconds"] >= 0.45 and cost["rounds"] >= 3


@slow
def test_saved_outputs_are_held_against_the_good_release(knobs):
    code = """
    import numpy
    if knobs.__version__ == '2.0' and knobs.threads > 1 and knobs.isa == 'wide':
        os.abort()
    numpy.save(os.environ['REPROGRID_OUTPUTS'] + '/y.npy', numpy.full(4, 1.0 if knobs.isa == 'wide' else 9.0))
    """
    found = explained(knobs, code, "{kind: crash}", "--good", "1.0")
    assert workarounds(found) == [("threads", "1")]
    assert (found["cures"][0]["compared_with"], effects(found)["KNOBS_ISA"]) == ("knobs 1.0", "changed")


@slow
def test_a_model_without_a_reference_is_never_called_right(workspace):
    with (workspace.root / "containers/toy/sdk.yaml").open("a") as file:
        file.write("switches: [{setting: SAFE, values: 1, env: true}]")
    import numpy as np

    model = (
        "import os\ndef infer(feeds):\n    return {'y': feeds['x']} if 'SAFE' in os.environ else os.abort()"
    )
    np.savez(workspace.write("scenarios/case/model.toy", model).with_name("x.npz"), x=np.ones(2))
    scenario = "model: model.toy\ninputs: x.npz\nfailure: {kind: crash}\nmatrix: [{sdk: toy}]"
    workspace.write("scenarios/case/scenario.yaml", scenario)
    found = explain(workspace)
    assert (workarounds(found), workarounds(found, "unconfirmed")) == ([], [("SAFE", "1")])
    assert "compared with nothing" in found["unconfirmed"][0]["doubt"]


@slow
def test_exit_statuses(workspace):
    workspace.script("import os\nos.environ['REPROGRID_RELEASE'] == '1.0' and os.abort()", row="sdk: toy")
    assert "declares no switches" in explain(workspace, "case", "1.0")["stopped"]
    assert workspace.cli("explain", "case", "--release", "2.0").status == 1
    assert workspace.cli("explain", "none", "--release", "2.0").status == 2


@slow
def test_triage_names_a_cure_that_holds_for_the_original_too(knobs):
    fault = "assert knobs.__version__ == '1.0' or 'Pass5' not in session.passes, 'bad sum'\n"
    knobs.write("report.py", f"{START}print('starting')\n{fault}")
    result = knobs.cli("triage", "report.py", "--sdk", "knobs", "--release", "2.0", "-o", "out", "--json")
    assert workarounds(result.cells[-1]) == [("disabled", "Pass5")], result
    readme = (knobs.root / "out/README.md").read_text()
    assert "## Cause\n\nThe failure needs the pass Pass5." in readme
    assert 'disabled=["Pass5"]' in readme.partition("## Workaround")[2]
    assert json.loads(knobs.cli("report", "--format", "json").out)["causes"]


@slow
def test_an_optimiser_of_a_real_release_and_its_lines_pasted_into_a_script(workspace):
    workspace.gallery("ort-pad-avgpool")
    found = explain(workspace, "ort-pad-avgpool", ORT_BAD, "--good", ORT_GOOD)
    first, broadest = found["cures"][0], found["cures"][-1]
    assert (first["value"], broadest["value"]) == ("Pad_Fusion", "ORT_DISABLE_ALL")
    assert first["compared_with"] and (first["costs"] or "busy" in first["unmeasured"])
    script = """
import numpy, onnxruntime
sess_options = onnxruntime.SessionOptions()
{}
session = onnxruntime.InferenceSession("model.onnx", sess_options, providers=["CPUExecutionProvider"],
{}
)
(x,) = session.get_inputs()
(y,) = session.run(None, {{x.name: numpy.ones(x.shape, "float32")}})
if y.min() == 1:  # the zeros of the padding were not counted
    print("wrong")
"""
    scenario = f"build: build.py\nscript: run.py\nfailure: {WRONG}\nmatrix: [{{sdk: onnxruntime}}]"
    workspace.write("scenarios/ort-pad-avgpool/scenario.yaml", scenario)
    verdicts = []
    for pasted in (("", ""), (broadest["how"], ""), ("", first["how"])):
        workspace.write("scenarios/ort-pad-avgpool/run.py", script.format(*pasted))
        verdicts.append(workspace.run("ort-pad-avgpool", "--release", ORT_BAD).cell["verdict"])
    assert verdicts == ["reproduced", "pass", "pass"]


@slow
def test_a_method_of_opencvs_net(workspace):
    workspace.gallery("cv-conv-add-shared")
    assert workarounds(explain(workspace, "cv-conv-add-shared", CV_GOOD)) == [("enableFusion", "False")]


@slow
def test_a_no_go_leads_to_cause_and_workaround_in_one_command(workspace):
    folder = workspace.root / "models"
    folder.mkdir()
    subprocess.run([sys.executable, ROOT / "scenarios/ort-pad-avgpool/build.py"], cwd=folder, check=True)
    decided = workspace.cli(
        "signoff", "onnxruntime", "models", "--baseline", ORT_GOOD, "--candidate", ORT_BAD
    )
    command = shlex.split(re.search("reprogrid (triage .*)", decided.out)[1])
    result = workspace.cli(*command)
    assert "Workaround: disabled_optimizers = Pad_Fusion" in result.out, result
    readme = (workspace.root / command[command.index("-o") + 1] / "README.md").read_text()
    assert "## Cause" in readme and 'disabled_optimizers=["Pad_Fusion"]' in readme
    assert "Workaround: disabled_optimizers = Pad_Fusion" in workspace.cli("report").out


@slow
def test_openvinos_switches_also_hold_under_auto(workspace):
    script = f"""
        import openvino as ov
        core = ov.Core()
        compiled = core.compile_model(core.read_model({RELU}, b""), "AUTO", {{}})
        assert compiled.get_runtime_model() is None
    """
    row = f"sdk: openvino, releases: {OV_BAD}"
    workspace.script(script, "{kind: exception, log: AssertionError}", row=row)
    found = effects(explain(workspace, "case", OV_BAD))
    assert (found["INFERENCE_PRECISION_HINT"], found["INFERENCE_NUM_THREADS"]) == ("same", "same")


@slow
def test_opencv_5_cannot_turn_its_fusion_off(workspace):
    script = f"""
        import cv2, numpy as np
        net = cv2.dnn.readNetFromONNX(np.frombuffer({RELU}, np.uint8))
        net.setInput(np.ones(1, "f"))
        assert net.forward() == 0
    """
    workspace.script(script, "{kind: exception, log: AssertionError}", row="sdk: opencv, releases: 5.1.0.95")
    found = effects(explain(workspace, "case", "5.1.0.95"))
    assert (found["enableFusion"], found["enableWinograd"]) == ("ignored", "same")
