"""Each report's signature against the seven real logs, and against failures that only look like it."""

import pytest

from helpers import ROOT
from reprogrid.execution.jobs import criteria
from reprogrid.scenario.project import Project
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Observation

# How each reporter's process ended. The logs do not say that.
ABORT = {"ending": "signal", "signal": "SIGABRT", "exit_code": None, "script": "run.py"}
HANG = {"ending": "hang", "phase": "inference 2", "exit_code": None}
ENDINGS = {
    "ncs-resnet10": HANG,
    "ncs-resnet50": HANG,
    "ncs-resnet34-compile": {"phase": "compile", "exit_code": 1},
    "tf-data-stall": {"exit_code": 0, "script": "run.py"},
    "caffe-fcn16s-cuda77": ABORT,
    "caffe-gp100": ABORT,
    "openvino-facenet": {"ending": "signal", "signal": "SIGSEGV", "phase": "inference 1", "exit_code": None},
}
HANGS = {"ncs-resnet10", "ncs-resnet50"}


def log_of(name):
    return (ROOT / f"tests/logs/{name}.log").read_text()


def verdict(name, log, ending=None):
    report = Project(ROOT).scenario(name).rows[0]
    assert report.role == "report"
    return judge(Observation(log=log, **(ending or ENDINGS[name])), criteria(report)).verdict


@pytest.mark.parametrize("name", ENDINGS)
def test_a_signature_matches_its_own_log_and_no_other(name):
    """Each log is also tried with this report's own ending, so that the text alone must decide."""
    matched = {
        other
        for other in ENDINGS
        for ending in (ENDINGS[other], ENDINGS[name])
        if verdict(name, log_of(other), ending) == "reproduced"
    }
    assert verdict(name, log_of(name)) == "reproduced"
    assert matched == (HANGS if name in HANGS else {name})


SET_UP = "I0918 08:44:21.727166  8724 net.cpp:84] Creating Layer conv1\n"
BANNER = "*** Check failure stack trace: ***\n"


def fatal(cause):
    return f"F0918 08:44:21.742789  8724 layer.cu:12] {cause}\n"


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("Cannot use GPU in CPU-only Caffe: check mode.", "different"),
        ("Check failed: error == cudaSuccess (2 vs. 0)  out of memory", "different"),
        ("Check failed: mdb_status == 0 (2 vs. 0) No such file or directory", "different"),
        ("Check failed: error == cudaSuccess (8 vs. 0)  invalid device function", "reproduced"),
        ("Check failed: error == cudaSuccess (209 vs. 0)  no kernel image is available", "reproduced"),
    ],
)
def test_a_visible_cause_decides_the_gp100_verdict(cause, expected):
    assert verdict("caffe-gp100", SET_UP + fatal(cause) + BANNER) == expected
    # Even where the banner cuts a line short, as it did in the report.
    assert verdict("caffe-gp100", SET_UP + fatal(cause) + SET_UP[:-9] + BANNER) == expected


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("(700 vs. 0)  an illegal memory access was encountered", "reproduced"),
        ("(2 vs. 0)  out of memory", "different"),
    ],
)
def test_cuda_errors_match_by_name(error, expected):
    assert verdict("caffe-fcn16s-cuda77", fatal(f"Check failed: error == cudaSuccess {error}")) == expected


def test_a_segfault_in_another_frame_is_not_the_facenet_crash():
    log = log_of("openvino-facenet").replace("mkldnn_memory_get_data_handle", "InferRequest::GetBlob")
    assert verdict("openvino-facenet", log) == "different"


@pytest.mark.parametrize("name", sorted(HANGS))
def test_a_silent_hang_is_not_the_reported_one(name):
    assert verdict(name, log_of(name).partition("E: [ 0]")[0]) == "different"
