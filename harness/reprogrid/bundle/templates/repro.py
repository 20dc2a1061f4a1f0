"""Shows one failure. It needs only the SDK and numpy, and Python 3.5 or newer.

Exit status: 0 if the SDK passes, 1 on this failure, 125 on anything else, as `git bisect run` expects.
The SDK runs in a child process under a timeout. To run that part alone: python repro.py --child
"""

import importlib
import json
import os
import re
import resource
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import types
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

    Symptom = tuple[str, str, str]

SETTINGS = {}  # type: Dict[str, Any]

HERE = os.path.dirname(os.path.abspath(__file__))
FILES = {key: os.path.join(HERE, name) for key, name in SETTINGS["files"].items()}
PASS, THIS_FAILURE, SOMETHING_ELSE = 0, 1, 125
STARTUP_SECONDS = 300


# The child runs the SDK, and says what it is doing.


def say(line: str) -> None:
    with open(os.environ.get("REPROGRID_PHASE_FILE", "/dev/stderr"), "a") as file:
        file.write(line + "\n")


def give_up(reason: str) -> None:
    say("blocked: " + reason)
    os._exit(SOMETHING_ELSE)


def ran_on(device: str) -> None:
    if device != SETTINGS["device"]:
        give_up("the SDK ran on " + device)


def peak_mib() -> float:
    with open("/proc/self/status") as file:
        return int(file.read().split("VmHWM:")[1].split()[0]) / 1024


def read_steps(key: str) -> "list[dict[str, Any]]":
    import numpy

    steps = {}  # type: Dict[int, Dict[str, Any]]
    for name, array in numpy.load(FILES[key]).items() if key in FILES else ():
        found = re.match(r"(.+)@(\d+)$", name)
        steps.setdefault(int(found.group(2)) if found else 0, {})[found.group(1) if found else name] = array
    return [steps[number] for number in sorted(steps)] or [{}]


def difference(outputs: "dict[str, Any]", expected: "dict[str, Any]") -> "str | None":
    import numpy

    for name, want in expected.items():
        base, _, index = name.partition("[")
        got = outputs[name] if name in outputs else outputs[base][int(index[:-1])]
        got, tolerance = numpy.asarray(got), SETTINGS["tolerance"]
        if got.shape != want.shape:
            return "{} has shape {}, not {}".format(name, got.shape, want.shape)
        if want.dtype.kind != "f" and not numpy.array_equal(got, want):
            return "{} differs".format(name)
        if want.dtype.kind == "f" and not numpy.allclose(
            got.astype(float), want.astype(float), tolerance, tolerance, True
        ):
            return "{} is off by up to {:.4g}".format(name, numpy.abs(got.astype(float) - want).max())
    return None


def run_model() -> None:
    say("import")
    sdk = importlib.import_module("drive_sdk")
    print("SDK version", sdk.import_sdk())
    inputs, expected = read_steps("inputs"), read_steps("expected")
    say("baseline: {}".format(peak_mib()))
    context = types.SimpleNamespace(
        model=FILES["model"],
        weights=FILES.get("weights"),
        compiled=os.path.abspath("compiled"),
        outputs=dict(SETTINGS["outputs"]),
        device=SETTINGS["device"],
        threads=SETTINGS["threads"],
        options=dict(SETTINGS["options"]),
        phase=say,
        ran_on=ran_on,
        blocked=give_up,
        broken=give_up,
    )
    iterations = len(inputs) if SETTINGS["iterations"] is None else SETTINGS["iterations"]
    if hasattr(sdk, "compile_model"):
        say("compile")
        sdk.compile_model(context)
    if iterations or not hasattr(sdk, "compile_model"):
        say("load")
        infer, wrong = sdk.load(context), None
        for number in range(iterations):
            say("inference {}".format(number + 1))
            outputs = infer({name: array.copy() for name, array in inputs[number % len(inputs)].items()})
            if not wrong:
                wrong = difference(outputs, expected[number % len(expected)])
                if wrong:
                    say("wrong: " + wrong)
        say("exit")
        getattr(infer, "close", sys.stdout.flush)()
    say("done: yes")


