"""reduce against Polygraphy on four buried bugs, on a hang and on a 1 GB model; triage; bisect.

Arguments choose among the parts: buried, hang, large, bisect.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import onnx
import psutil

from _buried import bury
from _timing import BIN, REPROGRID, ROOT, table, timed
from reprogrid.environments.index_settings import configured
from reprogrid.formats.onnx import walk

CHECK = Path(__file__).with_name("_polygraphy_check.py")
PEER = ["polygraphy==0.53.6", "onnx", "onnx-graphsurgeon", "onnxruntime==1.16.3", "numpy<2"]
OLD_OPENCV = ["opencv-python-headless==4.7.0.72", "onnxruntime==1.16.3", "numpy<2"]
# scenario, how it is buried, release, and what tells Polygraphy that the failure is this one
CASES = [
    ("ort-pad-avgpool", {}, "1.20.1", "--fail-regex=outputs differ"),
    ("ort-transpose-cast-matmul", {"channels": 256}, "1.20.1", "--fail-code=-11"),
    ("ort-fp16-rmsnorm", {"detours": ["x1"]}, "1.27.0", "--fail-regex=Attempting to get index"),
    ("cv-conv-add-shared", {"detours": ["sum", "again"]}, "4.7.0.72", "--fail-regex=outputs differ"),
]
ALONE = """
import sys, numpy, onnxruntime
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], settings)
for _ in range(3):
    session.run(None, {"image": numpy.ones((1, 3, 32, 32), "float32")})
