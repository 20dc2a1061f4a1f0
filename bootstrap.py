#!/usr/bin/env python3
"""Set up .venv with reprogrid and its pinned tools, then hand every argument to nox.

python3 bootstrap.py -s demo
"""

import fcntl
import hashlib
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def create_venv() -> None:
    """Make .venv with a pip in it. Debian and Ubuntu ship Python without the module that does so."""
    if find_spec("ensurepip"):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    elif find_spec("venv") and find_spec("pip"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
        subprocess.run([sys.executable, "-m", "pip", "--python", PYTHON, "install", "-q", "pip"], check=True)
    else:
        sys.exit(
            "Cannot set up .venv: this Python has neither ensurepip nor pip.\n"
            "On Debian or Ubuntu, run `sudo apt install python3-venv`, and then this command again."
        )


def ensure_venv() -> Path:
    """Return the project's interpreter, installing whatever pyproject.toml has changed."""
    import tomllib

    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    wanted = hashlib.sha256((str(ROOT) + project).encode()).hexdigest()
    stamp = VENV / "installed.sha256"
    with open(__file__, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
            return PYTHON
        print("Setting up .venv ...", file=sys.stderr)
        if not (VENV / "bin" / "pip").exists():
            create_venv()
        # pip, not uv: it is the one installer that every user's index settings already reach.
        tools = tomllib.loads(project)["dependency-groups"]["dev"]
        install = ["-m", "pip", "install", "--quiet", "--no-compile", "--editable", str(ROOT), *tools]
        subprocess.run([PYTHON, *install], check=True)
        stamp.write_text(wanted)
    return PYTHON


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is the first thing an old Python meets
        sys.exit("reprogrid needs Python 3.11 or newer. Run this script with one.")
    # Without cached bytecode every start of the tools recompiles them.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    try:
        python = ensure_venv()
    except subprocess.CalledProcessError:
        sys.exit("Could not set up .venv; see above. It needs the venv module and a reachable package index.")
    os.chdir(ROOT)
    os.execv(python, [str(python), "-m", "nox", *sys.argv[1:]])


if __name__ == "__main__":
    main()