def child() -> None:
    os.environ.update(SETTINGS["env"])
    warnings.formatwarning = lambda message, kind, *_, **__: "{}: {}\n".format(kind.__name__, message)
    try:
        if sys.argv[2:] == ["--import"]:
            say("import")
            importlib.import_module(SETTINGS["module"] or "sys")
            say("baseline: {}".format(peak_mib()))
        elif "script" in FILES:
            say("run")
            sys.argv = [os.path.relpath(FILES["script"], os.path.join(HERE, "files"))]
            sys.path.insert(0, os.path.abspath(os.path.dirname(sys.argv[0])))
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            run_model()
    except Exception as error:
        # Without source lines, which could hold the very text that is looked for.
        for file, line, function, _ in traceback.extract_tb(error.__traceback__):
            print("  {}:{} in {}".format(os.path.basename(file), line, function))
        print("{}: {}".format(type(error).__name__, error))
        say("raised: " + json.dumps("{}: {}".format(type(error).__name__, error)))
        sys.exit(1)


# The parent watches the child, and judges what it did.


class Attempt:
    def __init__(self, folder: str, arguments: "list[str]", extra_seconds: float = 0) -> None:
        self.phase, self.facts, self.stopped = "start", {}, None  # type: str, Dict[str, Tuple[str, str]], Optional[str]
        work = os.path.join(folder, "work")
        shutil.copytree(os.path.join(HERE, "files"), work) if "script" in FILES else os.mkdir(work)
        env = dict(
            os.environ,
            PYTHONUNBUFFERED="1",
            REPROGRID_PHASE_FILE=os.path.join(folder, "phases"),
            **SETTINGS["env"],
        )
        env.update({"REPROGRID_" + key.upper(): path for key, path in FILES.items()})
        env["REPROGRID_ITERATIONS"] = str(SETTINGS["iterations"] or 1)
        command = [
            sys.executable,
            "-B",
            "-X",
            "faulthandler",
            os.path.join(HERE, "repro.py"),
            "--child",
        ] + arguments
        started = time.monotonic()
        log_file, phase_file = os.path.join(folder, "log"), env["REPROGRID_PHASE_FILE"]
        with open(log_file, "w+b") as log, open(phase_file, "w+") as phases:
            process = subprocess.Popen(
                command, cwd=work, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=limit
            )
            try:
                status, self.peak = self.watch(process.pid, phases, SETTINGS["timeout"] + extra_seconds)
            finally:
                kill(process.pid)
            log.seek(0)
            self.log = log.read().decode("ascii", "replace").replace("\ufffd", "?")
        self.seconds = time.monotonic() - started
        self.signal = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else None
        self.signal = "SIGABRT" if self.signal == "SIGIOT" else self.signal  # Python 3.5 may pick the alias
        self.status = os.WEXITSTATUS(status)

    def watch(self, pid: int, phases: "Any", timeout: float) -> "tuple[int, float]":
        deadline, begun = time.monotonic() + STARTUP_SECONDS, False
        while True:
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            for line in [] if self.stopped else phases.read().splitlines():
                key, colon, value = line.partition(": ")
                if colon:
                    self.facts[key] = (value, self.phase)
                else:
                    self.phase = line.lower()
            if ended:
                return status, usage.ru_maxrss / 1024
            if not begun and self.phase not in ("start", "import"):
                deadline, begun = time.monotonic() + timeout, True
            with open("/proc/{}/statm".format(pid)) as file:
                resident = int(file.read().split()[1]) * resource.getpagesize() / 2**20
            if time.monotonic() > deadline or resident > (SETTINGS["memory_mib"] or resident):
                self.stopped = self.stopped or ("hang" if time.monotonic() > deadline else "memory")
                kill(pid)
            time.sleep(0.005)


def limit() -> None:
    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if SETTINGS["stack_mib"]:
        resource.setrlimit(resource.RLIMIT_STACK, (int(SETTINGS["stack_mib"] * 2**20),) * 2)


