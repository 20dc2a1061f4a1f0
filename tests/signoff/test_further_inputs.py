"""What the first inputs do not show: another size, the other branch, an output with nothing in it."""

import shlex

import numpy as np
import onnx
import pytest

from helpers import ORT_BAD, ORT_FIXED
from reprogrid.execution.further import uncompared
from reprogrid.formats.workload import Output, Workload
from reprogrid.verdict.verdicts import OutputComparison

# An SDK that doubles, with a line for its fault.
PROBE = """
    import os

    def import_sdk():
        return os.environ["REPROGRID_RELEASE"]

    def load(context):
        is_bad = import_sdk() == "2.0"
        context.ran_on("cpu")

        def infer(feeds):
            x = feeds["x"]
            y = 2 * x
            {}
            return dict(y=y)

        return infer
"""
DOUBLE = "(float[batch,sequence] x) => (float[batch,sequence] y) { y = Add (x, x) }"
# Pad before AveragePool is wrong on ORT_BAD.
POOLED = """(float[1,3,8,8] x) => (float[1,3,8,8] y) <int64[8] frame = {0,0,1,1,0,0,1,1}, float least = {5}> {
    m = ReduceMean <keepdims = 0> (SOURCE)  c = Greater (m, least)
    y = If (c) <then_branch = a () => (float[1,3,8,8] t) {
                    f = Pad (x, frame)  t = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (f) },
                else_branch = b () => (float[1,3,8,8] e) { e = Neg (x) }> }"""


def save(workspace, name, text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}')
    onnx.save(model, workspace.write(name, ""))


def sign(workspace, *words):
    result = workspace.cli("signoff", *words, "--max-slowdown", "1000", "--json")
    return result.status, result.cell


def doubling(workspace, fault):
    workspace.write("containers/toy/probe.py", PROBE.format(fault))
    save(workspace, "m.onnx", DOUBLE)
    return sign(workspace, "toy", "m.onnx", "--baseline", "1.0", "--candidate", "2.0")


def triaged(workspace, command):
    result = workspace.cli(*shlex.split(command)[1:], "--json")
    assert result.status == 0, result.err
    return result.cell


def test_only_a_size_that_the_baseline_takes_can_be_a_regression(workspace):
    status, signoff = doubling(workspace, "assert len(x) != 3 and not (is_bad and x.shape[1] > 128), x.shape")
    (finding,) = signoff["findings"]
    assert (status, finding["outcome"]) == (1, "regression")
    assert "(1, 131)" in finding["candidate"]["summary"]


@pytest.mark.slow
def test_a_size_that_neither_build_takes_is_left_out_and_the_others_still_count(workspace):
    status, signoff = doubling(workspace, "assert len(x) != 3; y[:, 128:] *= 1 + is_bad")
    (finding,) = signoff["findings"]
    assert (status, finding["outcome"]) == (1, "drifted")
    assert "also at [1, 131]" in finding["comparison"]["inputs"]
    assert any("x [3, 37]" in each for each in signoff["not_compared"])


@pytest.mark.slow
def test_a_size_that_neither_build_takes_is_no_regression(workspace):
    assert doubling(workspace, "x.shape[1] % 2 and os.abort()")[0] == 0


@pytest.mark.slow
def test_a_failure_at_one_size_is_a_regression_that_triages(workspace):
    status, signoff = doubling(workspace, "assert not (is_bad and x.shape[1] % 2), 'odd'")
    (finding,) = signoff["findings"]
    assert (status, finding["outcome"]) == (1, "regression")
    assert "odd" in triaged(workspace, finding["triage"])["signature"]


@pytest.mark.slow
def test_triage_finds_a_wrong_size_without_a_good_release(workspace):
    workspace.write("containers/toy/probe.py", PROBE.format("y[:, x.shape[1] // 8 * 8 :] *= 1 + is_bad"))
    save(workspace, "m.onnx", DOUBLE)
    found = triaged(workspace, "reprogrid triage m.onnx --sdk toy --release 2.0 -o bug")
    assert "wrong" in found["signature"] and found["bundle"]


@pytest.mark.slow
def test_a_real_bug_in_a_branch_is_found_and_a_branch_out_of_reach_is_not_go(workspace):
    save(workspace, "models/reached.onnx", POOLED.replace("SOURCE", "x"))
    save(
        workspace, "models/unreached.onnx", POOLED.replace("SOURCE", "s").replace("m =", "s = Tanh (x)  m =")
    )
    _, signoff = sign(workspace, "onnxruntime", "models", "--baseline", ORT_FIXED, "--candidate", ORT_BAD)
    found = {each["scenario"]: each for each in signoff["findings"]}
    assert found["models/reached.onnx"]["outcome"] == "drifted"
    assert found["models/unreached.onnx"]["outcome"] == "not-measured"
    assert "the then branch of If 'y' was not compared" in found["models/unreached.onnx"]["detail"]


@pytest.mark.slow
def test_a_model_that_takes_a_sequence_is_triaged_whole(workspace):
    text = """(seq(float[1,3,8,8]) x) => (float[1,3,8,8] y)
        <int64[8] frame = {0,0,1,1,0,0,1,1}, int64 n = {1}> {
        e = SequenceAt (x, n)  f = Pad (e, frame)
        y = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (f) }"""
    save(workspace, "m.onnx", text)
    found = triaged(workspace, f"reprogrid triage m.onnx --sdk onnxruntime --release {ORT_BAD} -o bug")
    assert "wrong values" in found["signature"] and found["bundle"]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("steps", "more", "result"),
    [
        ([{"y": np.zeros(0)}, {"y": np.zeros((0, 4))}], {}, "no-numbers"),
        ([{"y[]": np.zeros(0)}], {}, "no-numbers"),
        ([{"y": np.zeros(0)}, {"y": np.zeros(1)}], {}, "identical"),
        ([{"y[0]": np.zeros(1)}], {}, "identical"),
        ([{"y": np.zeros(0)}], {"expected": ({"y": "y.npy"},)}, "identical"),
        ([{"y": np.zeros(0)}], {"declared": (Output("y", shape=(0,)),)}, "identical"),
    ],
)
def test_an_output_that_is_always_empty_was_not_compared_unless_it_should_be(tmp_path, steps, more, result):
    workload = Workload(key="k", folder=tmp_path, **more)
    (found,) = uncompared(workload, steps, [OutputComparison(name="y", result="identical")])
    assert found.result == result


@pytest.mark.unit
@pytest.mark.parametrize(("kept", "names"), [(None, ["never"]), ([1], ["never"]), ([2], ["never", "once"])])
def test_a_branch_counts_only_if_both_builds_ran_inputs_that_take_it(tmp_path, kept, names):
    workload = Workload(key="k", folder=tmp_path, branches={"never": (), "once": (0, 1)})
    assert [each.name for each in uncompared(workload, [], [], kept)] == names
