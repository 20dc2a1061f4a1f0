"""Reports about any package, whose code only prints, leaks, is tests, command lines, or C or C++."""

import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import reprogrid
from reprogrid.drafting import render
from reprogrid.drafting.create import create
from reprogrid.drafting.facts import known_in_reports
from reprogrid.drafting.releases import releases_told
from reprogrid.drafting.report import read_draft
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import built_in_sdks

FORMS = Path(__file__).with_name("forms")
# The SDK, the release that fails and the one that works; the failure; and what is left to a person.
EXPECTED = {
    "scipy-prints": ("scipy 1.17.0 1.16.3", {"kind": "wrong-result", "than": "1.16.3"}, []),
    "pandas-form": (
        "pandas 2.2.0",
        {"kind": "wrong-result", "log": r'^\s*\{"n":\{"0":3\.0,"1":null\}\}\s*$'},
        [],
    ),
    "numpy-leak": ("numpy 2.4.0 2.3.5", {"kind": "memory", "leak_mib": 20}, []),
    "sklearn-traceback": (
        "scikit-learn 1.5.1 1.4",
        {"kind": "exception", "log": "ufunc isnan not supported for the input types"},
        [],
    ),
    "transformers-upgrade": (
        "transformers 4.50.0 4.49.0",
        {"kind": "exception", "log": "the attention mask has too few dimensions"},
        [],
    ),
    "rare-package": ("quantile-sketch 0.9.2", {"kind": "crash", "signal": "SIGSEGV"}, []),
    "opencv-tests": (
        "opencv 4.13.0.90 4.12.0.88",
        {"kind": "wrong-result", "test": "test_geometry.py::TestBoxes::test_angle"},
        [],
    ),
    "llama-command": ("conda:llama.cpp 8224 8606", {"kind": "crash", "signal": "SIGSEGV"}, []),
    "ort-command": (
        "onnxruntime 1.20.1",
        {"kind": "exception", "log": "Incomplete symbolic shape inference"},
        [],
    ),
    "shell-script": (
        "conda:ffmpeg 7.1.1 7.0.2",
        {"kind": "exception", "log": "Failed to configure output pad on the scale filter"},
        ["script"],
    ),
    "ort-cpp": (
        "conda:onnxruntime-cpp 1.20.1 1.16.3",
        {"kind": "wrong-result", "log": "the first value is"},
        ["script"],
    ),
    "scipy-form": ("scipy 1.17.1 1.17.0", {"kind": "crash", "signal": "SIGSEGV"}, []),
    "numpy-form": ("numpy 2.3.0 2.2.6", {"kind": "wrong-result", "than": "2.2.6"}, []),
    "pandas-unittest": (
        "pandas 2.2.0 2.1.4",
        {"kind": "wrong-result", "test": "test_report.py::T::test_json"},
        [],
    ),
    "bare-command": ("conda:llama.cpp 8224 8606", {"kind": "crash", "signal": "SIGSEGV"}, []),
    "c-unfenced": ("conda:zstd 1.5.6", {"kind": "crash", "signal": "SIGABRT"}, []),
}


def text_of(name):
    return (FORMS / f"{name}.txt").read_text()


def draft_of(text):
    return read_draft("case", text, None, None, None, known_in_reports(built_in_sdks()))


def reading(draft):
    failure = yaml.safe_load(render.scenario_yaml(draft, str))["failure"]
    return " ".join(filter(None, [draft.sdk, draft.release, draft.than])), failure, list(draft.gaps)


def new(workspace, name, **given):
    return create(Project(workspace.root), name, log=str(FORMS / f"{name}.txt"), **given)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_form_is_read_and_nothing_that_it_says_is_asked_for(name):
    draft = draft_of(text_of(name))
    assert (reading(draft), draft.device) == (EXPECTED[name], "cpu")
    asked = " ".join(draft.questions)
    assert not any(word in asked for word in ("Which SDK", "which release", "device", "code or command"))
    assert ("earlier release" in asked) == (draft.than is None)
    quoted = "".join(f"> {line}\n" for line in text_of(name).splitlines())
    assert reading(draft_of(quoted)) == EXPECTED[name]


@pytest.mark.unit
@pytest.mark.parametrize(
    "words",
    [
        "It fails with scipy 1.19.2. It worked on 1.18.1.",
        "SciPy 1.19.2 crashes, but 1.18.1 is fine",
        "Works on 1.18.1 and fails on 1.19.2",
        "I upgraded scipy from 1.18.1 to 1.19.2, on Python 3.11.4 with numpy 1.26.4.",
        "scipy==1.19.2 fails. Downgrading to 1.18.1 helps.",
        "With scipy 1.19.2 it takes 1.5 seconds and crashes. The last good version was 1.18.1.",
        "scipy 1.19.2 crashes with numpy 2.0.1. 1.18.1 was right.",
    ],
)
def test_the_release_that_worked_is_told_from_the_one_that_fails(words):
    assert releases_told([words], "scipy") == (["1.19.2"], ["1.18.1"])


