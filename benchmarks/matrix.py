"""Matrices against bare processes: 60 OpenCV cells warm, in containers and cold; JAX and PyTorch scripts.

Arguments choose among the parts: warm, jax, torch, docker, cold.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from _timing import BIN, OPENCV, OPENCV_SCENARIOS, REPROGRID, ROOT, medians, table, timed
from reprogrid.execution.host import Host
from reprogrid.execution.reference import reference_for
from reprogrid.formats.arrays import write_npz
from reprogrid.runners.arrays import load_step
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan

Row = tuple[str, str, float, float]  # the work, the peer, its seconds and ours
Checks = dict[tuple[str, str], str]  # a command line for each scenario and release

CHECK = Path(__file__).with_name("_bare_check.py")
XARGS = ["xargs", "-0", "-n1", "-P2", "sh", "-c"]
RUN = [REPROGRID, "run", "-j", "2"]
RUN_OPENCV = [*RUN, *(f"--release={each}" for each in OPENCV)]
NOXFILE = """
import glob
import nox

@nox.session(venv_backend="uv")
@nox.parametrize("release", {releases})
def check(session, release):
    is_old = tuple(map(int, release.split("."))) < (4, 12)
    session.install(f"opencv-python-headless=={{release}}", "numpy<2" if is_old else "numpy")
    for folder in sorted(glob.glob("scenarios/*")):
        session.run("python", "{check}", folder, success_codes=[0, 1, 3, -11])
"""
FUNCTIONS = ["sort", "argsort", "cumsum", "tanh", "median", "diff", "tril", "var", "flip", "lexsort"]
JAX_SCRIPT = """\
import jax.numpy as jnp
import numpy as np

