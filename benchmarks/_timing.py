"""Timing whole commands. Peers take turns within one run, so that a noisy moment hits both."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
REPROGRID = BIN / "reprogrid"
OPENCV = ["4.5.5.64", "4.6.0.66", "4.7.0.72", "4.8.1.78", "4.9.0.80", "4.10.0.84"]
OPENCV += ["4.11.0.86", "4.12.0.88", "4.13.0.92", "4.14.0.94", "5.0.0.93", "5.1.0.95"]
OPENCV_SCENARIOS = ["cv-conv-add-shared", "cv-reduce-const-segv", "cv-reducemean-threads"]
OPENCV_SCENARIOS += ["cv-stack-reducesum", "cv-winograd-memory"]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def timed(command: Sequence[str | Path], allowed: Sequence[int] = (0,), **options: object) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, **options)
    seconds = time.perf_counter() - started
    if done.returncode not in allowed:
        sys.exit(
            f"{' '.join(map(str, command))} exited with {done.returncode}:\n"
            f"{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return seconds


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    times = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in contenders}


def table(*rows: Sequence[object]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
