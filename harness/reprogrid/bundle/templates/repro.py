"""Shows one failure. It needs only the SDK and numpy, and Python 3.5 or newer.

Exit status: 0 if the SDK passes, 1 on this failure, 125 on anything else, as `git bisect run` expects.
The code in supervisor/ runs the SDK in a child process, under a timeout, and judges what it does.

    --against PYTHON for time or peak memory: interleave with a Python that has the good release
    --child          run the SDK in this process instead, as under a debugger
    --no-frame       accept a crash wherever it happens; checking its stack takes gdb
    --imports FILE   note there the modules that the run imports, and the folders that they come from

REPROGRID_RELEASE says which release is installed. Without it, the SDK is asked.
"""

import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, suppress
from functools import partial
from importlib.machinery import PathFinder
from math import inf, nan  # SETTINGS may hold them
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterator, List, Optional, Tuple

SETTINGS = {}  # type: Dict[str, Any]

HERE = Path(os.path.dirname(os.path.abspath(__file__)))
FILES = {key: str(HERE / name) for key, name in SETTINGS["files"].items()}
MASK = "***"  # stands where a password was
PASS, THIS_FAILURE, SOMETHING_ELSE = 0, 1, 125
OUTCOMES = {
    "pass": (PASS, "PASSED"),
    "reproduced": (THIS_FAILURE, "FAILED as reported"),
    "different": (SOMETHING_ELSE, "FAILED otherwise"),
    "error": (SOMETHING_ELSE, "COULD NOT RUN"),
    "blocked": (SOMETHING_ELSE, "COULD NOT RUN"),
}


def variables(release: str) -> "dict[str, str]":
    """The reader's own variables, and over them those of the release and of the failure."""
    releases = SETTINGS["releases"]
    env = dict(SETTINGS["defaults"], **os.environ)
    # Another build starts from the failing release's settings, but its reader knows better.
    for name, value in releases.get(release, releases[SETTINGS["bad"]]).items():
        is_elsewhere = value.startswith("/") and not any(map(os.path.exists, value.split(os.pathsep)))
        if name not in env or not (is_elsewhere or MASK in value or release not in releases):
            env[name] = value
    for name, value in SETTINGS["env"].items():
        if name not in env or MASK not in value:
            env[name] = value.replace("{bundle}", str(HERE))
    env.update(("REPROGRID_" + key.upper(), path) for key, path in FILES.items() if key != "script")
    return dict(env, REPROGRID_RELEASE=release, PYTHONUNBUFFERED="1")


def installed_release() -> str:
    """Its name in SETTINGS, if it has one. The SDK may import only with the right release's variables."""
    if os.environ.get("REPROGRID_RELEASE"):
        return os.environ["REPROGRID_RELEASE"]
    for assumed in SETTINGS["releases"] if SETTINGS["ask_version"] else ():
        said = re.search(
            r"^version: (\d\S*)$", output_of(again("--version"), variables(assumed)), re.MULTILINE
        )
        if said:
            alike = [each for each in SETTINGS["releases"] if is_release(said.group(1), each)]
            return str(assumed if assumed in alike else alike[0] if alike else said.group(1))
    return str(SETTINGS["bad"])


def is_release(version: str, release: str) -> bool:
    """An SDK may call itself 4.8.1 where its package is 4.8.1.78."""
    numbers = [re.findall(r"\d+", re.split("[-+]", each)[0]) for each in (version, release)]
    return all(int(one) == int(other) for one, other in zip(*numbers))


