"""What an observed attempt has left in its folder. probes/watching.py is the other side."""

import json
import os
import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reprogrid.runners.attempt import SAVED
from reprogrid.runners.job import Job
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import count
from reprogrid.verdict.behaviour import Behaviour, TestOutcome, TestResult

OUTPUTS = "$REPROGRID_OUTPUTS"  # how the names of the files saved there begin
_BEST_FIRST: tuple[TestOutcome, ...] = ("skipped", "xfailed", "xpassed", "passed", "error", "failed")
# What tools keep for themselves is no result.
_TOOLS_OWN = re.compile(
    r"__pycache__|\.(git|hg|tox|nox|hypothesis|benchmarks|eggs|cache|\w+_cache|ipynb_checkpoints)|htmlcov"
    r"|.*\.(egg-info|pyc|nbi|nbc)|\.coverage(\..*)?|coverage\.(xml|json|lcov)|\.testmondata.*"
)
Note = dict[str, Any]


def read_behaviour(folder: Path, job: Job, keep: Path) -> Behaviour:
    """All but how it ended. Its files are moved to `keep`."""
    notes = list(_notes(folder / "observed/notes"))
    root = Path(f"{folder}/tree{job.task.project}") if job.task.project else folder / "work"
    installed = next((each for each in reversed(notes) if each["note"] == "distributions"), {})
    unobserved = {each["what"]: each["why"] for each in notes if each["note"] == "unobserved"}
    had_python = bool(installed) and any(each["note"] == "python" for each in notes)
    others = sorted(set(_text(folder / "observed/other-pythons").splitlines()))
    if others:
        unobserved[others[0]] = "this Python is not the build's, so it was the same on both"
    elif not had_python:
        unobserved["packages"] = "the command started none of the build's Pythons, or only with -I, -E or -S"
    tests = _tests(notes)
    collected = {name for each in notes if each["note"] == "collected" for name in each["ids"]}
    if left := [name for name in collected if name not in tests and not _is_grouped(name, tests)]:
        unobserved["tests"] = f"{count(len(left), 'test')} did not get to run, such as {min(left)}"
    for stream in ("stdout", "stderr"):
        if (folder / f"{stream}.cut").exists():
            unobserved[stream] = "it was too long, and only its beginning was kept"
    written = dict(_written(folder, job, root))
    recorded = folder / "observed/inferences"
    used = frozenset(installed.get("loaded", ()))
    return Behaviour(
        tests=tests,
        stdout=without_secrets(_text(folder / "stdout.kept")),
        stderr=without_secrets(_text(folder / "stderr.kept")),
        files={
            name: _kept(file, keep / f"files/{n}") for n, (name, file) in enumerate(sorted(written.items()))
        },
        values=dict(_values(notes, folder / "observed", keep / "values")),
        died=_died(notes, [str(root), str(folder), os.path.dirname(job.python)]),
        inferences=_kept(recorded, keep) if recorded.is_dir() else None,
        loaded=used if had_python or used else None,
        versions=installed.get("versions", {}),
        places=(str(root), str(folder)),
        unobserved=unobserved,
    )


def _notes(file: Path) -> Iterator[Note]:
    for line in _text(file).split("\n"):
        with suppress(ValueError):  # cut short by its process's death
            yield json.loads(line)


def _text(file: Path) -> str:
    return file.read_bytes().decode(errors="replace") if file.is_file() else ""


def _is_grouped(name: str, tests: dict[str, TestResult]) -> bool:
    return name.rpartition("@")[0] in tests


def _tests(notes: list[Note]) -> dict[str, TestResult]:
    """A test may be reported more than once: for its fixtures and subtests, or by two steps of a command."""
    tests: dict[str, TestResult] = {}
    running = set()
    for note in notes:
        if note["note"] == "test began":
            running.add(note["id"])
        elif note["note"] == "test ended":
            running.discard(note["id"])
        elif note["note"] == "test":
            result = TestResult(note["outcome"], without_secrets(note["message"]), note["seconds"])
            results = tests.get(note["id"], result), result
            tests[note["id"]] = max(results, key=lambda each: _BEST_FIRST.index(each.outcome))
    return tests | dict.fromkeys(sorted(running), TestResult("error", "its process ended while it ran"))


def _died(notes: list[Note], places: list[str]) -> dict[str, str]:
    found, steps = [], {}
    for note in notes:
        if note["note"] == "died":
            found.append((note["name"], _ending(note["code"])))
        elif note["note"] == "step began":
            steps[note["pid"]] = note["name"]
        elif note["note"] == "step ended" and (name := steps.pop(note["pid"], None)) and note["error"]:
            found.append((name, note["error"]))
    found += [(name, "it crashed or was killed") for name in steps.values()]
    # Paths and numbers such as ports differ from run to run.
    folders = re.compile("|".join([*(re.escape(f"{each}/") + r"(?:tmp\S*)?" for each in places), r"/\S*/"]))
    return {re.sub(r"\d{4,}", "N", folders.sub("", without_secrets(name)))[:200]: how for name, how in found}


def _ending(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-code).name
    return f"exit status {code}"


def _values(notes: list[Note], folder: Path, keep: Path) -> Iterator[tuple[str, object]]:
    for note in notes:
        if note["note"] == "value" and "data" in note:
            yield note["name"], note["data"]
        elif note["note"] == "value" and (folder / note["file"]).is_file():
            yield note["name"], _kept(folder / note["file"], keep)


def _written(folder: Path, job: Job, root: Path) -> Iterator[tuple[str, Path]]:
    yield from ((f"{OUTPUTS}/{file.relative_to(folder / SAVED)}", file) for file in _files(folder / SAVED))
    # An overlay keeps what was changed apart. The rest of the tree has what was written beside the project.
    places = [(folder / "changes", folder / "changes"), (folder / "tree", root)]
    originals = [each for each in (job.task.project, job.copy, *job.task.laid_over) if each]
    for place, top in places if job.task.project else [(root, root)]:
        for file in _files(place, top):
            name = os.path.relpath(file, top)
            if not any(_is_copy(file, Path(each, name)) for each in originals):
                yield name, file


def _files(place: Path, top: Path | None = None) -> Iterator[Path]:
    for parent, folders, names in os.walk(place):
        if top and top.is_relative_to(parent) and top != Path(parent):  # on the way to the project
            folders[:] = [n for n in folders if top.is_relative_to(Path(parent, n)) or not _is_tools(n)]
        elif Path(parent) != top and {"CACHEDIR.TAG", "pyvenv.cfg"} & set(names):
            folders[:], names = [], []
        else:
            folders[:] = [name for name in folders if not _is_tools(name)]
        files = (Path(parent, name) for name in names if not _is_tools(name))
        yield from (file for file in files if not file.is_symlink() and file.is_file())


def _is_tools(name: str) -> bool:
    return bool(_TOOLS_OWN.fullmatch(name))


def _is_copy(file: Path, original: Path) -> bool:
    """One that was written anew has another time, even if its content is the same."""
    with suppress(OSError):
        own, real = file.stat(), original.stat()
        return (own.st_size, own.st_mtime_ns) == (real.st_size, real.st_mtime_ns)
    return False


def _kept(path: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(path, folder / path.name))