table = np.random.default_rng(0).normal(size=(16, 10)).astype(np.float32)
np.testing.assert_allclose(jnp.{0}(table), np.{0}(table), rtol=1e-4, atol=1e-5)
"""
LAYERS = ["ReLU", "GELU", "SiLU", "Mish", "ELU", "Tanh", "Sigmoid", "Softplus", "Hardswish", "LogSigmoid"]
TORCH_SCRIPT = """\
import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.{0}())
image = torch.randn(4, 3, 32, 32)
single = net(image)
torch.testing.assert_close(single, net.double()(image.double()).float(), rtol=1e-4, atol=1e-4)
"""
SCRIPTS = {
    "jax": (["0.4.31", "0.4.33", "0.4.34", "0.12.2"], JAX_SCRIPT, FUNCTIONS),
    "torch": (["2.4.1", "2.5.1", "2.13.0"], TORCH_SCRIPT, LAYERS),
}


def lay_out(project: Path, releases: list[str]) -> Checks:
    """Give every contender the same files."""
    host, checks = Host(ROOT), {}
    chosen = Selection(scenarios=OPENCV_SCENARIOS, releases=releases)
    for cell in plan(Project(ROOT), chosen, host.catalogue, host.device_pool.devices).cells:
        folder, workload = project / "scenarios" / cell.scenario, host.workload(cell)
        if not folder.exists():
            folder.mkdir(parents=True)
            shutil.copy(workload.files["model"], folder)
            write_npz(folder / "inputs.npz", list(map(load_step, workload.inputs)))
            write_npz(
                folder / "expected.npz", list(map(load_step, reference_for(cell, workload, host).expected))
            )
            text = (cell.folder / "scenario.yaml").read_text()
            (folder / "scenario.yaml").write_text(
                text.replace("build: build.py", "inputs: inputs.npz\nexpected: expected.npz")
            )
        checks[cell.scenario, cell.release.version] = (
            f"{host.setup(cell).environment.python} {CHECK} {folder}"
        )
    return checks


def lay_out_scripts(project: Path, sdk: str) -> Checks:
    releases, script, names = SCRIPTS[sdk]
    for name in names:
        folder = project / "scenarios" / name
        folder.mkdir(parents=True)
        (folder / "run.py").write_text(script.format(name))
        (folder / "scenario.yaml").write_text(
            "script: run.py\nfailure: {kind: exception, log: Unsupported}\n"
            f"matrix: [{{sdk: {sdk}, releases: {releases}}}]"
        )
    host = Host(project)
    return {
        (cell.scenario, cell.release.version): f"{host.setup(cell).environment.python} {cell.folder}/run.py"
        for cell in plan(Project(project), Selection(), host.catalogue, host.device_pool.devices).cells
    }


def require_same_work(checks: Checks, run: list[str | Path], project: Path) -> None:
    """A bare check that stopped early would be quick. It measures no memory, though."""
    said = subprocess.run([*run, "--json"], cwd=project, capture_output=True, text=True).stdout
    cells = {(each["scenario"], each["release"]): each for each in map(json.loads, said.splitlines())}
    for key, line in checks.items():
        passes = cells[key]["verdict"] == "pass" or "memory" in cells[key]["signature"]
        if passes != (subprocess.run(line, shell=True, capture_output=True).returncode == 0):
            sys.exit(f"the bare check of {key} disagrees with reprogrid: {cells[key]['verdict']}")


def against_xargs(
    work: str, checks: Checks, run: list[str | Path], project: Path, rounds: int = 5
) -> Iterator[Row]:
    require_same_work(checks, run, project)
    bare = "\0".join(f"{line}; true" for line in checks.values())
    contenders = {
        "xargs": lambda: timed(XARGS, input=bare),
        "forked": lambda: timed(run, cwd=project),
        "fresh": lambda: timed([*run, "--fresh"], cwd=project),
    }
    times = medians(contenders, rounds)
    yield work, "`xargs -P2`, bare checks", times["xargs"], times["forked"]
    yield f"{work}, `--fresh`", "the same", times["xargs"], times["fresh"]


def in_containers(project: Path) -> Iterator[Row]:
    timed([REPROGRID, "base-images", "12"], cwd=project)
    contained = [*RUN_OPENCV, "--runner", "docker"]
    contenders = {
        "local": lambda: timed([*RUN_OPENCV, "--fresh"], cwd=project),
        "forked": lambda: timed(contained, cwd=project),
        "fresh": lambda: timed([*contained, "--fresh"], cwd=project),
    }
    medians(contenders, 1)
    times = medians(contenders, 3)
    yield "60 warm cells, `--runner docker`", "the local runner, `--fresh`", times["local"], times["forked"]
    yield "60 warm cells, `--runner docker --fresh`", "the same", times["local"], times["fresh"]


def from_empty_cache(project: Path) -> Iterator[Row]:
    (project / "noxfile.py").write_text(NOXFILE.format(releases=OPENCV, check=CHECK))

    cpu: dict[str, list[float]] = defaultdict(list)

    def cold(command: list[str | Path], variable: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            before = sum(os.times()[2:4])
            path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
            seconds = timed(command, cwd=project, env=os.environ | {variable: cache, "PATH": path})
            cpu[variable].append(sum(os.times()[2:4]) - before)
        shutil.rmtree(project / ".nox", ignore_errors=True)
        return seconds

    contenders = {
        "nox": lambda: cold([BIN / "nox"], "UV_CACHE_DIR"),
        "ours": lambda: cold(RUN_OPENCV, "REPROGRID_CACHE"),
    }
    times = medians(contenders, 3)
    yield "60 cells, empty cache", "nox with uv", times["nox"], times["ours"]
    yield (
        "60 cells, empty cache, CPU time",
        "the same",
        median(cpu["UV_CACHE_DIR"]),
        median(cpu["REPROGRID_CACHE"]),
    )


def main(folder: Path, parts: list[str]) -> None:
    models = folder / "models"
    checks, rows = lay_out(models, OPENCV if "warm" in parts else OPENCV[-1:]), []
    if "warm" in parts:
        rows += against_xargs("60 warm cells", checks, RUN_OPENCV, models)
    for sdk, work, rounds in (("jax", "40 JAX scripts", 5), ("torch", "30 PyTorch scripts", 3)):
        if sdk in parts:
            rows += against_xargs(work, lay_out_scripts(folder / sdk, sdk), RUN, folder / sdk, rounds)
    if "docker" in parts and shutil.which("docker"):
        rows += in_containers(models)
    if "cold" in parts:
        rows += from_empty_cache(models)
    table(
        ("Work", "Peer", "Peer's time", "reprogrid", "Ratio"),
        *(
            (work, peer, f"{theirs:.1f} s", f"{ours:.1f} s", f"{ours / theirs:.2f}×")
            for work, peer, theirs, ours in rows
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1:] or ["warm", "jax", "torch", "docker", "cold"])