def find_gpu() -> None:
    if SETTINGS["job"]["device"] == "cuda" and "REPROGRID_COMPUTE_CAPABILITY" not in os.environ:
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or "0"
        said = output_of(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", "-i", first])
        os.environ["REPROGRID_COMPUTE_CAPABILITY"] = "".join(re.findall(r"^\d+\.\d+$", said, re.MULTILINE))


def output_of(command: "list[str]", env: "dict[str, str] | None" = None) -> str:
    try:
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def again(*arguments: str, python: str = sys.executable) -> "list[str]":
    return [python, "-B", str(HERE / "repro.py")] + list(arguments)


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


class ReproSupervisor:
    """The process under which the SDK runs."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process

    def death(self) -> "str | None":
        return None if self.process.poll() is None else "exit status {}".format(self.process.returncode)

    def host_pid(self, pid: int) -> int:
        return pid


@contextmanager
def start(folder: Path, env: "dict[str, str]", python: str = sys.executable) -> "Any":
    # An empty home keeps the SDK's caches out of the result. Packages of the user's stay in reach.
    places = {"HOME": str(folder), "TMPDIR": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    places = {name: env[name] if name in SETTINGS["env"] else place for name, place in places.items()}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            again("--supervisor", str(folder), *sys.argv[1:], python=python),
            env=dict(
                env, REPROGRID_PHASE_FILE=str(folder / "phases"), REPROGRID_OUTPUTS=str(folder), **places
            ),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield ReproSupervisor(process)
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def differences(job: "dict[str, Any]", dumps: "Any", precision: "str | None" = None) -> "Any":
    from supervisor.runners import arrays
    from supervisor.verdict.compare import Rules

    folder, rules = Path(job["folder"]), Rules(declared=job["outputs"], **SETTINGS["rules"])
    outputs = arrays.read_dumps(folder, dumps)
    return arrays.differences(outputs, job["inputs"], steps("expected", folder), rules.computed_in(precision))


def sanitized(plain: "Any", env: "dict[str, str]") -> "Any":
    """With what compute-sanitizer finds in a second run."""
    from supervisor.runners.watchdog import supervise
    from supervisor.verdict import memcheck

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        job = dict(lay_out(folder), under_sanitizer=True, memory_mib=None)
        job["timeout"] *= memcheck.SLOWDOWN
        checked, _ = supervise(job, folder, lambda: start(folder, env), output_of)
    return memcheck.refusal(checked) or memcheck.merged(plain, checked)


def attempt(folder: Path, env: "dict[str, str]") -> "Any":
    from supervisor.runners.watchdog import supervise
    from supervisor.verdict.judge import Criteria, judge
    from supervisor.verdict.symptoms import FailureSpec

    failures = [FailureSpec(**each) for each in SETTINGS["failures"]]
    if "--no-frame" in sys.argv:
        failures = [each.replace(frame=None) for each in failures]
    job = dict(lay_out(folder), traced=any(each.frame for each in failures) and bool(shutil.which("gdb")))
    seen, dumps = supervise(job, folder, lambda: start(folder, env), output_of)
    if dumps:
        uncompared = None if "expected" in FILES else "there is no expected.npz"
        seen = seen.replace(differences=differences(job, dumps, seen.precision), uncompared=uncompared)
    seen = sanitized(seen, env) if job.get("sanitize") else seen
    show("SDK version {}\n".format(seen.sdk_version) * bool(seen.sdk_version) + seen.log[-4000:])
    if seen.ending in ("signal", "hang"):
        show(seen.python_stack)
    return judge(seen, Criteria(failures=failures, accept=SETTINGS["accept"], device=job["device"]))


class NotMeasured(Exception):
    pass


def measure(python: str, env: "dict[str, str]", turn: "Any" = None) -> "Any":
    from supervisor.runners.watchdog import supervise
    from supervisor.verdict.judge import Criteria, judge
    from supervisor.verdict.speed import figures

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        job = dict(lay_out(folder), python=python, core=0 if turn else None)
        seen, _ = supervise(job, folder, lambda: start(folder, env, python), output_of, turn=turn)
    judgement = judge(seen, Criteria(device=job["device"]))
    if judgement.verdict != "pass":
        show(seen.log[-4000:])
        raise NotMeasured(judgement.replace(summary="with {}: {}".format(python, judgement.summary)))
    return figures(seen.timings, seen.peak_mib)


def both(other: "Any", this: "Any", first: int) -> "Any":
    """Models on a CPU take turns on one core, so that both meet the same machine."""
    from supervisor.runners.turns import in_turns

    if "script" not in FILES and SETTINGS["job"]["device"] == "cpu":
        return in_turns(lambda side, turn: (other, this)[side](turn), first=first)
    return (this(), other())[::-1] if first else (other(), this())


def timed(env: "dict[str, str]") -> "Any":
    from supervisor import interleaved
    from supervisor.verdict.judge import Judgement, error

    spec, this = SETTINGS["timed"], partial(measure, sys.executable, env)
    asked = [each for word in sys.argv for each in word.split("=", 1)] + [""]
    try:
        if "--against" not in asked:
            verdict, summary = interleaved.alone(spec, this)
        else:
            python = shutil.which(asked[asked.index("--against") + 1])
            if not python or os.path.isdir(python):
                return error("--against takes the path of a Python that has " + spec["than"])
            other = partial(measure, os.path.abspath(python), variables(spec["than"]))
            verdict, summary = interleaved.against(spec, partial(both, other, this))
    except NotMeasured as failed:
        return failed.args[0]
    return Judgement(verdict=verdict, summary=summary)


def show(text: str) -> None:
    if text:
        print(text.encode("ascii", "replace").decode().rstrip("\n"))


def parent() -> int:
    from supervisor.verdict.judge import combine

    find_gpu()
    env, judgements = variables(installed_release()), []
    for _ in range(SETTINGS["attempts"]):
        with tempfile.TemporaryDirectory() as folder:
            judgements.append(timed(env) if "timed" in SETTINGS else attempt(Path(folder).resolve(), env))
        if judgements[-1].verdict in ("reproduced", "blocked"):
            break
    overall = combine(judgements)
    status, words = OUTCOMES[overall.verdict]
    show(words + (": " + overall.summary if overall.summary else ""))
    return status


def note_imports(file: str) -> None:
    """Each is written at once, since the process may be about to crash."""
    find, noted = PathFinder.find_spec, {""}

    def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        new = [each for each in [name] + sys.path if isinstance(each, str) and each not in noted]
        noted.update(new)
        with suppress(OSError), open(file, "ab") as notes:
            notes.write(b"".join(os.fsencode(each) + b"\n" for each in new))
        return find(name, path, target)

    setattr(PathFinder, "find_spec", staticmethod(find_spec))  # noqa: B010


def run_supervisor(folder: str) -> None:
    from supervisor.probes import attempt

    if "--imports" in sys.argv:
        note_imports(sys.argv[sys.argv.index("--imports") + 1])
    attempt.main(folder, again(*sys.argv[1:]))


def version() -> None:
    from supervisor.probes import inference

    if "script" in FILES:
        __import__(SETTINGS["job"]["module"])
        print("\nversion:", sys.modules[SETTINGS["job"]["module"]].__version__)
    else:
        print("\nversion:", inference.load_probe(str(HERE / "drive_sdk.py")).import_sdk())


def child() -> None:
    from supervisor.probes import events, inference, script

    dumps = []  # type: List[Tuple[int, List[str]]]

    class Printed(events.Events):  # type: ignore[misc]
        def send(self, event: str, **details: "Any") -> None:
            if event == "outputs":
                dumps.append((details["inference"], details["names"]))
            elif event == "phase":
                print(details["name"], file=sys.stderr, flush=True)

        def give_up(self, event: str, reason: str) -> None:
            print("blocked: " + reason, file=sys.stderr, flush=True)
            os._exit(SOMETHING_ELSE)

    find_gpu()
    os.environ.update(variables(installed_release()), REPROGRID_PHASE_FILE="/dev/stderr")
    with tempfile.TemporaryDirectory() as folder:
        job = lay_out(Path(folder))
        os.chdir(os.path.join(folder, "work"))
        os.environ["REPROGRID_OUTPUTS"] = folder
        (script if "script" in FILES else inference).run(job, Printed(os.devnull))
        for each in differences(job, dumps) if dumps else ():
            print("wrong: " + each.text, file=sys.stderr)


def main() -> None:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(HERE))
    import supervisor

    # The imports of the SDK, and of a script, must not find the bundle's files.
    sys.path[:] = [each for each in sys.path if os.path.realpath(each) != os.path.realpath(str(HERE))]
    if sys.argv[1:2] == ["--supervisor"]:
        run_supervisor(sys.argv[2])
    elif sys.argv[1:2] == ["--version"]:
        version()
    elif sys.argv[1:2] == ["--child"]:
        child()
    else:
        sys.exit(parent())


if __name__ == "__main__":
    try:
        main()
    except Exception:  # Python's own status 1 would read as the failure
        traceback.print_exc()
        sys.exit(SOMETHING_ELSE)
