import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import ROOT
from reprogrid.verdict.judge import Criteria, Judgement, combine, judge
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.signature import normalise, without_source
from reprogrid.verdict.symptoms import FailureSpec

pytestmark = pytest.mark.unit


def failure_spec(log=(), **fields):
    return FailureSpec(log=[log] if isinstance(log, str) else log, **fields)


SEGV = failure_spec(kind="crash", signal="SIGSEGV")
WRONG = (Difference(inference=6, output="y", kind="shape", text="y has shape (1,), not (2,)"),)


def log(name):
    return (ROOT / f"tests/logs/{name}.log").read_text()


def crash(signal="SIGSEGV", **more):
    return Observation(ending="signal", signal=signal, exit_code=None, **{"phase": "load"} | more)


def raised(message, kind="RuntimeError", **more):
    return Observation(
        exit_code=1, exception_type=kind, exception=message, log=message, **{"phase": "load"} | more
    )


def verdict(seen, *failures, **more):
    return judge(seen, Criteria(failures=failures, **more)).verdict


@pytest.mark.parametrize(
    ("seen", "failure", "expected"),
    [
        (Observation(finished=True), SEGV, "pass"),
        (crash(), SEGV, "reproduced"),
        (crash("SIGABRT"), SEGV, "different"),
        (Observation(exit_code=139, script="run.py"), SEGV, "different"),
        (Observation(exit_code=0, finished=False), SEGV, "different"),
        (Observation(finished=True, differences=WRONG), SEGV, "different"),
        (crash(phase="import"), SEGV, "error"),
        (crash(phase="start"), SEGV, "error"),
        (crash("SIGKILL"), failure_spec(kind="crash"), "error"),
        (crash(phase="import"), failure_spec(kind="crash", phase="import"), "reproduced"),
        (crash(differences=WRONG), failure_spec(kind="wrong-result", phase="inference 6"), "reproduced"),
        (crash(differences=WRONG), failure_spec(kind="wrong-result", phase="inference"), "reproduced"),
        (
            Observation(finished=True, differences=WRONG),
            failure_spec(kind="wrong-result", phase="inference 1"),
            "different",
        ),
        (Observation(ending="hang", phase="import"), failure_spec(kind="hang"), "error"),
        (
            Observation(ending="hang", phase="inference 12"),
            failure_spec(kind="hang", phase="inference 1"),
            "different",
        ),
        (
            Observation(finished=True, growth_mib=101),
            failure_spec(kind="memory", growth_mib=100),
            "reproduced",
        ),
        (Observation(finished=True, growth_mib=99), failure_spec(kind="memory", growth_mib=100), "pass"),
        (
            Observation(ending="memory", growth_mib=9),
            failure_spec(kind="memory", growth_mib=100),
            "different",
        ),
        (raised("No space left on device"), failure_spec(kind="exception"), "error"),
        (
            raised("no module x", "ModuleNotFoundError", script="run.py"),
            failure_spec(kind="exception", log="x"),
            "error",
        ),
        (
            raised("other", phase="import"),
            failure_spec(kind="exception", phase="import", log="stack"),
            "error",
        ),
        (Observation(script="run.py", log="b\na"), failure_spec(kind="wrong-result", log=("a", "b")), "pass"),
        (
            Observation(script="run.py", log="a\nb"),
            failure_spec(kind="wrong-result", log=("a", "b")),
            "reproduced",
        ),
        (crash(script="run.py", log="a"), failure_spec(kind="wrong-result", log="a"), "different"),
        (crash(), failure_spec(kind="crash", frame="Forward"), "blocked"),
    ],
)
def test_verdicts(seen, failure, expected):
    assert verdict(seen, failure) == expected


def test_another_device_is_an_error_even_if_it_crashes_as_reported():
    assert verdict(crash(device="cpu"), SEGV, device="cuda") == "error"
    assert verdict(Observation(finished=True, device="cpu"), SEGV, device="cuda") == "error"


def test_a_known_failure_does_not_hide_a_new_one():
    leak = Criteria(failures=(failure_spec(kind="memory", growth_mib=50),))
    both = judge(Observation(finished=True, growth_mib=99, differences=WRONG), leak)
    assert (both.verdict, both.signature) == (
        "reproduced",
        "memory growth in run; also wrong shape in inference",
    )
    assert judge(Observation(finished=True, growth_mib=99), leak).signature == "memory growth in run"


