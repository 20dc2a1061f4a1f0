"""Shows one failure. It needs only the SDK and numpy, and Python 3.5 or newer.

Exit status: 0 if the SDK passes, 1 on this failure, 125 on anything else, as `git bisect run` expects.
The code in supervisor/ runs the SDK in a child process, under a timeout, and judges what it does.
To run the SDK in this process instead, as under a debugger: python repro.py --child
"""

import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, List, Optional, Tuple

SETTINGS = {}  # type: Dict[str, Any]

HERE = Path(os.path.dirname(os.path.abspath(__file__)))
FILES = {key: str(HERE / name) for key, name in SETTINGS["files"].items()}
PASS, THIS_FAILURE, SOMETHING_ELSE = 0, 1, 125
OUTCOMES = {
    "pass": (PASS, "PASSED"),
    "reproduced": (THIS_FAILURE, "FAILED as reported"),
    "different": (SOMETHING_ELSE, "FAILED otherwise"),
    "error": (SOMETHING_ELSE, "COULD NOT RUN"),
    "blocked": (SOMETHING_ELSE, "COULD NOT RUN"),
}


def variables(folder: Path) -> "dict[str, str]":
    env = dict(SETTINGS["env"], PYTHONUNBUFFERED="1", REPROGRID_PHASE_FILE=str(folder / "phases"))
    env.update(("REPROGRID_" + key.upper(), path) for key, path in FILES.items() if key != "script")
    return env


def steps(key: str, folder: Path) -> "Any":
    if key not in FILES or "script" in FILES:
        return ()
    import numpy
    from supervisor.runners import arrays

    return arrays.save_steps(arrays.as_steps(numpy.load(FILES[key])), folder, key)


def lay_out(folder: Path) -> "dict[str, Any]":
    """Make the working folder, and return the job."""
    job = dict(SETTINGS["job"], python=sys.executable, inputs=steps("inputs", folder), folder=str(folder))
    if "script" in FILES:
        shutil.copytree(str(HERE / "files"), str(folder / "work"))
        return dict(job, script=os.path.relpath(FILES["script"], str(HERE / "files")))
    (folder / "work").mkdir()
    return dict(job, probe=str(HERE / "drive_sdk.py"), model=FILES["model"], weights=FILES.get("weights"))


class Keeper:
    """The process under which the SDK runs."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process

    def death(self) -> "str | None":
        return None if self.process.poll() is None else "exit status {}".format(self.process.returncode)

    def host_pid(self, pid: int) -> int:
        return pid


@contextmanager
def start(folder: Path) -> "Any":
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-B", str(HERE / "repro.py"), "--keeper", str(folder)],
            env=dict(os.environ, **variables(folder)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield Keeper(process)
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def gdb(command: "list[str]") -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout.decode(
        errors="replace"
    )


def attempt(folder: Path) -> "Any":
    from supervisor.runners.watchdog import supervise
    from supervisor.verdict.judge import Question, judge
    from supervisor.verdict.symptoms import Sought

    failures = [Sought(**each) for each in SETTINGS["failures"]]
    job = dict(lay_out(folder), traced=any(each.frame for each in failures) and bool(shutil.which("gdb")))
    seen, dumps = supervise(job, folder, lambda: start(folder), gdb)
    if dumps:
        from supervisor.runners.arrays import differences
        from supervisor.verdict.compare import Rules

        rules, expected = Rules(declared=job["outputs"], **SETTINGS["rules"]), steps("expected", folder)
        seen = seen.replace(
            differences=differences(folder, dumps, job["inputs"], expected, rules),
            uncompared=None if expected else "there is no expected.npz",
        )
    show(
        "SDK version {}\n{}{}".format(
            seen.sdk_version, seen.log[-4000:], seen.python_stack * bool(seen.signal)
        )
    )
    return judge(seen, Question(failures=failures, accept=SETTINGS["accept"], device=job["device"]))


def show(text: str) -> None:
    print(text.encode("ascii", "replace").decode().rstrip("\n"))


def parent() -> int:
    from supervisor.verdict.judge import combine

    judgements = []
    for _ in range(SETTINGS["attempts"]):
        with tempfile.TemporaryDirectory() as folder:
            judgements.append(attempt(Path(folder).resolve()))
        if judgements[-1].verdict in ("reproduced", "blocked"):
            break
    overall = combine(judgements)
    status, words = OUTCOMES[overall.verdict]
    show(words + (": " + overall.summary if overall.summary else ""))
    return status


def keeper(folder: str) -> None:
    from supervisor.probes import attempt, script

    if "script" in FILES:
        del sys.path[0]  # a script's imports must not find the bundle's files
    attempt.main(folder, [sys.executable, "-B"] + sys.argv)


def child() -> None:
    from supervisor.probes import events, inference, script

    with tempfile.TemporaryDirectory() as folder:
        job = lay_out(Path(folder))
        os.environ.update(variables(Path(folder)))
        os.chdir(os.path.join(folder, "work"))
        (script if "script" in FILES else inference).run(job, events.Events(os.devnull))


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    if sys.argv[1:2] == ["--keeper"]:
        keeper(sys.argv[2])
    elif sys.argv[1:2] == ["--child"]:
        child()
    else:
        try:
            sys.exit(parent())
        except Exception:  # Python's own status 1 would read as the failure
            traceback.print_exc()
            sys.exit(SOMETHING_ELSE)
