"""A copy of probes/ in the cache: a container can mount it, and every Python can cache bytecode in it."""

import shutil
from functools import cache as remember
from pathlib import Path

from reprogrid.runners.job import Job, ServerFolders
from reprogrid.scenario.sdk import PROBES
from reprogrid.support import cache

_LAUNCH = """\
import sys

from reprogrid_probes import attempt

del sys.path[0]
if sys.argv[1] == "--serve":
    from reprogrid_probes import fork_server

    fork_server.main(sys.argv[2], sys.argv[0])
else:
    attempt.main(sys.argv[1], [sys.executable] + sys.argv)
"""


def command(job: Job, folder: Path, server: ServerFolders | None) -> list[str]:
    arguments = ["--serve", str(server.control)] if server else [str(folder)]
    return [job.python, str(launcher()), *arguments]


def launcher() -> Path:
    """The script that starts an attempt: `python launcher FOLDER`."""

    def copy(folder: Path) -> bool:
        shutil.copytree(PROBES, folder / "reprogrid_probes", ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "launch.py").write_text(_LAUNCH)
        return True

    folder = cache.root() / "probes" / _version()
    cache.entry(folder, bool, copy)
    return folder / "launch.py"


@remember
def _version() -> str:
    return cache.digest(_LAUNCH, [file.read_bytes() for file in sorted(PROBES.rglob("*.py"))])
