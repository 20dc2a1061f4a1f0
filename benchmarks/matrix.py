"""60 OpenCV cells: warm against bare processes, in containers, and cold against nox with uv."""

import os
import shutil
import tempfile
from pathlib import Path

from _timing import BIN, OPENCV, OPENCV_SCENARIOS, REPROGRID, ROOT, medians, table, timed
from reprogrid.execution.host import Host
from reprogrid.execution.reference import reference_for
from reprogrid.formats.arrays import write_npz
from reprogrid.runners.arrays import load_step
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan

CHECK = Path(__file__).with_name("_bare_check.py")
NOXFILE = """
import glob
import nox

@nox.session(venv_backend="uv")
@nox.parametrize("release", {releases})
def check(session, release):
    is_old = tuple(map(int, release.split("."))) < (4, 12)
    session.install(f"opencv-python-headless=={{release}}", "numpy<2" if is_old else "numpy")
    for folder in sorted(glob.glob("scenarios/*")):
        session.run("python", "{check}", folder, success_codes=[0, 1, -11])
"""


def lay_out(project: Path) -> list[str]:
    """Give every contender the same files. Returns a bare command line for each cell."""
    gallery = Project(ROOT)
    host = Host(ROOT)
    lines = []
    for cell in plan(
        gallery,
        Selection(scenarios=OPENCV_SCENARIOS, releases=OPENCV),
        host.catalogue,
        host.device_pool.devices,
    ).cells:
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
        lines.append(f"{host.setup(cell).environment.python} {CHECK} {folder}; true")
    return lines


def main(project: Path) -> None:
    bare = "\0".join(lay_out(project))
    run = [REPROGRID, "run", "-j", "2", *(f"--release={each}" for each in OPENCV)]
    contenders = {
        "xargs": lambda: timed(["xargs", "-0", "-n1", "-P2", "sh", "-c"], input=bare),
        "local": lambda: timed(run, cwd=project),
    }
    medians(contenders, 1)
    warm = medians(contenders, 5)
    rows = [("60 warm cells", "`xargs -P2`, bare checks", warm["xargs"], warm["local"])]

    (project / "noxfile.py").write_text(NOXFILE.format(releases=OPENCV, check=CHECK))

    def cold(command: list[str | Path], variable: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
            seconds = timed(command, cwd=project, env=os.environ | {variable: cache, "PATH": path})
        shutil.rmtree(project / ".nox", ignore_errors=True)
        return seconds

    fresh = medians(
        {"nox": lambda: cold([BIN / "nox"], "UV_CACHE_DIR"), "local": lambda: cold(run, "REPROGRID_CACHE")}, 3
    )
    rows.append(("60 cells, empty cache", "nox with uv", fresh["nox"], fresh["local"]))
    if shutil.which("docker"):
        contained = [*run, "--runner", "docker"]
        timed(contained, cwd=project)
        rows.append(
            (
                "60 warm cells, `--runner docker`",
                "the local runner",
                warm["local"],
                timed(contained, cwd=project),
            )
        )
    table(
        ("Work", "Peer", "Peer's time", "reprogrid", "Ratio"),
        *(
            (work, peer, f"{theirs:.1f} s", f"{ours:.1f} s", f"{ours / theirs:.2f}×")
            for work, peer, theirs, ours in rows
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
