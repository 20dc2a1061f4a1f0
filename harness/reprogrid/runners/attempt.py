"""Run one job in a fresh scratch folder, under any runner."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from reprogrid.devices import leases, nvidia
from reprogrid.runners import passthrough
from reprogrid.runners.job import Job, Runner
from reprogrid.runners.watchdog import supervise
from reprogrid.support import cache, variables
from reprogrid.support.concurrency import pause
from reprogrid.support.folders import copy_files
from reprogrid.support.tool import run_tool
from reprogrid.verdict.gpu_use import Sample
from reprogrid.verdict.observation import Observation

SAVED = "saved"  # the folder for a script's arrays
_NEARLY_FULL = 1 << 20


@dataclass(frozen=True)
class AttemptFolder:
    """An ended attempt. Its folder, with the dumped outputs, exists until the block ends."""

    observation: Observation
    folder: Path
    dumps: list[tuple[int, list[str]]]  # each dumped inference's number and output names


@contextmanager
def attempt(job: Job, runner: Runner, turn: Callable[[int], int] | None = None) -> Iterator[AttemptFolder]:
    with runner.scratch(job) as folder:
        lay_out(folder)
        if job.task.observe:
            (folder / "observed").mkdir()
        if job.copy:
            copy_files(job.copy, folder / "work")
            for built in job.task.laid_over:
                shutil.copytree(built, folder / "work", dirs_exist_ok=True)
        described = description(job, contained=runner.contained)
        with nvidia.gauge(job.device) if job.device.kind == "cuda" else nullcontext() as read:
            gauge = (lambda: Sample(**read()._asdict())) if read else None
            seen, dumps = supervise(
                described, folder, lambda: runner.start(job, folder), _gdb, pause, gauge, turn
            )
        seen = _with_opened(seen, folder) if job.task.notes_files else seen
        if shutil.disk_usage(folder).free < _NEARLY_FULL:
            seen = seen.replace(ending="machine", reason="the disk under TMPDIR is full. Free some space.")
        yield AttemptFolder(seen, folder, dumps)


def lay_out(folder: Path) -> None:
    (folder / "work").mkdir()
    (folder / SAVED).mkdir()


def environment(job: Job, folder: Path, *, in_container: bool) -> dict[str, str]:
    """Every variable that the attempt starts with."""
    threads = str(job.task.threads)
    return {
        "OMP_NUM_THREADS": threads,
        **{k: v for k, v in job.inherited.items() if not (in_container and k.endswith(("PATH", "HOME")))},
        **variables.allowed(in_container=in_container),
        "HOME": str(folder),
        "TMPDIR": str(folder),
        **job.heap,
        **job.env,
        **passthrough.variables(job.device, in_container=in_container),
        **variables.NO_TELEMETRY,
        "REPROGRID_PHASE_FILE": str(folder / "phases"),
        "REPROGRID_OUTPUTS": str(folder / SAVED),
        "REPROGRID_THREADS": threads,
    }


def description(job: Job, *, contained: bool) -> dict[str, Any]:
    """What the watchdog and the code in probes/ read. A container is a sandbox already."""
    sandbox = {"writable": [], "cache": str(cache.root()), "network": job.network}
    return {
        **msgspec.to_builtins(job.task),
        "overlay": job.task.overlay and not contained,
        # A repository that holds the cache has nothing to do with a project that was put together there.
        "is_staged": Path(job.task.project or "").is_relative_to(cache.root().resolve()),
        "python": job.python,
        "device": job.device.kind,
        "timeout": job.timeout,
        "startup_timeout": job.startup_timeout,
        "cores": job.cores,
        "memory_mib": job.memory_mib,
        "stack_bytes": int(job.stack_mib * 256) * 4096 if job.stack_mib else None,
        "patterns": job.patterns,
        "hold": [] if job.device.kind == "cpu" else [str(leases.busy_file(job.device))],
        "nodes": passthrough.proof(job.device) if contained else [],
        "own_cgroup": contained,
        "traced": job.native_stack,
        "sandbox": sandbox if job.sandbox and not contained else None,
    }


def _with_opened(seen: Observation, folder: Path) -> Observation:
    with suppress(OSError, ValueError):  # its supervisor died
        report = json.loads((folder / "opened.json").read_bytes())
        given, elsewhere = (None if each is None else tuple(each) for each in report)
        return seen.replace(opened=given, opened_elsewhere=elsewhere)
    return seen


def _gdb(command: list[str]) -> str:
    return run_tool(command, env={"PATH": os.environ.get("PATH", os.defpath)}, timeout=60).stdout
