"""reduce against Shrinkray, which gets ten times as long, on three JAX bugs in customers' scripts."""

import ast
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from _timing import BIN, REPROGRID, ROOT, table, timed
from reprogrid.environments.index_settings import configured
from reprogrid.execution.host import Host
from reprogrid.scenario.project import Project

PEER = "shrinkray==26.7.*"
PATIENCE = 10
# name, bad and good release, the failure, and the exit status and words by which Shrinkray's check knows it
CASES = [
    ("jax-exp-nan-garbage", "0.6.2", "0.7.0", {"kind": "wrong-result"}, 1, "AssertionError.*spreadsheet"),
    (
        "jax-old-runtime-error",
        "0.4.33",
        "0.4.34",
        {"kind": "exception"},
        1,
        "Unsupported number of sorted inputs",
    ),
    ("jax-rank7-reduce-segv", "0.10.2", "0.11.0", {"kind": "crash", "signal": "SIGSEGV"}, 139, ""),
]
CHECK = """#!/bin/sh
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
said=$({bad} customer.py 2>&1)
[ $? = {status} ] && echo "$said" | grep -q {words} && {good} customer.py >/dev/null 2>&1
"""


def statements(file: Path) -> str:
    text = file.read_bytes()
    return (
        f"{sum(isinstance(each, ast.stmt) for each in ast.walk(ast.parse(text)))} statements, {len(text)} B"
    )


def python_of(release: str, host: Host, project: Project) -> str:
    sdk = project.sdk("jax")
    (found,) = host.catalogue.find(sdk, release, "cpu")
    return host.store.provide(sdk, found, None, (), None).python


def install_peer(folder: Path, host: Host, project: Project) -> Path:
    sdk = project.sdk("jax")
    python = host.store.provide(sdk, host.catalogue.find(sdk, "0.7.0", "cpu")[0], "3.12", (), None).python
    timed([BIN / "uv", "venv", "--python", python, folder])
    install = [
        BIN / "uv",
        "pip",
        "install",
        "--compile-bytecode",
        "--only-binary=:all:",
        "--python",
        folder,
        PEER,
    ]
    timed(install, env=os.environ | configured(ROOT).for_uv(folder.parent))
    return folder / "bin/shrinkray"


def shrinkray(program: Path, folder: Path, check: str, seconds: float) -> None:
    """It keeps its smallest version in the file, so it can be stopped at any time."""
    (folder / "check.sh").write_text(check)
    (folder / "check.sh").chmod(0o755)
    timed(["./check.sh"], cwd=folder)
    options = ["--ui=basic", "--no-history", f"--parallelism={os.cpu_count()}", "--timeout=60"]
    command = [program, *options, "./check.sh", "customer.py"]
    with (folder / "log").open("w") as log:
        peer = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        if peer.wait(seconds):
            sys.exit((folder / "log").read_text()[-2000:])
    except subprocess.TimeoutExpired:
        peer.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            peer.wait(20)
    finally:
        peer.kill()


def main() -> None:
    rows: list[list[object]] = [["Bug", "Script", "reprogrid", "In", "Shrinkray", "In"]]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "scenarios").mkdir()
        project, host = Project(root), Host(root)
        program = install_peer(root / "peer", host, project)
        for case, bad, good, failure, status, words in CASES:
            script, ours, theirs = (
                ROOT / "tests/data/scripts" / case / "customer.py",
                root / "scenarios" / case,
                root / case,
            )
            for folder in (ours, theirs):
                folder.mkdir()
                shutil.copy(script, folder)
            failure = failure | ({"log": words} if words else {})
            keys = {"script": script.name, "failure": failure, "matrix": [{"sdk": "jax"}]}
            (ours / "scenario.yaml").write_text(json.dumps(keys))
            timed([REPROGRID, "run", case, "--release", bad, "--release", good], cwd=root)
            seconds = timed(
                [REPROGRID, "reduce", case, "--release", bad, "--good", good, "-o", theirs / "out"], cwd=root
            )
            pythons = {
                key: shlex.quote(python_of(each, host, project))
                for key, each in (("bad", bad), ("good", good))
            }
            shrinkray(
                program,
                theirs,
                CHECK.format(**pythons, status=status, words=shlex.quote(words)),
                PATIENCE * seconds,
            )
            sizes = [statements(each) for each in (script, theirs / "out/minimal.py", theirs / script.name)]
            rows.append(
                [case, sizes[0], sizes[1], f"{seconds:.0f} s", sizes[2], f"{PATIENCE * seconds:.0f} s"]
            )
            print(rows[-1], file=sys.stderr, flush=True)
    table(*rows)


if __name__ == "__main__":
    main()
