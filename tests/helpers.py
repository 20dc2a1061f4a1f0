"""A throw-away project, and the real `reprogrid` command run in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
STANDINS = ROOT / "tests/standins"

# The real releases that the quick tests use. Each one more costs a cold run several seconds.
ORT_OLD, ORT_GOOD, ORT_BAD, ORT_FIXED = "1.16.3", "1.18.1", "1.19.2", "1.21.0"
CV_GOOD, CV_BAD = "4.7.0.72", "4.8.1.78"
OV_BAD = "2023.2.0"

TOY_SDK = f"""
module: toy
probe: probe.py
env: {{PYTHONPATH: "{STANDINS / "toy"}"}}
sources:
  - interpreter: {sys.executable}
    releases: [1.0, 1.1, 2.0]
"""


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def cells(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def cell(self):
        assert len(self.cells) == 1, self
        return self.cells[0]

    def verdicts(self, *keys):
        """Each cell's verdict by release, or by the given keys."""
        keys = keys or ("release",)
        return {c[keys[0]] if len(keys) == 1 else tuple(c[k] for k in keys): c["verdict"] for c in self.cells}


class Workspace:
    def __init__(self, root):
        self.root = root
        (root / "scenarios").mkdir(parents=True)
        self.write("containers/toy/sdk.yaml", TOY_SDK)
        shutil.copy(STANDINS / "toy/probe.py", root / "containers/toy")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def gallery(self, *names):
        for name in names:
            shutil.copytree(ROOT / "scenarios" / name, self.root / "scenarios" / name)

    def script(self, code, failure="{kind: crash}", *, name="case", top="", row="sdk: toy, releases: 1.0"):
        """A script scenario. `top` is further top-level YAML; `row` is the one row's keys."""
        self.write(f"scenarios/{name}/run.py", code)
        text = f"script: run.py\nfailure: {failure}\n{top}\nmatrix:\n  - {{{row}}}\n"
        return self.write(f"scenarios/{name}/scenario.yaml", text)

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [sys.executable, "-m", "reprogrid", *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, *arguments, env=None):
        return finish(self.start(*arguments, env=env))

    def run(self, *arguments, env=None):
        return self.cli("run", "--json", *arguments, env=env)

    def runs_with_cells(self):
        return sum(bool(each.stat().st_size) for each in self.root.glob("results/*/cells.jsonl"))

    def log_of(self, cell, attempt=0):
        return (self.root / "results" / cell["run"] / cell["observations"][attempt]["log"]).read_text()


def finish(process):
    try:
        out, err = process.communicate(timeout=1800)
    finally:
        process.kill()
    assert "Traceback (most recent call last)" not in err, err
    return Result(process.returncode, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def engine_is_present():
    from reprogrid.runners import engine
    from reprogrid.support.errors import Blocked

    try:
        return bool(engine.version())
    except Blocked:
        return False


def leftovers(own_tmp, runner):
    processes = [
        p.pid for p in psutil.process_iter(["cmdline"]) if own_tmp in " ".join(p.info["cmdline"] or [])
    ]
    if runner == "local":
        return processes
    from reprogrid.runners.docker import LABEL
    from reprogrid.runners.engine import engine

    with engine() as api:
        containers = api.containers(all=True, filters={"label": LABEL})
    return processes + [each["Id"] for each in containers if each["Labels"][LABEL].startswith(own_tmp)]
