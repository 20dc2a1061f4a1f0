"""Start-up time, and how time and memory grow from 1,000 to 10,000 cells."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _timing import BIN, REPROGRID, ROOT, medians, table, timed


def start_up(folder: Path) -> None:
    (folder / "noxfile.py").write_text("import nox\n@nox.session\ndef one(session): pass")
    times = medians(
        {
            "python": lambda: timed([sys.executable, "-c", ""]),
            "help": lambda: timed([REPROGRID, "--help"]),
            "nox": lambda: timed([BIN / "nox", "-l"], cwd=folder),
            "ours": lambda: timed([BIN / "nox", "-l"], cwd=ROOT),
        },
        15,
    )
    pairs = [
        ("`reprogrid --help`", "help", "an idle Python", "python"),
        ("`nox -l`", "ours", "a noxfile of one session", "nox"),
    ]
    table(
        ("Command", "Time", "Peer", "Peer's time", "Our own time"),
        *(
            (name, f"{times[a]:.3f} s", peer, f"{times[b]:.3f} s", f"{times[a] - times[b]:.3f} s")
            for name, a, peer, b in pairs
        ),
    )


def scale(folder: Path, cells: int) -> tuple[float, float]:
    """Seconds and peak MiB of the harness, for cells that each start a Python and do nothing."""
    for place in ("scenarios/idle", "containers/python"):
        (folder / place).mkdir(parents=True, exist_ok=True)
    (folder / "containers/python/sdk.yaml").write_text(f"sources: [{{interpreter: {sys.executable}}}]")
    (folder / "scenarios/idle/run.py").write_text("")
    params = f"{{a: {list(range(100))}, b: {list(range(cells // 100))}}}"
    scenario = f"script: run.py\nfailure: {{kind: crash}}\nmatrix: [{{sdk: python, params: {params}}}]"
    (folder / "scenarios/idle/scenario.yaml").write_text(scenario)
    started = time.perf_counter()
    process = subprocess.Popen(
        [REPROGRID, "run"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the run of {cells} cells failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start_up(Path(scratch))
        sizes = {cells: scale(Path(scratch), cells) for cells in (1000, 10_000)}
    table(
        ("Cells", "Time", "Per cell", "Peak memory"),
        *(
            (f"{n:,}", f"{seconds:.1f} s", f"{1000 * seconds / n:.1f} ms", f"{mib:.0f} MiB")
            for n, (seconds, mib) in sizes.items()
        ),
    )
