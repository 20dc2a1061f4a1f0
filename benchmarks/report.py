"""Build and open reports over large made-up ledgers: python benchmarks/report.py [--records N]

Prints a Markdown table. Exits with 1 if a build takes 10 s or 1 GB, or the page takes 2 s to open.
The records are modelled on the gallery's: half fail, some with stacks, some with several attempts.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from reprogrid.ledger.record import AttemptRecord, Hardware, Installed, Record
from reprogrid.ledger.write import CELLS
from reprogrid.reports.current import current_scenarios
from reprogrid.scenario.project import Project
from reprogrid.verdict.verdicts import Verdict

BUILD_SECONDS, BUILD_MB, OPEN_SECONDS = 10, 1000, 2
SDKS = ("alpha", "beta", "gamma")
ENDINGS = ("html", "md", "xml", "json", "txt")
PACKAGES = ("numpy", "protobuf", "flatbuffers", "sympy", "mpmath", "packaging", "coloredlogs")
MACHINE = Hardware(id="cpu", model="A server CPU", memory_mib=65536, instruction_sets="avx512_vnni " * 19)


@dataclass(frozen=True)
class Shape:
    name: str
    scenarios: int
    releases: int
    runs: int  # of every cell; the rest of the records come from a parameter's values


SHAPES = (
    Shape("all distinct: 500 scenarios × 50 releases", 500, 50, 1),
    Shape("all distinct: a parameter sweep on 1 release", 20, 1, 1),
    Shape("all distinct: 2,000 nightly builds", 10, 2000, 1),
    Shape("history: every cell run 200 times", 20, 25, 200),
)


def write_project(root: Path, shape: Shape, records: int) -> int:
    """Real scenario files, so that checking for stale records is part of the time. Returns the count."""
    for sdk in SDKS:
        (root / "containers" / sdk).mkdir(parents=True)
        (root / "containers" / sdk / "sdk.yaml").write_text(f"sources: [{{image: {sdk}, releases: 1.0}}]\n")
    names = [f"scenario-{number}" for number in range(shape.scenarios)]
    for number, name in enumerate(names):
        folder = root / "scenarios" / name
        folder.mkdir(parents=True)
        (folder / "run.py").write_text(f"print({number})\n")
        (folder / "scenario.yaml").write_text(
            f"title: A failure that somebody reported, number {number}\nscript: run.py\n"
            f"failure: {{kind: crash}}\nmatrix:\n  - {{sdk: {SDKS[number % 3]}, passes: '<1.1'}}\n"
        )
    rows = current_scenarios(Project(root), names).rows
    hashes = [rows[name][1][0] for name in names]
    values = max(1, records // (shape.scenarios * shape.releases * shape.runs))
    chance, written = random.Random(0), 0
    for night in range(shape.runs):
        folder = root / "results" / f"run-{night:04}"
        folder.mkdir(parents=True)
        with (folder / CELLS).open("wb") as file:
            for record in one_run(shape, values, hashes, night, chance):
                file.write(msgspec.json.encode(record) + b"\n")
                written += 1
    return written


def one_run(
    shape: Shape, values: int, hashes: list[str], night: int, chance: random.Random
) -> Iterator[Record]:
    now = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night)
    for number in range(shape.scenarios):
        for value in range(values):
            broke = (number * 7 + value * 3) % max(2, shape.releases)
            for place in range(shape.releases):
                now += timedelta(milliseconds=100)
                sdk, release = SDKS[number % 3], f"1.{place // 4}.{place % 4}"
                inside = (place - broke) % max(2, shape.releases) < max(1, shape.releases // 2)
                verdict: Verdict = "reproduced" if inside else "pass"
                if chance.random() < 0.03:
                    verdict = chance.choice(("different", "error", "blocked"))
                tries = 0 if verdict == "blocked" else 5 if number % 5 == 0 else 1
                attempts = tuple(attempt(verdict, number, release, chance) for _ in range(tries))
                packages = {name: f"{n}.{place // (n + 2)}.0" for n, name in enumerate(PACKAGES)}
                yield Record(
                    scenario=f"scenario-{number}",
                    row=1,
                    sdk=sdk,
                    release=release,
                    params={"size": value} if values > 1 else {},
                    verdict=verdict,
                    attempts=tries,
                    matched=tries if verdict == "reproduced" else 0,
                    signature=attempts[0].signature if attempts else None,
                    summary=attempts[0].summary if attempts else "no cuda device. Attach one.",
                    reported="passes on <1.1",
                    title=f"A failure that somebody reported, number {number}",
                    hash=hashes[number],
                    build=f"{place:016x}",
                    run=f"run-{night:04}",
                    time=now.isoformat(timespec="microseconds"),
                    host="runner-1",
                    hardware=MACHINE,
                    environment=Installed(python="3.11.9", packages=packages | {sdk: release}),
                    limits={"timeout": 60, "threads": 1},
                    observations=attempts,
                )


def attempt(verdict: Verdict, number: int, release: str, chance: random.Random) -> AttemptRecord:
    def lines(how_many: int) -> str:
        """Addresses differ in every process, so no two stacks are the same."""
        base = chance.getrandbits(20) << 24
        library = f"<cache>/environments/sdk-{release}/venv/lib/python3.11/site-packages/sdk/libsdk.so"
        return "".join(
            f"#{n}  0x{base + (n + number) * 48271:016x} in Op{(n * 31 + number) % 97}::Run from {library}\n"
            for n in range(how_many)
        )

    failed = verdict != "pass"
    crashed = failed and number % 3 == 0
    return AttemptRecord(
        verdict=verdict,
        signature=f"SIGSEGV in Kernel{number}::Compute" if failed and verdict != "error" else None,
        summary=f"inference 1: y is off by up to {chance.random():.4f} in 112 of 128 values"
        if failed
        else "",
        phase="inference 1" if failed else "exit",
        seconds=round(chance.uniform(0.1, 2), 3),
        peak_mib=round(chance.uniform(50, 400), 1),
        growth_mib=round(chance.uniform(1, 20), 1),
        sdk_version=release,
        device_id="cpu",
        log=f"logs/{chance.getrandbits(20)}-scenario-{number}-{release}-1.log" if failed else None,
        excerpt=lines(3) if failed else "",
        python_stack=lines(6) if crashed else "",
        native_stack=lines(28) if crashed else "",
    )


def build(root: Path, target: Path) -> tuple[float, float, float]:
    """The real command's seconds, CPU seconds and peak MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "reprogrid", "report", "-o", target], cwd=root)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"reprogrid report -o {target.name} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def open_page(file: Path, chromium: str | None) -> tuple[float, float]:
    """Seconds until the grid is painted in a fresh browser, and then until a cell's details are."""
    from playwright.sync_api import sync_playwright

    painted = """async (selector) => {
        while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    }"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        start = time.perf_counter()
        page.goto(file.as_uri())
        page.evaluate(painted, "main:not([hidden]) .grid .mark")
        opened = time.perf_counter()
        page.evaluate("document.querySelector('.grid .mark').click()")
        page.evaluate(painted, "dialog[open] dl")
        return opened - start, time.perf_counter() - opened


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument(
        "--chromium", default=shutil.which("chromium"), help="Default: on PATH, or Playwright's."
    )
    given = parser.parse_args()
    print("| Ledger | Format | Build, s | CPU, s | Peak, MB | File, MB | Open, s | Open a cell, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    met = True
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as name:
            root = Path(name)
            records = write_project(root, shape, given.records)
            size = sum(file.stat().st_size for file in root.rglob(CELLS)) / 1e6
            title = f"{records:,} records, {size:.0f} MB; {shape.name}"
            for ending in ENDINGS:
                file = root / f"report.{ending}"
                seconds, cpu, peak = build(root, file)
                opening = open_page(file, given.chromium) if ending == "html" else ()
                met &= seconds < BUILD_SECONDS and peak < BUILD_MB and all(t < OPEN_SECONDS for t in opening)
                figures = [f"{seconds:.1f}", f"{cpu:.1f}", f"{peak:.0f}", f"{file.stat().st_size / 1e6:.1f}"]
                figures += [f"{each:.2f}" for each in opening] or ["", ""]
                print(f"| {' | '.join([title, ending, *figures])} |", flush=True)
                title = ""
                file.unlink()
    limits = f"{BUILD_SECONDS} s and {BUILD_MB} MB to build, {OPEN_SECONDS} s to open"
    print(f"\n{'Within' if met else 'NOT within'} the limits: {limits}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
