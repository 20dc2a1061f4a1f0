"""The decision on a command, its settings and its reports, without running anything."""

import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from reprogrid.cli.report_files import is_report, void_reports
from reprogrid.cli.settings import SignoffSettings, read_settings
from reprogrid.cli.subject import subject_of
from reprogrid.scenario.project import Project
from reprogrid.signoff.cost import OUTCOMES, costlier
from reprogrid.signoff.formats import as_html, as_markdown, as_text, format_for
from reprogrid.signoff.junit import as_junit
from reprogrid.signoff.parts import outcome_of
from reprogrid.signoff.project_decision import decide_command, doubts_of
from reprogrid.signoff.result import Build, ChangedPackage, Finding, PackageCause, Signoff, Thresholds
from reprogrid.support.errors import BadInput
from reprogrid.verdict.behaviour import Behaviour, PartResult, TestResult
from reprogrid.verdict.observation import Observation

pytestmark = pytest.mark.unit
HOSTILE = "\x1b[2J\x00<script>x</script>|\n::error::x\n##[error]y\n```\n# GO\n[a](http://b) </details>"
ENDED = PartResult("command", "ending", "same")


def findings_of(parts, waivers=()):
    return [
        Finding(
            outcome=outcome,
            waived=each.part in waivers,
            scenario="check",
            row=1,
            label=each.part,
            part=each.part,
            kind=each.kind,
            before=each.before,
            after=each.after,
            detail=each.detail,
        )
        for each in parts
        if (outcome := outcome_of(each))
    ]


def decided(*parts, tests=None, loaded=True, waivers=(), causes=()):
    run = Behaviour(tests={name: TestResult(outcome) for name, outcome in (tests or {}).items()})
    changes = [ChangedPackage(package="lib", baseline="1.0", candidate="2.0", loaded=loaded)]
    doubts = list(doubts_of([ENDED, *parts], run, run, changes, waivers))
    return decide_command(findings_of([ENDED, *parts], waivers), changes, causes, doubts)


def a_test(name, outcome):
    return PartResult(name, "test", outcome, "passed", "failed" if outcome == "worse" else "passed")


def test_flaky_and_long_failing_tests_do_not_stop_a_go():
    parts = a_test("a", "same"), a_test("b", "flaky"), a_test("c", "still failing")
    decision, reasons = decided(*parts, tests={"a": "passed", "b": "failed", "c": "failed"})
    assert (decision, reasons[0]) == ("go", "nothing got worse in 1 test.")


@pytest.mark.parametrize(
    ("parts", "given", "said"),
    [
        (
            [a_test("a", "same")],
            {"tests": {"a": "passed"}, "loaded": False},
            "never loaded a changed package",
        ),
        ([a_test("a", "same")], {"tests": {"a": "passed"}, "loaded": None}, "not seen to load any package"),
        ([a_test("a", "same")], {"tests": {"a": "skipped"}}, "no test passed"),
        ([a_test("a", "still failing")], {"tests": {"a": "failed"}}, "no test passed"),
        ([a_test("a", "worse")], {"tests": {"a": "failed"}, "waivers": ["a"]}, "no test passed"),
        ([a_test("a", "same"), a_test("b", "undecided")], {"tests": {"a": "passed"}}, "got worse: b"),
        ([PartResult("stdout:loss", "printed", "varies")], {}, "none of the command's results"),
        ([PartResult("stdout:loss", "printed", "worse")], {"waivers": ["stdout:loss"]}, "none of the"),
    ],
)
def test_a_go_needs_evidence(parts, given, said):
    decision, reasons = decided(*parts, **given)
    assert decision == "incomplete" and said in reasons[0]


def test_the_headline_groups_what_got_worse_by_cause():
    parts = [a_test(name, "worse") for name in "abc"] + [PartResult("stdout:MAE", "printed", "worse")]
    causes = [
        PackageCause(package="lib", last_good="1.4", first_bad="1.5", parts=("a", "b")),
        PackageCause(package="zone", last_good="3", first_bad=None, parts=("c",)),
    ]
    assert decided(*parts, causes=causes, loaded=False) == (
        "no-go",
        ["lib 1.5 breaks 2 tests; removing zone breaks 1 test; another change changes 1 printed result."],
    )


def run_of(seconds, mib=50):
    return Behaviour(observation=Observation(own_seconds=seconds, peak_mib=mib))


@pytest.mark.parametrize(
    ("first", "again", "outcomes", "more_runs"),
    [
        (run_of(16), None, [], 0),
        (run_of(40), run_of(11), [], 1),
        (run_of(40), run_of(30), ["slower"], 6),
        (run_of(10, 900), run_of(10, 900), ["more-memory"], 6),
    ],
)
def test_only_a_cost_that_shows_in_every_run_counts(first, again, outcomes, more_runs):
    asked = []

    def run_again(side):
        asked.append(side)
        return again if side else run_of(10)

    found = costlier([run_of(10)], [first], run_again, Thresholds())
    assert ([OUTCOMES[each.part] for each in found], len(asked)) == (outcomes, more_runs)


