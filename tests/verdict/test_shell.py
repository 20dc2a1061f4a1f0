"""What failed under a shell, from the words of real shells and tools."""

import pytest

from reprogrid.verdict.observation import Observation
from reprogrid.verdict.shell import as_its_programs
from reprogrid.verdict.site import Site, same_site

pytestmark = pytest.mark.unit


def traceback(error, top="<module>", file="/env/site-packages/tool/main.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in {top}\n{error}\n'


def ended(status, stderr, stdout="", goes_on=True):
    return as_its_programs(
        Observation(script="run.sh", exit_code=status, log=stderr + stdout), stderr, goes_on=goes_on
    )


@pytest.mark.parametrize(
    ("status", "stderr", "signal"),
    [
        (139, "", "SIGSEGV"),
        (0, "Segmentation fault (core dumped)\ndone\n", "SIGSEGV"),
        (0, "/w/run.sh: line 3:  4121 Aborted                 tool --fuse\n", "SIGABRT"),
        (1, "run.sh: line 2: 77 Floating point exception./app\n", "SIGFPE"),
        (2, "make: *** [Makefile:4: check] Bus error\n", "SIGBUS"),
        (1, "Aborted!\n", None),
        (0, "this would be a Segmentation fault\n", None),
    ],
)
def test_a_childs_death_is_a_crash(status, stderr, signal):
    seen = ended(status, stderr)
    assert (seen.signal, seen.ending) == (signal, "signal" if signal else "exit")


def test_an_uncaught_cpp_exception_keeps_its_message():
    seen = ended(
        134, "terminate called after throwing an instance of 'Ort::Exception'\n  what():  bad rank\nAborted\n"
    )
    assert (seen.signal, seen.exception) == ("SIGABRT", "bad rank")


def test_the_first_step_that_dies_gives_the_exception_and_not_its_caller():
    chained = traceback("KeyError: 'x'", "load") + "\nDuring handling of the above exception, another:\n\n"
    wrapper = traceback("subprocess.CalledProcessError: Command 'tool' returned non-zero exit status 1.")
    seen = ended(1, chained + traceback("tool.errors.Fail: no such opset", "_run_module_as_main") + wrapper)
    assert (seen.exception_type, seen.exception) == ("Fail", "no such opset")


def test_a_traceback_counts_with_status_0_only_if_it_ended_a_scripts_step():
    assert not ended(0, traceback("ValueError: bad")).ran_through
    assert not ended(0, "", stdout=traceback("ValueError: bad")).ran_through
    assert ended(0, traceback("ValueError: logged and handled", "retry")).ran_through
    assert ended(0, traceback("ValueError: bad"), goes_on=False).ran_through


def test_a_tools_own_failing_import_is_its_failure_and_a_missing_module_is_not():
    own = ended(1, traceback("ImportError: cannot import name 'float8' from 'onnx'"))
    assert (own.exception_type, own.last_words) == (
        None,
        "ImportError: cannot import name 'float8' from 'onnx'",
    )
    assert ended(1, "/env/bin/python: No module named onnxsim\n").exception_type == "ModuleNotFoundError"


@pytest.mark.parametrize(
    ("stderr", "stdout", "said"),
    [
        ("the corner is 2, not 1\n", "version 1.2, mean 0.5\n", "the corner is 2, not 1"),
        ("load: error: bad tensor 'q'\nmain: failed to load\n", "", "load: error: bad tensor 'q'"),
        ("warning: failed to lock memory\n", "MISMATCH at 3\nbye\n", "MISMATCH at 3"),
        ("bad size\nmake: *** [Makefile:2: run] Error 1\n", "", "bad size"),
        ("", "", ""),
    ],
)
def test_the_error_is_the_programs_own(stderr, stdout, said):
    assert ended(1, stderr, stdout).exception == said


@pytest.mark.parametrize(
    ("status", "stderr"),
    [
        (127, "run.sh: line 1: llama-cli: command not found\n"),
        (0, "run.sh: 2: llama-cli: not found\ndone\n"),
        (127, "run.sh: line 2: ./app: No such file or directory\n"),
        (126, "run.sh: line 2: ./app: Permission denied\n"),
        (2, 'run.sh: 4: Syntax error: "fi" unexpected\n'),
        (125, ""),
    ],
)
def test_what_never_started_neither_passes_nor_fails(status, stderr):
    assert ended(status, stderr).ending == "broken"


def test_a_class_may_gain_a_prefix_but_two_kernels_stay_two():
    def site(*functions):
        return Site(functions=functions)

    old = site("SchemaConverter::_visit_pattern", "SchemaConverter::visit", "build_grammar")
    assert same_site(old, site("common_schema_converter::_visit_pattern", "common_schema_converter::visit"))
    assert not same_site(site("MatMul::Compute", "Execute"), site("FusedMatMul::Compute", "Execute"))
    assert not same_site(site("Conv::Run", "Conv::Compute"), site("Pool::Run", "Pool::Compute"))
