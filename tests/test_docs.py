"""The manual's links lead somewhere, and the commands of its Start pages print what the pages show."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import ROOT

START = ROOT / "docs/start"


@dataclass(frozen=True)
class Step:
    command: str
    shown: tuple[str, ...] = ()

    @property
    def status(self):
        said = re.search(r"# exits with (\d+)$", self.command)
        return int(said[1]) if said else 0


def steps(page):
    """An `sh` block is pasted whole. In a `console` block, each `$` line is followed by its output.

    The tests' own environment takes the place of the section "Install".
    """
    page = re.sub(r"(?ms)^## Install\n.*?(?=^## )", "", page)
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page):
        if language == "sh":
            yield Step(block)
            continue
        assert language == "console" and block.startswith("$ "), f"this block would not be run:\n{block}"
        for part in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = part.splitlines()
            yield Step(command, tuple(shown))


def first_missing(shown, output):
    """Each line that is shown must be a whole line of the output, in order. `...` stands for any text."""
    printed = (" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        if not any(re.fullmatch(pattern, each) for each in printed):
            return line
    return None


@pytest.mark.unit
def test_output_must_match_in_whole_lines_and_in_order():
    assert first_missing(["GO: a", "took ... s"], "GO:  a\nmore\n  took 3 s\n") is None
    assert first_missing(["GO: a"], "NO-GO: a\n") == "GO: a"
    assert first_missing(["one", "two"], "two\none\n") == "two"


@pytest.mark.unit
@pytest.mark.parametrize(
    ("page", "commands"),
    [
        ("project.md", ["signoff"]),
        ("sign-off.md", ["signoff"]),
        ("triage.md", ["triage", "explain", "run", "signoff", "report"]),
    ],
)
def test_a_start_page_has_its_commands(page, commands):
    words = [step.command.split() for step in steps((START / page).read_text())]
    assert list(dict.fromkeys(each[1] for each in words if each[0] == "reprogrid")) == commands


def follow(page, folder):
    activated = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    wrong = []
    for step in steps((START / page).read_text()):
        done = subprocess.run(
            ["bash", "-ec", step.command],
            cwd=folder,
            env=activated,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        print(f"$ {step.command}\n{done.stdout}", flush=True)
        if done.returncode != step.status:
            wrong.append(f"{step.command}: exited with {done.returncode}")
        if missing := first_missing(step.shown, done.stdout):
            wrong.append(f"{step.command}: did not print {missing!r}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
def test_the_project_page_works_word_for_word(tmp_path):
    follow("project.md", tmp_path)
    assert "test_a_bright_image_saturates" in (tmp_path / "signoff.html").read_text()


@pytest.mark.slow
def test_the_sign_off_page_works_word_for_word(tmp_path):
    follow("sign-off.md", tmp_path)
    assert "models/smooth.onnx" in (tmp_path / "signoff.html").read_text()


@pytest.mark.slow
def test_the_triage_page_works_word_for_word(tmp_path):
    follow("triage.md", tmp_path)
    for name in ("bug/minimal.py", "report.html"):
        assert (tmp_path / name).stat().st_size
    report = (tmp_path / "bug/README.md").read_text()
    assert "Pad_Fusion" in report.partition("## Cause")[2].partition("## Workaround")[2]


def prose(page):
    return re.sub(r"(?ms)^ *(`{3,})[^`\n]*\n.*?^ *\1$", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def targets(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        link
        for link, file, anchor in targets(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.unit
def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A script's `env`\n```sh\n# code\n```\n[a](page.md#a-scripts-env) [b](#code) [c](gone.md)"
    )
    assert broken_links(page) == ["#code", "gone.md"]


@pytest.mark.unit
def test_every_relative_link_resolves():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("scenarios/*/README.md")]
    assert not [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]


@pytest.mark.unit
def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert {file for _, file, _ in targets(index)} == set(ROOT.glob("docs/**/*.md")) - {index}


@pytest.mark.unit
def test_every_page_that_the_source_names_exists():
    files = [*ROOT.glob("harness/**/*.py"), *ROOT.glob("containers/*/*.yaml"), *ROOT.glob(".github/**/*.yml")]
    named = {name for file in files for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]