@pytest.mark.unit
def test_a_name_that_is_only_imported_is_never_taken_for_a_package():
    assert draft_of("It segfaults\n```python\nimport utils\nutils.run()\n```").sdk is None


@pytest.mark.unit
@pytest.mark.parametrize(
    ("pasted", "lines"),
    [
        ("```sh\npip install x\ncd ~/work\nffmpeg -i a -f null -\n```", "ffmpeg -i a -f null -"),
        ("```\n% /opt/x/bin/ffmpeg -v 1\nffmpeg: it broke\n```", "ffmpeg -v 1"),
        ("I run `ffmpeg -v 1` and it dies.", "ffmpeg -v 1"),
        ("This works:\n```\nffmpeg -v 0\n```\nThis fails:\n```\nffmpeg -v 1\n```", "ffmpeg -v 1"),
        ("```bash\nffmpeg -x 'a\nb'\nAborted\n```", "ffmpeg -x 'a\nb'"),
        (
            "```\n$ cat > a.txt <<E\n> x\n> E\n$ ffmpeg -i a.txt\n```",
            "set -e\ncat > a.txt <<E\nx\nE\nffmpeg -i a.txt",
        ),
        (
            "```\n#!/bin/sh\nif x -a; then\n  ls\nfi\nif y; then z; \nfi\n```\n```\n$ sh bug.sh\n```",
            "if x -a; then\n  ls\nfi\nif y; then z;\nfi",
        ),
    ],
)
def test_command_lines_lose_their_prompts_output_and_set_up(pasted, lines):
    program = draft_of(f"A title\n\n{pasted}\n").program
    assert (program.files, program.reads) == ({"run.sh": f"#!/bin/bash\n{lines}\n"}, ())


def test_a_server_is_left_to_a_person_and_its_log_is_no_command():
    draft = draft_of(text_of("llama-server"))
    assert [each.program for each in draft.program.commands] == ["llama-server", "curl"]
    assert (draft.release, draft.device) == ("7880", "cuda")
    assert "GGML_ASSERT" in draft.finding.log[0]
    assert "starts a server" in draft.gaps["script"] and "Q4_K_M.gguf" in draft.gaps["script"]


@pytest.mark.unit
def test_a_build_line_loses_the_reporters_folders():
    program = draft_of(text_of("ort-cpp")).program
    assert program.keys["compile"] == (
        "g++ pool.cc -std=c++17 -O1 -lonnxruntime -I$PREFIX/include/onnxruntime "
        "-I$PREFIX/include/onnxruntime/core/session -o pool"
    )
    assert program.files["run.sh"] == "#!/bin/bash\n./pool\n"


@pytest.mark.unit
def test_what_a_program_prints_on_every_run_is_not_its_failure():
    draft = draft_of(text_of("ort-cpp").replace("return 1;", "").replace("It was right on 1.16.3.", ""))
    assert "check" in draft.gaps


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(st.sampled_from(sorted(EXPECTED)), st.data())
def test_a_report_cut_anywhere_gives_a_draft(name, data):
    text = text_of(name)
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    draft = draft_of(text[:start] + text[end:] + "x")
    assert draft.finding or "failure" in draft.gaps
    assert yaml.safe_load(render.scenario_yaml(draft, str))["matrix"]
    assert not any("/" in each or not each for each in render.code_files(draft, str))


def test_every_form_gives_a_valid_scenario(workspace):
    for name in EXPECTED:
        for script in new(workspace, name).folder.glob("*.sh"):
            subprocess.run(["bash", "-n", script], check=True)
    rows = {name: Project(workspace.root).scenario(name).rows[0] for name in EXPECTED}
    assert (rows["numpy-leak"].watch, rows["numpy-leak"].passes) == (10, "2.3.5")
    assert (rows["sklearn-traceback"].repeat, rows["sklearn-traceback"].requires) == (20, ("pandas==2.2.2",))
    assert rows["ort-command"].requires == ("onnx==1.17.0", "sympy")
    assert not (workspace.root / "containers/scipy").exists()


def test_a_model_is_copied_under_the_name_that_the_program_gives_it(workspace):
    created = new(workspace, "ort-cpp", model=workspace.write("mine.onnx", "weights"))
    assert ((created.folder / "model.onnx").read_text(), created.draft.gaps) == ("weights", {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("scipy-prints", ["reproduced"]),
        ("pandas-form", ["reproduced"]),
        ("numpy-leak", ["pass", "reproduced"]),
        ("opencv-tests", ["pass", "reproduced"]),
    ],
)
def test_a_draft_reproduces_a_real_bug_as_it_is(workspace, name, verdicts):
    new(workspace, name)
    records = sorted(reprogrid.run(name, project=workspace.root).records, key=lambda each: each.release)
    assert [each.verdict for each in records] == verdicts
