"""Sign-offs of MiniLM on busy cores: against a copy of its own build, and against one with 20% more work."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from _timing import BIN, REPROGRID, table, timed

RELEASE = "1.21.1"
MORE_WORK = """
def _with_more_work(run):
    import hashlib, time

    def longer(*arguments, **keywords):
        began = time.thread_time()
        outputs = run(*arguments, **keywords)
        end = began + 1.2 * (time.thread_time() - began)
        while time.thread_time() < end:
            hashlib.md5(bytes(4096))
        return outputs

    return longer


InferenceSession.run = _with_more_work(InferenceSession.run)
"""

CANDIDATES = {"copy": "\n# a copy\n", "slower": MORE_WORK}  # what each adds to the package


def prepare(folder: Path, model: Path | None) -> None:
    tool = [BIN / "uv", "tool", "run"]
    if not model:
        hub = ["--from", "huggingface_hub", "hf", "download", "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"]
        timed([*tool, *hub, "--local-dir", folder / "hub"])
    (folder / "minilm.onnx").write_bytes((model or folder / "hub/onnx/model.onnx").read_bytes())
    fetch = ["download", "--no-deps", "--only-binary=:all:", "--python-version=3.11"]
    timed([*tool, "pip", *fetch, "-d", folder / "baseline", f"onnxruntime=={RELEASE}"])
    (wheel,) = folder.glob("baseline/*.whl")
    for name, more in CANDIDATES.items():
        (folder / name).mkdir()
        with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(folder / name / wheel.name, "w") as new:
            for each in old.infolist():
                is_package = each.filename == "onnxruntime/__init__.py"
                new.writestr(each, old.read(each) + more.encode() * is_package, zipfile.ZIP_STORED)


def sign_off(folder: Path, candidate: str, *more: str) -> tuple[str, float, dict]:
    """Its decision and seconds, and the figures of an inference on one thread."""
    (wheel,) = folder.glob(f"{candidate}/*.whl")
    with tempfile.TemporaryDirectory() as results:
        builds = ["--baseline", RELEASE, "--candidate", wheel, "--results", results, "-o", "found.json"]
        command = [REPROGRID, "signoff", "onnxruntime", "minilm.onnx", *builds, *more]
        seconds = timed(command, allowed=(0, 1, 3), cwd=folder)
    found = json.loads((folder / "found.json").read_text())
    if not (compared := found["findings"][0]["comparison"]):
        sys.exit(f"nothing was timed: {found['reasons']}")
    figures = next(e for e in compared["figures"] if (e["phase"], e["threads"]) == ("inference", 1))
    if not more:
        pairs = (new / old for old, new in zip(figures["baseline"], figures["candidate"], strict=True))
        said = f"{candidate}: {found['decision']} in {seconds:.0f} s; {' '.join(map('{:.3f}'.format, pairs))}"
        print(said, *(each["detail"] for each in found["findings"]), file=sys.stderr)
    return found["decision"], seconds, figures


def row(folder: Path, candidate: str, count: int) -> list[object]:
    decisions, seconds, figures = zip(*(sign_off(folder, candidate) for _ in range(count)), strict=True)
    ratios = [each["ratio"] for each in figures]
    return [
        len(os.sched_getaffinity(0)),
        {"copy": "A copy", "slower": "20% more work"}[candidate],
        ", ".join(f"{n} {name}" for name, n in Counter(decisions).items()),
        f"{min(ratios):.2f}× to {max(ratios):.2f}×",
        f"{statistics.mean(len(each['baseline']) for each in figures):.1f}",
        f"{statistics.median(seconds):.0f} s ({max(seconds):.0f} s)",
    ]


def measure(folder: Path, asked: argparse.Namespace) -> list[list[object]]:
    with ExitStack() as spinning:
        for _ in range(asked.spinners):
            spinner = spinning.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            spinning.callback(spinner.kill)
        return [row(folder, name, count) for name in CANDIDATES if (count := getattr(asked, name))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copy", type=int, default=40, help="sign-offs against the copy")
    parser.add_argument("--slower", type=int, default=20, help="sign-offs against the build with more work")
    parser.add_argument("--spinners", type=int, default=3, help="other processes, on the same cores")
    parser.add_argument("--cores", type=int, nargs="+", default=[2, 1], help="one set of rows for each")
    parser.add_argument("--model", type=Path, help="MiniLM's model.onnx, if it is here already")
    asked, cores, rows = parser.parse_args(), sorted(os.sched_getaffinity(0)), []
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name), asked.model)
        for candidate in filter(vars(asked).get, CANDIDATES):
            sign_off(folder, candidate, "--max-slowdown", "100")  # installs it
        for count in asked.cores:
            os.sched_setaffinity(0, cores[:count])
            rows += measure(folder, asked)
    table(("Cores", "Candidate", "Decisions", "Ratios", "Pairs, on average", "Median time (longest)"), *rows)