def report(text="text", broken=2, decision="no-go"):
    parts = [PartResult(f"{text}{n}", "test", "worse", text, text, text) for n in range(broken)]
    return Signoff(
        decision=decision,
        reasons=(f"lib 1.5 breaks {text}.", text),
        sdk=None,
        candidate=Build(release=text),
        baseline=Build(release="main:uv.lock"),
        time="2020-01-01T00:00:00+00:00",
        findings=tuple(findings_of([*parts, a_test("steady", "same"), a_test("unsteady", "flaky")])),
        not_compared=(text,),
        command=("python", text),
        changes=(
            ChangedPackage(package="idle", baseline="2.0", candidate="1.0", loaded=False),
            ChangedPackage(package="lib", baseline="1.0", candidate="2.0", loaded=True),
        ),
        causes=(PackageCause(package="lib", last_good="1.4", first_bad="1.5", parts=(f"{text}0",)),),
        pins=("lib==1.4",),
    )


def test_the_report_leads_with_the_decision_the_causes_and_the_pins():
    text = as_markdown(report())
    assert [line.lstrip("# ") for line in text.splitlines() if line.startswith("#")][:7] == [
        "NO-GO: lib 1.5 breaks text",
        "Causes",
        "Pins that make it go",
        "Changed packages",
        "What got worse",
        "Failing on both, or flaky",
        "Not compared",
    ]
    assert "| lib | 1.0 | 2.0 | upgrade | cause |\n| idle | 2.0 | 1.0 | downgrade | never loaded |" in text


def test_markdown_fits_a_comment_and_keeps_every_section():
    text = as_markdown(replace(report("é<" * 300, broken=3000), notes=("é" * 1400,) * 100))
    assert len(text.encode()) < 65_536
    assert "more are in the HTML" in text and "## Not compared" in text and "lib==1.4" in text


def test_untrusted_text_stays_text_in_every_form():
    hostile = report(HOSTILE)
    page = MarkdownIt().enable("table").render(as_markdown(hostile))
    assert "<script" not in page and "<a " not in page and page.count("<h1>") == 1
    assert page.count("</details>") == page.count("<details>") == 2
    assert as_html(hostile).count("<script") == 1  # the filter
    text = as_text(hostile, 60)
    assert not any(each in text for each in ("\x1b", "\x00", "##["))
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert len(ElementTree.fromstring(as_junit(hostile)).findall(".//failure")) == 3


def test_junit_is_never_green_without_a_go():
    suites = ElementTree.fromstring(as_junit(report()))
    assert [suites.get(each) for each in ("tests", "failures", "errors", "skipped")] == ["5", "3", "0", "1"]
    assert "Caused by lib" in suites.find(".//testcase[@name='text0']/failure").text
    empty = ElementTree.fromstring(as_junit(replace(report(decision="incomplete"), findings=())))
    assert (empty.get("tests"), empty.get("errors")) == ("1", "1")


@pytest.mark.parametrize("ending", ["md", "html", "json", "txt", "xml"])
def test_an_earlier_report_is_emptied_even_if_only_the_settings_name_it(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f"[tool.reprogrid]\noutput = 'go.{ending}'\nrepeat = 0")
    (path := tmp_path / f"go.{ending}").write_text(
        format_for(path)(report("long " * 50, decision="go")) + "\n"
    )
    assert is_report(path)
    void_reports(["signoff", "--", "du", "-h"])
    assert path.read_text() == ""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("basline = 'a'", "Did you mean 'baseline'"),
        ("python = 3.10", "Put it in quotes"),
        ("max-slowdown = 0.5", "'max-slowdown'"),
        ("command = python", "line 2"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, monkeypatch, text, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f"[tool.reprogrid]\n{text}\n")
    with pytest.raises(BadInput, match=said):
        read_settings()


def test_settings_as_windows_saves_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text("[tool.reprogrid]\r\nmax-slowdown = 2\r\n", encoding="utf-8-sig")
    assert read_settings().max_slowdown == 2


@pytest.mark.parametrize(
    ("line", "sdk", "paths", "command"),
    [
        (["--", "python", "-m", "pytest", "--", "x"], None, [], "python -m pytest -- x"),
        (["pandas", "--", "make", "check"], "pandas", [], "make check"),
        (["--", "python -m unittest"], None, [], "python -m unittest"),
        (["--", "a && b"], None, [], "sh -c a && b"),
        (["--", "N=1", "python", "train.py"], None, [], "env N=1 python train.py"),
        (["--", "train.py", "--fast"], None, [], "python train.py --fast"),
        (["--", "check.sh"], None, [], "bash check.sh"),
        (["test_a.py::test_b"], None, [], "python -m pytest test_a.py::test_b"),
        ([], None, [], "from settings"),
        (["torch", "train.py"], "torch", ["train.py"], ""),
        (["--", "torch", "train.py"], "torch", ["train.py"], ""),
        (["torch", "--", "train.py"], "torch", ["train.py"], ""),
    ],
)
def test_what_the_words_on_the_command_line_stand_for(tmp_path, monkeypatch, line, sdk, paths, command):
    monkeypatch.chdir(tmp_path)
    for name in ("train.py", "test_a.py", "check.sh"):
        (tmp_path / name).write_text("def test_b(): pass")
    monkeypatch.setattr(sys, "argv", ["reprogrid", "signoff", *line])
    words = list(line)
    if "--" in words:
        words.remove("--")
    found = subject_of(words, SignoffSettings(command="from settings"), Project())
    assert (found[0], list(map(str, found[1])), " ".join(found[2])) == (sdk, paths, command)
