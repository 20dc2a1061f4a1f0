"""One nox session per scenario. In a noxfile: `import reprogrid.nox; reprogrid.nox.add_sessions()`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import nox

from reprogrid.scenario.discover import find_root, scenario_files

__all__ = ["add_sessions"]


def add_sessions(
    project: str | Path | None = None, *, python: Callable[[], str | Path] | None = None
) -> None:
    """Add `repro-<name>` for every scenario. Arguments after `--` go to `reprogrid run`.

    `project` defaults to the noxfile's folder. `python` returns the interpreter that has reprogrid
    installed, if that is not the one running nox.
    """
    root = Path(project).resolve() if project else find_root(Path.cwd())
    for name in scenario_files(root):
        _add(name, root, python or (lambda: sys.executable))


def _add(name: str, root: Path, python: Callable[[], str | Path]) -> None:
    def reproduce(session: nox.Session) -> None:
        with tempfile.TemporaryDirectory() as folder, session.chdir(root):
            unmeasured = Path(folder, "unmeasured")
            command = [
                python(),
                "-m",
                "reprogrid",
                "run",
                name,
                "--outcome-file",
                unmeasured,
                *session.posargs,
            ]
            try:
                session.log(" ".join(["reprogrid run", name, *session.posargs]))
                session.run(*command, external=True, log=False)
            except nox.command.CommandFailed:
                if not unmeasured.exists() or not unmeasured.stat().st_size:
                    raise
            if unmeasured.exists() and (missing := unmeasured.read_text(encoding="utf-8")):
                session.skip(f"the reported set-up was not measured: {missing}")

    reproduce.__doc__ = f"Run the scenario {name}."
    nox.session(name=f"repro-{name}", tags=["repro"], venv_backend="none", default=False)(reproduce)
