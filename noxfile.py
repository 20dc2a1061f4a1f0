"""The project's sessions. `python3 bootstrap.py -l` lists them; a nox of your own works too."""

import json
import sys
from collections import Counter, defaultdict
from importlib.metadata import distributions
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
sys.path[:0] = [str(ROOT), str(ROOT / "harness")]

from bootstrap import ensure_venv  # noqa: E402

from reprogrid.nox import add_sessions  # noqa: E402

nox.options.default_venv_backend = "none"

add_sessions(ROOT, python=ensure_venv)


def tool(session: nox.Session, name: str, *arguments: str) -> None:
    session.log(" ".join([name, *arguments]))
    session.run(ensure_venv().with_name(name), *arguments, external=True, log=False)


@nox.session(default=False)
def demo(session: nox.Session) -> None:
    """Watch a real segfault and a real wrong result come and go across OpenCV releases."""
    releases = ["4.7.0.72", "4.8.1.78", "4.9.0.80", "4.10.0.84", "5.0.0.93"]
    tool(
        session,
        "reprogrid",
        "run",
        "cv-reduce-const-segv",
        "cv-stack-reducesum",
        *(f"--release={r}" for r in releases),
    )


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests that fit in a few minutes."""
    tool(session, "pytest", "-n", "3", *session.posargs)


@nox.session(default=False)
def unit(session: nox.Session) -> None:
    """Run the tests that use no network and start no process, in seconds."""
    tool(session, "pytest", "-n", "2", "-m", "unit", *session.posargs)


@nox.session(default=False)
def coverage(session: nox.Session) -> None:
    """Run the tests, and give line and branch coverage by package. Arguments after `--` are pytest's."""
    data = ROOT / ".coverage-data"
    tool(session, "coverage", "erase")
    try:
        tool(session, "coverage", "run", "-m", "pytest", *(session.posargs or ["-n", "3"]))
    finally:
        tool(session, "coverage", "combine", "--quiet")
        tool(session, "coverage", "json", "--quiet", "-o", str(data / "report.json"))
        print_by_package(data / "report.json")


def print_by_package(report: Path) -> None:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, file in json.loads(report.read_bytes())["files"].items():
        folders = Path(name.rpartition("reprogrid/")[2]).parent.parts
        for key in ("covered_lines", "num_statements", "covered_branches", "num_branches"):
            for row in (folders[0] if folders else "(top level)", "all"):
                totals[row][key] += file["summary"][key]
    print(f"{'package':<16}{'lines':>8}{'covered':>9}{'branches':>10}{'covered':>9}")
    for row in sorted(totals, key=lambda each: (each == "all", each)):
        lines, branches = totals[row]["num_statements"], totals[row]["num_branches"]
        run = totals[row]["covered_lines"] / lines if lines else 1
        taken = totals[row]["covered_branches"] / branches if branches else 1
        print(f"{row:<16}{lines:>8}{run:>9.0%}{branches:>10}{taken:>9.0%}")


@nox.session(default=False)
def slow(session: nox.Session) -> None:
    """Run the slow tests: long searches, Caffe, TensorFlow, and the whole gallery under both runners."""
    tool(session, "pytest", "-m", "slow", *session.posargs)


@nox.session(default=False)
def gpu(session: nox.Session) -> None:
    """Run every check that needs an NVIDIA GPU, and say which hold. `-- --help` lists the options."""
    # A machine that is offline cannot set up .venv, and need not if nox runs beside reprogrid.
    python = sys.executable if any(distributions(name="reprogrid")) else ensure_venv()
    session.run(python, "tests/gpu", *session.posargs, external=True, log=False)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure speed against peers. Name benchmarks after `--` to run only those."""
    for name in session.posargs or sorted(path.stem for path in (ROOT / "benchmarks").glob("[!_]*.py")):
        tool(session, "python", f"benchmarks/{name}.py")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style everywhere, and types and layering in the source."""
    tool(session, "ruff", "check", ".")
    tool(session, "ruff", "format", "--check", ".")
    tool(session, "mypy")
    tool(session, "lint-imports")
