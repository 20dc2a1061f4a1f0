"""The tutorial works word for word: its commands are taken from the page, and print what the page shows."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import ROOT

PAGE = ROOT / "docs/tutorial.md"


@dataclass(frozen=True)
class Step:
    command: str
    shown: tuple[str, ...] = ()

    @property
    def status(self):
        said = re.search(r"# exits with (\d+)$", self.command)
        return int(said[1]) if said else 0


def steps(page):
    """An `sh` block is pasted whole. In a `console` block, each `$` line is followed by its output."""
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
def test_the_page_goes_from_a_report_to_a_sign_off():
    verbs = [
        step.command.split()[1] for step in steps(PAGE.read_text()) if step.command.startswith("reprogrid")
    ]
    assert list(dict.fromkeys(verbs)) == ["new", "run", "triage", "explain", "signoff", "report"]


@pytest.mark.slow
def test_the_tutorial_works_word_for_word(tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    activated = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    wrong = []
    for step in steps(PAGE.read_text()):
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
    for name in ("bug/minimal.py", "signoff.html", "report.html"):
        assert (folder / name).stat().st_size
    report = (folder / "bug/README.md").read_text()
    assert "Pad_Fusion" in report.partition("## Cause")[2].partition("## Workaround")[2]
