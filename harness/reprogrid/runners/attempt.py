"""Run one job in a fresh scratch folder, under any runner."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reprogrid.devices import leases
from reprogrid.runners import passthrough
from reprogrid.runners.channel import Channel
from reprogrid.runners.job import Job, Runner
from reprogrid.runners.log import BoundedLog
from reprogrid.runners.scratch import scratch
from reprogrid.runners.watchdog import Watchdog
from reprogrid.support import variables
from reprogrid.support.folders import copy_files
from reprogrid.verdict.observation import Observation

_NEARLY_FULL = 1 << 20


@dataclass(frozen=True)
class Finished:
    """An ended attempt. Its folder, with the dumped outputs, exists until the block ends."""

    observation: Observation
    folder: Path
    dumps: list[tuple[int, list[str]]]  # each dumped inference's number and output names


@contextmanager
def attempt(job: Job, runner: Runner) -> Iterator[Finished]:
    with scratch() as folder:
        _lay_out(job, folder, runner)
        log = BoundedLog(job.patterns)
        with closing(Channel(folder, log)) as channel, runner.start(job, folder) as keeper:
            watchdog = Watchdog(job, folder, channel, keeper)
            try:
                watchdog.watch()
            finally:
                channel.kill()
        seen = watchdog.observation(log.text())
        if shutil.disk_usage(folder).free < _NEARLY_FULL:
            seen = replace(seen, ending="broken", reason="the disk under TMPDIR is full. Free some space.")
        yield Finished(seen, folder, watchdog.progress.dumps)


def environment(job: Job, folder: Path, *, in_container: bool) -> dict[str, str]:
    """Every variable that the attempt starts with."""
    threads = str(job.task.threads)
    return {
        "OMP_NUM_THREADS": threads,
        **variables.allowed(in_container=in_container),
        "HOME": str(folder),
        "TMPDIR": str(folder),
        **job.env,
        **passthrough.variables(job.device, in_container=in_container),
        **variables.NO_TELEMETRY,
        "REPROGRID_PHASE_FILE": str(folder / "phases"),
        "REPROGRID_THREADS": threads,
    }


def _lay_out(job: Job, folder: Path, runner: Runner) -> None:
    (folder / "work").mkdir()
    if job.copy:
        copy_files(job.copy, folder / "work")
    description = {
        **msgspec.structs.asdict(job.task),
        "python": job.python,
        "device": job.device.kind,
        "stack_bytes": int(job.stack_mib * 256) * 4096 if job.stack_mib else None,
        "hold": [] if job.device.kind == "cpu" else [str(leases.busy_file(job.device))],
        "nodes": passthrough.proof(job.device) if runner.contained else [],
        "own_cgroup": runner.contained,
        "traced": job.native_stack,
    }
    (folder / "job.json").write_bytes(msgspec.json.encode(description))
