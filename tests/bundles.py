"""Write the bundle of a scenario as it is, with no search, and run it as its reader would."""

import os
import subprocess
import sys

from reprogrid.bundle import write
from reprogrid.execution.host import Host
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan
from reprogrid.workloads.case import Case


def only_cell(workspace):
    host = Host(workspace.root)
    planned = plan(Project(workspace.root), Selection(), host.catalogue, host.device_pool.devices)
    assert not planned.problems, planned.problems
    (cell,) = planned.cells
    return cell, host


def bundled(cell, host, folder):
    folder.mkdir()
    write.write(folder, write.Contents(Case(cell, host.workload(cell)), None, "", None, 1), host)
    return folder


def reported(workspace, bad, good=None, attempts=1):
    """The whole bundle, with minimal.py and the README. Returns the text of those two."""
    host = Host(workspace.root)
    planned = plan(Project(workspace.root), Selection(), host.catalogue, host.device_pool.devices)
    assert not planned.problems, planned.problems
    cells = [
        next(c for c in planned.cells if c.release.version == each) for each in filter(None, (bad, good))
    ]
    case, passing = Case(cells[0], host.workload(cells[0])), good and cells[1].release
    environments = tuple(host.setup(each).environment for each in cells)
    contents = write.Contents(case, passing, "it fails", None, attempts, environments=environments)
    (folder := workspace.root / "out").mkdir()
    write.write(folder, contents, host)
    write.finish(folder, contents, None, str(case), None, host)
    return [(folder / name).read_text() for name in ("minimal.py", "README.md")]


def repro(bundle, *flags, python=sys.executable, **env):
    """Of this process's variables it gets only PATH, on which the tests' gdb is."""
    env = {"PATH": os.environ["PATH"]} | env
    command = [python, bundle / "repro.py", *flags]
    return subprocess.run(command, cwd="/", env=env, capture_output=True, text=True, timeout=600)


def last_line(done):
    return done.stdout.splitlines()[-1] if done.stdout else done.stderr