"""


def venv(folder: Path, packages: list[str]) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    env = os.environ | configured(ROOT).for_uv(folder.parent)
    timed([BIN / "uv", "venv", "--python", sys.executable, folder])
    timed(
        [BIN / "uv", "pip", "install", "--compile-bytecode", "--python", folder, *packages],
        env=env,
        cwd=folder,
    )
    return folder / "bin"


def polygraphy(
    host: Path, check: list[str | Path], model: Path, matcher: str, folder: Path
) -> tuple[float, Path]:
    """Its bisect mode, then its linear mode."""
    seconds = 0.0
    for mode in ("bisect", "linear"):
        command = [
            host / "polygraphy",
            "debug",
            "reduce",
            model,
            "-o",
            f"{mode}.onnx",
            "--mode",
            mode,
            matcher,
        ]
        env = os.environ | {"POLYGRAPHY_AUTOINSTALL_DEPS": "0"}
        seconds += timed(
            [*command, "--check", *check, "polygraphy_debug.onnx"],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
        )
        model = folder / f"{mode}.onnx"
    return seconds, model


def ours(project: Path, name: str, *arguments: str | Path) -> float:
    """With environments cached, and nothing else: the model is given a new hash each time."""
    model = project / "scenarios" / name / "model.onnx"
    with model.open("ab") as file:
        file.write(onnx.ModelProto(doc_string=os.urandom(8).hex()).SerializeToString())
    shutil.rmtree(project / "out", ignore_errors=True)
    return timed([REPROGRID, *arguments, "-o", "out"], cwd=project)


def size(model: Path) -> str:
    return f"{len(onnx.load(model).graph.node)} nodes, {model.stat().st_size:,} B"


def reductions(project: Path) -> None:
    host = venv(project / "peer", PEER)
    rows, ratios = [], []
    for name, burial, release, matcher in CASES:
        folder = bury(name, project, **burial)
        sdk = "opencv" if name.startswith("cv") else "onnxruntime"
        checker = venv(project / name, OLD_OPENCV if sdk == "opencv" else [f"onnxruntime=={release}"])
        theirs, result = polygraphy(
            host, [checker / "python", CHECK, sdk], folder / "model.onnx", matcher, project / name
        )
        seconds = statistics.median(
            [ours(project, name, "reduce", name, "--release", release) for _ in range(4)][1:]
        )
        ratios.append(theirs / seconds)
        sizes = [size(each) for each in (folder / "model.onnx", result, project / "out/model.onnx")]
        rows.append(
            (
                name,
                sizes[0],
                f"{sizes[1]}, {theirs:.1f} s",
                f"{sizes[2]}, {seconds:.1f} s",
                f"{ratios[-1]:.1f}×",
            )
        )
    table(
        ("Bug", "Buried in", "Polygraphy", "reprogrid", "Speed-up"),
        *rows,
        ("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}×"),
    )
    name = CASES[0][0]
    triage = [
        "triage",
        project / "scenarios" / name / "model.onnx",
        "--sdk",
        "onnxruntime",
        "--release",
        CASES[0][2],
    ]
    seconds = [ours(project, name, *triage) for _ in range(2)][1]
    print(f"triage of {name}: {size(project / 'out/model.onnx')} in {seconds:.1f} s\n", flush=True)


def hang(project: Path) -> None:
    name, release = "ort-nested-if-load-hang", "1.27.0"
    shutil.copytree(ROOT / "scenarios" / name, project / "scenarios" / name)
    timed([REPROGRID, "run", name, "--release", release, "--release", "1.29.0"], cwd=project)
    seconds = timed([REPROGRID, "reduce", name, "--release", release, "-o", "hang"], cwd=project)
    nodes = len(walk.nodes(onnx.load(project / "hang/model.onnx")))
    python = venv(project / "reader", [f"onnxruntime=={release}"]) / "python"
    timed([python, "repro.py"], allowed=[1], cwd=project / "hang")
    print(f"{name}: {nodes} nodes in {seconds:.0f} s, and repro.py still hangs\n", flush=True)


def large(project: Path) -> None:
    """The peer is the SDK alone, which any reducer must run on the whole model once."""
    name, _, release, _ = CASES[0]
    with ProcessPoolExecutor(1) as apart:  # a child would inherit this process's peak
        model = apart.submit(bury, name, project, channels=768).result() / "model.onnx"
    python = venv(project / "alone", [f"onnxruntime=={release}"]) / "python"
    rows = [
        ("onnxruntime alone, three inferences", *watched([python, "-c", ALONE, model], project)),
        ("`reduce`", *watched([REPROGRID, "reduce", name, "--release", release, "-o", "large"], project)),
    ]
    whole = model.stat().st_size
    table(
        (f"A model of {whole / 1e9:.2f} GB", "Time", "Peak of its own process", "Of the largest process"),
        *((what, f"{s:.0f} s", f"{own / whole:.2f}×", f"{most / whole:.2f}×") for what, s, own, most in rows),
    )


def watched(command: list[str | Path], folder: Path) -> tuple[float, int, int]:
    """Its seconds, its own peak memory, and the highest peak among it and its descendants."""
    started, peaks = time.perf_counter(), {}
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, psutil.Error):
                for each in (process, *process.children(recursive=True)):
                    for kib in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text()):
                        peaks[each.pid] = 1024 * int(kib)
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - started, peaks[process.pid], max(peaks.values())


def bisections(results: Path) -> None:
    """From the middle of each range of the sample run, which is also what the edges are checked against."""
    from reprogrid import read_ledger
    from reprogrid.reports.grid import grids
    from reprogrid.reports.ranges import bad_ranges

    shares = []
    for grid in grids(read_ledger(ROOT / "docs/sample-run").records):
        for line in grid.lines:
            found, first = bad_ranges(line.records), line.records[0]
            if (
                len(found) != 1
                or not first.scenario.startswith(("cv-", "ort-", "ov-"))
                or first.image
                or any(word in first.scenario for word in ("flaky", "slow"))
            ):
                continue
            bad = [each.release for each in line.records if each.verdict == "reproduced"]
            command = [
                REPROGRID,
                "bisect",
                first.scenario,
                "--bad",
                bad[len(bad) // 2],
                "--json",
                "--results",
                results,
            ]
            window = json.loads(
                subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout.splitlines()[-1]
            )
            if (window["first_bad"], window["last_bad"]) != (bad[0], bad[-1]):
                sys.exit(f"{first.scenario}: {window}")
            shares.append(window["tested"] / window["releases"])
    print(f"bisect: {len(shares)} windows right, running {statistics.mean(shares):.0%} of the releases")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"buried": reductions, "hang": hang, "large": large, "bisect": bisections}
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch, part))
