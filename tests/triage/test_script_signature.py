"""What is learnt from one failure, judged on others."""

import random
import re
import traceback

import pytest

from reprogrid.execution.jobs import criteria
from reprogrid.formats.workload import Workload
from reprogrid.scenario.model import Row
from reprogrid.support.errors import BadInput, Blocked
from reprogrid.triage.mistakes import refuse_mistake
from reprogrid.triage.own_code import frames_of
from reprogrid.triage.script_signature import failures_of
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import without_source

pytestmark = pytest.mark.unit

SDK = "def fail(text, kind=RuntimeError):\n    raise kind(text)\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs code in this process, and gives what an attempt would have seen."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("reprogrid.support.patterns._CAN_BACKTRACK", re.compile("(?!)"))  # no searcher
    script = tmp_path / "train.py"

    def observe(code, log=""):
        script.write_text(code)
        exec(compile(SDK, "/env/site-packages/sdk.py", "exec"), scope := {})
        try:
            exec(compile(code, str(script), "exec"), scope)
        except Exception as error:
            stack = traceback.format_exc()
            raised = {"exception_type": type(error).__name__, "exception": str(error), "python_stack": stack}
            return Observation(script=str(script), exit_code=1, log=log + without_source(stack), **raised)
        return Observation(script=str(script), log=log)

    observe.workload = Workload(key="", folder=tmp_path, script=script.name)
    return observe


def learnt(seen, run):
    frames = frames_of(seen, run.workload)
    row = Row(sdk="sdk", failure=next(failures_of(seen, frames[-1] if frames else None)))
    return lambda other: judge(other, criteria(row))


@pytest.mark.parametrize(
    "message",
    [
        "f'{site}: spread {x}, spreadsheet {y}'",
        "'%s: spread %r, spreadsheet %r' % (site, x, y)",
        "'{}: spread {}, spreadsheet {}'.format(site, x, y)",
        "site + ': spread ' + str(x) + ', spreadsheet ' + str(y)",
    ],
)
def test_an_assert_is_known_by_its_constant_words_whatever_the_values(run, message):
    draw = random.Random(1)

    def failing():
        values = [draw.choice([float("nan"), -1e300, 2, "west bay"]) for _ in range(3)]
        return run(f"site, x, y = {str(values[0])!r}, {str(values[1:])!r}, 0\nassert False, {message}")

    verdict = learnt(failing(), run)
    found = {(each.verdict, each.signature) for each in (verdict(failing()) for _ in range(8))}
    assert found == {("reproduced", "wrong-result in run: spreadsheet")}
    assert verdict(run("assert False, 'spread, spreadsheet'")).verdict == "reproduced"
    assert verdict(run("assert False, 'the mean differs from the spreadsheet'")).verdict == "different"
    assert verdict(run("pass", log="spread 1, spreadsheet 1\n")).verdict == "pass"


@pytest.mark.parametrize(
    "prefix",
    [
        "INTERNAL: ",
        "FAILED_PRECONDITION: Buffer Definition Event: ",
        "An error arose while the plan was run: ",
    ],
)
def test_an_sdks_error_is_one_bug_under_any_prefix_number_or_class(run, prefix):
    advice = "\\n\\nSet this variable and run it again for much more information on every error"
    verdict = learnt(run(f"fail('{prefix}Unsupported number of sorted inputs: 17{advice}')"), run)
    again = verdict(run("fail('UNKNOWN: Unsupported number of sorted inputs: 26', ValueError)"))
    assert (again.verdict, again.signature) == (
        "reproduced",
        "exception in run: Unsupported number of sorted inputs",
    )
    assert verdict(run(f"fail('{prefix}No module named compiler{advice}')")).verdict == "different"


def test_a_bare_assert_does_not_stand_for_any_other_error(run):
    verdict = learnt(run("assert 1 == 2"), run)
    found = [verdict(run(code)).verdict for code in ("assert 0", "assert 0, 'why'", "1 / 0", "import absent")]
    assert found == ["reproduced", "different", "different", "error"]


def test_a_line_that_is_printed_either_way_counts_only_with_the_exit_status(run):
    ended = Observation(script="train.py", exit_code=1, log="largest error 3.5\n")
    verdict = learnt(ended, run)
    assert verdict(ended.replace(log="largest error nan\n")).signature == verdict(ended).signature
    assert verdict(ended).verdict == "reproduced"
    assert verdict(ended.replace(exit_code=0)).verdict == "pass"
    assert verdict(run("1 / 0", log=ended.log)).verdict == "different"


@pytest.mark.parametrize(
    ("code", "log", "message"),
    [
        ("x = 1\nif x\n", "", "train.py, line 2: Python 3.11 finds a syntax error: expected ':'"),
        ("import helpers_of_mine", "", "line 1 imports 'helpers_of_mine', which is neither"),
        ("from json import gone", "", "an import fails"),
        ("open('data/' + 'x.csv')", "", "line 1 needs the file 'data/x.csv'"),
        ("import numpy\nnumpy.loadtxt('x.txt')", "", "line 2 needs the file 'x.txt'"),
        ("fail('The provided filename net.pt does not exist', ValueError)", "", "needs the file 'net.pt'"),
        ("name = 'cat.png'\nNone.shape", "imread_('cat.png'): can't open/read file\n", "the file 'cat.png'"),
        ("print(lerning_rate)", "", "a mistake of its own: NameError"),
        ("fail('Torch not compiled with CUDA enabled', AssertionError)", "", "needs a GPU"),
    ],
)
def test_a_mistake_is_named(run, code, log, message):
    with pytest.raises((BadInput, Blocked), match=message):
        refuse_mistake(run(code, log), run.workload, "train.py", "sdk 1.0", "3.11")


@pytest.mark.parametrize(
    ("code", "log"),
    [
        ("fail('No such file: ' + '/env/include/' + 'ker' + 'nel.h', FileNotFoundError)", ""),
        ("fail('name of its own', NameError)", ""),
        ("fail('kernel not found for ' + 'aten.add')", ""),
        ("name = 'cache.npz'\nassert False, 'wrong sum'", "cache.npz not found, computing\n"),
        ("name = 'cache.npz'\nfail('bad stride')", "cache.npz not found, computing\n"),
    ],
)
def test_an_sdks_own_error_is_no_mistake(run, code, log):
    assert refuse_mistake(run(code, log), run.workload, "train.py", "sdk 1.0", "3.11") is None


def test_a_message_that_is_one_name_is_kept_though_it_has_digits(run):
    seen, other = (run(f"fail({name!r}, AttributeError)") for name in ("FLOAT8E4M3FN", "INT4"))
    row = Row(sdk="", failure=next(failures_of(seen, None)))
    assert [judge(each, criteria(row)).verdict for each in (seen, other)] == ["reproduced", "different"]
