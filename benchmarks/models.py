"""The sign-off of ONNX's 1,282 node tests, against ONNX's own runner on the same two releases."""

import json
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from _timing import BIN, REPROGRID, table, timed

SUITE = "onnx==1.16.2"
REGRESSION = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# A baseline and a candidate, with the models that get worse, if those are known.
PAIRS = {("1.20.1", "1.21.1"): [REGRESSION], ("1.18.1", "1.19.2"): None}
NO_GO = ("unusable", "regression", "changed", "drifted", "slower", "more-memory")
RUNNER = """
import unittest

import onnx.backend.test
import onnxruntime.backend

tests = onnx.backend.test.BackendTest(onnxruntime.backend, __name__).include("_cpu$")
suite = unittest.defaultTestLoader.loadTestsFromTestCase(tests.test_cases["OnnxBackendNodeModelTest"])
result = unittest.TextTestRunner().run(suite)
assert result.testsRun - len(result.skipped) == 1282
"""


def peer_python(release: str, root: Path) -> Path:
    python = root / release / "bin/python"
    timed([BIN / "uv", "venv", "--python", sys.executable, root / release])
    timed(
        [
            BIN / "uv",
            "pip",
            "install",
            "--compile-bytecode",
            "--python",
            python,
            SUITE,
            f"onnxruntime=={release}",
        ]
    )
    return python


def with_cpu(run: Callable[[], float]) -> tuple[float, float]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return run(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(releases: tuple[str, str], root: Path) -> list[str]:
    pythons = [peer_python(each, root) for each in releases]
    (models,) = (root / releases[0]).glob("lib/*/site-packages/onnx/backend/test/data/node")
    shutil.copytree(models, root / "node", dirs_exist_ok=True)
    shutil.rmtree(root / "cache/workloads", ignore_errors=True)  # so that every model is new to it
    env = os.environ | {"REPROGRID_CACHE": str(root / "cache")}

    def signoff(path: str) -> float:
        builds = ["--baseline", releases[0], "--candidate", releases[1]]
        command = [REPROGRID, "signoff", "onnxruntime", path, *builds, "-o", "found.json", "-o", "found.html"]
        shutil.rmtree(root / "results", ignore_errors=True)
        return timed(command, allowed=(0, 1, 3), cwd=root, env=env)

    signoff("node/test_abs")  # installs both releases
    peer = with_cpu(lambda: sum(timed([python, "-c", RUNNER], cwd=root) for python in pythons))
    ours = with_cpu(lambda: signoff("node"))
    findings = json.loads((root / "found.json").read_text())["findings"]
    worse = {each["scenario"].split("/")[1]: each["outcome"] for each in findings if each["outcome"] in NO_GO}
    print(
        f"{releases[1]} against {releases[0]}: {dict(Counter(each['outcome'] for each in findings))}; {worse}"
    )
    times = [f"{wall:.1f} s ({cpu:.0f} s)" for wall, cpu in (peer, ours)]
    row = [" to ".join(releases), *times, f"{ours[0] / peer[0]:.2f}×", f"{os.getloadavg()[0]:.1f}"]
    print(*row, "Ran alone:", *ran_alone(root / "results"), flush=True)
    if PAIRS.get(releases) not in (None, list(worse)):
        sys.exit(f"the sign-off should have found only {PAIRS[releases]}")
    return row


def ran_alone(results: Path) -> list[str]:
    records = [json.loads(line) for file in results.glob("*/cells.jsonl") for line in file.open()]
    attempts = [(each["scenario"], attempt) for each in records for attempt in each["observations"]]
    return sorted({name for name, attempt in attempts if attempt["started"] == "fresh"})


if __name__ == "__main__":
    pairs = [(sys.argv[1], sys.argv[2])] if sys.argv[1:] else PAIRS
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(pair, Path(scratch)) for pair in pairs]
    table(("Releases", "ONNX's runner", "reprogrid", "Ratio", "Load"), *rows)