def kill(group: int) -> None:
    try:
        os.killpg(group, signal.SIGKILL)
    except ProcessLookupError:
        return


def logged(patterns: "list[str]", log: str) -> bool:
    position = 0
    for pattern in patterns:
        found = re.compile(pattern, re.MULTILINE).search(log, position)
        if not found:
            return False
        position = found.end()
    return True


def symptoms(attempt: Attempt, growth: float) -> "list[Symptom]":
    """Each is a kind, a phase and a description."""
    found, phase, facts = [], attempt.phase, attempt.facts
    for failure in SETTINGS["failures"]:
        told_by_log = "script" in FILES and failure["kind"] not in ("crash", "hang") and not attempt.signal
        if failure["growth_mib"]:
            if growth > failure["growth_mib"]:
                found.append(("memory", phase, "memory grew by {:.0f} MiB".format(growth)))
        elif told_by_log and failure["log"] and logged(failure["log"], attempt.log):
            found.append((failure["kind"], phase, "the log matches " + failure["log"][-1]))
    if "wrong" in facts:
        found.append(("wrong-result", facts["wrong"][1], facts["wrong"][0]))
    if attempt.stopped:
        found.append(
            (
                attempt.stopped,
                phase,
                "no result in time" if attempt.stopped == "hang" else "over the memory limit",
            )
        )
    elif attempt.signal:
        found.append(("crash", phase, attempt.signal))
    elif attempt.status or not ("done" in facts or "script" in FILES):
        message = json.loads(facts["raised"][0]) if "raised" in facts else attempt.log[-300:]
        if phase == "import" or not (SETTINGS["accept"] and re.search(SETTINGS["accept"], message)):
            found.append(("exception", phase, " ".join(message.split())))
    return found


def is_this_failure(failure: "dict[str, Any]", symptom: "Symptom", attempt: Attempt, growth: float) -> bool:
    kind, phase, text = symptom
    if phase in ("start", "import") and failure["phase"] != phase:
        return False
    if (
        attempt.signal in ("SIGKILL", "SIGTERM")
        and not attempt.stopped
        and failure["signal"] != attempt.signal
    ):
        return False
    return (
        kind == failure["kind"]
        and failure["signal"] in (None, attempt.signal)
        and failure["phase"] in (None, phase, phase.rpartition(" ")[0])
        and growth >= (failure["growth_mib"] or 0)
        and logged(failure["log"], attempt.log + ("" if "script" in FILES else text))
    )


def attempt_once() -> "tuple[int, str]":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        # A script imports the SDK itself, so what that costs is measured apart.
        imported = Attempt(first, ["--import"]) if "script" in FILES else None
        if imported and (imported.status or imported.signal):
            attempt = imported
        else:
            attempt = Attempt(second, [], imported.seconds if imported else 0)
    sys.stdout.write(attempt.log[-4000:])
    if "blocked" in attempt.facts:
        return SOMETHING_ELSE, "COULD NOT RUN: " + attempt.facts["blocked"][0]
    baseline = (imported or attempt).facts.get("baseline")
    growth = max(0, attempt.peak - float(baseline[0])) if baseline else 0
    found = symptoms(attempt, growth)
    for symptom in found:
        if any(is_this_failure(failure, symptom, attempt, growth) for failure in SETTINGS["failures"]):
            return THIS_FAILURE, "FAILED as reported: {} in {}: {}".format(*symptom)
    return (SOMETHING_ELSE, "FAILED otherwise: {} in {}: {}".format(*found[0])) if found else (PASS, "PASSED")


def parent() -> int:
    worst = (PASS, "PASSED")
    for _ in range(SETTINGS["attempts"]):
        result = attempt_once()
        worst = worst if result[0] == PASS else result
        if result[0] == THIS_FAILURE:
            break
    print(worst[1])
    return worst[0]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child()
    else:
        try:
            sys.exit(parent())
        except Exception:  # Python's own status 1 would read as the failure
            traceback.print_exc()
            sys.exit(SOMETHING_ELSE)