def test_accept_excuses_only_that_error():
    assert verdict(raised("division by zero"), SEGV, accept="by zero") == "pass"
    assert verdict(raised("bad shape"), SEGV, accept="by zero") == "different"
    assert verdict(raised("division by zero", differences=WRONG), SEGV, accept="by zero") == "different"
    assert verdict(raised("division by zero", phase="import"), SEGV, accept="by zero") == "error"
    assert verdict(crash("SIGFPE", log="by zero"), SEGV, accept="by zero") == "different"


def test_accept_looks_only_at_the_error_that_ended_the_attempt():
    later = raised("bad shape").replace(log="warning: division by zero\nRuntimeError: bad shape")
    assert verdict(later, SEGV, accept="by zero") == "different"
    assert verdict(later.replace(causes=("division by zero",)), SEGV, accept="by zero") == "different"
    quits = Observation(script="run.py", exit_code=2, log="division by zero\nout of patience\n")
    assert verdict(quits, SEGV, accept="by zero") == "different"
    assert verdict(quits, SEGV, accept="patience") == "pass"


@pytest.mark.parametrize(
    "quoting",
    [
        '  File "run.py", line 3, in <module>\n    say("MISMATCH")\n    ^^^\n',
        '  |   File "run.py", line 3, in f\n  |     say(\n  |         "MISMATCH")\n',
        'run.py:3: RuntimeWarning: overflow\n  say("MISMATCH")\n',
    ],
)
def test_quoted_source_is_not_part_of_the_log(quoting):
    assert "MISMATCH" not in without_source(quoting + "KeyError: 1\n")
    assert without_source(quoting + "ValueError: MISMATCH\n").endswith("\nValueError: MISMATCH\n")


def test_outputs_that_were_compared_with_nothing_are_not_called_right():
    seen = Observation(finished=True, uncompared="no reference can run the model")
    assert verdict(seen, failure_spec(kind="wrong-result")) == "blocked"
    assert judge(seen, Criteria(failures=[SEGV])).uncompared == seen.uncompared
    refused = raised("by zero", uncompared=seen.uncompared)
    assert judge(refused, Criteria(failures=[SEGV], accept="by zero")).uncompared is None


def test_real_logs():
    stall = failure_spec(kind="wrong-result", log="Exiting due to training data stall")
    assert verdict(Observation(script="run.py", log=log("tf-data-stall")), stall) == "reproduced"
    assert (
        verdict(Observation(script="run.py", log=log("tf-data-stall").partition("Exiting")[0]), stall)
        == "pass"
    )
    facenet = crash(log=log("openvino-facenet"))
    assert verdict(facenet, failure_spec(kind="crash", frame="mkldnn_memory_get_data_handle")) == "reproduced"
    assert verdict(facenet, failure_spec(kind="crash", frame="GetBlob")) == "different"
    assert verdict(facenet, failure_spec(kind="crash", frame="Loading model")) == "different"


def test_the_signature_outlasts_a_change_of_class_paths_and_lines():
    tail = "itr != node_args.end() was false. Attempting to get index by a name which does not exist:x"
    function = (
        "int onnxruntime::graph_utils::GetIndexFromName(const onnxruntime::Node&, const std::string&, bool)"
    )
    builds = [
        raised(
            f"[ONNXRuntimeError] : {code} : Exception during initialization: {place} {function} {tail}", kind
        )
        for kind, code, place in [
            ("RuntimeException", "6 : RUNTIME_EXCEPTION", "/onnxruntime_src/core/graph/graph_utils.cc:30"),
            ("Fail", "1 : FAIL", "/build/graph_utils.cc:29"),
        ]
    ]
    assert {judge(each, Criteria()).signature for each in builds} == {f"exception in load: {tail}"}
    assert normalise("label is too far") != normalise("bad combination")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 2**48),
    st.integers(1, 9999),
    st.from_regex(r"(/[a-z]{1,8}){1,4}", fullmatch=True),
    st.floats(0, 99),
)
def test_no_signature_holds_an_address_path_line_or_timing(address, line, path, seconds):
    message = f"{path}/conv.cpp:{line}: bad tensor at {address:#x} from {path} after {seconds:.2f}s"
    assert normalise(message) == "bad tensor at ADDRESS from PATH after N"


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("pass reproduced different error", "reproduced"),
        ("pass different error", "different"),
        ("pass error pass", "error"),
        ("pass blocked", "blocked"),
        ("pass pass", "pass"),
    ],
)
def test_a_cell_passes_only_if_every_attempt_does(verdicts, expected):
    assert combine([Judgement(verdict=each) for each in verdicts.split()]).verdict == expected
