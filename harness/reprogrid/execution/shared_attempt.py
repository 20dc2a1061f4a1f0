"""One attempt that runs many models, and what it saw of each. probes/screening.py is the other side."""

import hashlib
import io
import mmap
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError, json
from msgspec.structs import replace

from reprogrid.devices.device import Device
from reprogrid.devices.pool import Lease
from reprogrid.execution.attempt import other_release
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import criteria, job_for
from reprogrid.runners import staging
from reprogrid.runners.attempt import attempt
from reprogrid.runners.fork_server import is_per_cell
from reprogrid.runners.job import Job
from reprogrid.runners.progress import Progress
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.verdict.judge import judge

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Arrays

_TIMEOUT = 10  # seconds for one model. One that needs more runs alone, with its own
_OWN = ("model", "weights", "inputs", "outputs", "expected_types", "iterations")
_MOST_MOUNTS = 8  # in one folder. An engine takes seconds to make hundreds


@dataclass(frozen=True)
class SharedEntry:
    """A model on one number of threads."""

    job: Job  # as it would run alone, but in no environment
    threads: int
    own_steps: int  # its first inputs. It may refuse the further ones
    timed_steps: int  # those that its later calls take
    random: bool
    reloads: bool
    timed: tuple[str, ...] = ()  # in turns


@dataclass(frozen=True)
class Sighting:
    """What an attempt of its own would have reported of one model, as far as it got."""

    progress: Progress
    is_whole: bool  # it got through its later calls too, and they gave what the first did
    unfit: tuple[int, ...]  # the further inputs on which it raised an error
    device: Device
    first: Progress  # of its process's first model, which began with only the import in memory
    kept_mib: float  # that the process still held afterwards, without mapped files
    dumped: memoryview

    @property
    def digest(self) -> str:
        """As `outputs_digest` gives it."""
        return cache.digest(self.progress.dumps, [("outputs", hashlib.sha256(self.dumped).hexdigest())])

    def outputs(self) -> "list[Arrays]":
        import numpy as np

        file = io.BytesIO(self.dumped)
        return [
            {name: np.load(file, allow_pickle=False) for name in names} for _, names in self.progress.dumps
        ]


@dataclass(frozen=True)
class SharedResult:
    sightings: Sequence[Sighting]  # of the first entries. The process ended in the next one, if any
    is_clean: bool  # it ran through them all, and then exited well


def run_shared(
    entries: Sequence[SharedEntry],
    cell: Cell,
    host: Host,
    lease: Lease,
    turn: Callable[[int], int] | None = None,
) -> SharedResult:
    """`cell` is one of theirs, on the build to run. They must differ only in their files and threads."""
    setup = host.setup(cell)
    first = job_for(cell, host.workload(cell), setup.environment, lease.device)
    own = ({name: text for name, text in each.job.env.items() if is_per_cell(name)} for each in entries)
    models = tuple(
        vars(each)
        | {name: getattr(each.job.task, name) for name in _OWN}
        | {"job": None, "variables": variables}
        for each, variables in zip(entries, own, strict=True)
    )
    task = replace(first.task, screened=models, timed=("inference",), threads=entries[0].threads)
    whole = replace(
        first,
        task=replace(task, core=lease.core if turn else None),
        env={name: value for name, value in first.env.items() if not is_per_cell(name)},
        reads=tuple(sorted(set(first.reads).union(*(each.job.reads for each in entries)))),
        timeout=min(first.timeout, _TIMEOUT),
    )
    with _with_few_mounts(whole, setup) as job, attempt(job, setup.runner, turn) as finished:
        seen = finished.observation
        judgement = other_release(seen, cell) or judge(seen, criteria(cell.row))
        sightings = list(_sightings(finished.folder, seen.sdk_version, lease.device))
    return SharedResult(sightings, judgement.verdict == "pass" and len(sightings) == len(entries))


@contextmanager
def _with_few_mounts(job: Job, setup: Setup) -> Iterator[Job]:
    """A container gets copies of the small folders, in place of a mount for each."""
    if not setup.runner.contained:
        yield job
        return
    paths = set(job.reads)
    outermost = [each for each in paths if paths.isdisjoint(map(str, Path(each).parents))]
    folders = [
        each for each, count in Counter(map(os.path.dirname, outermost)).items() if count > _MOST_MOUNTS
    ]
    copied = [each for each in outermost if staging.is_within(each, folders)]
    others = tuple(each for each in job.reads if not staging.is_within(each, folders))
    if not (staging.are_apart(folders, others) and all(staging.are_small([each]) for each in copied)):
        yield job
        return
    with scratch() as control:
        staged = staging.mounts(folders, control)
        with staging.showing(copied, folders, control):
            yield replace(job, reads=others, staged=staged)


def _sightings(folder: Path, version: str | None, device: Device) -> Iterator[Sighting]:
    lines: list[dict[str, Any]] = []
    dumped = memoryview(b"")
    with suppress(FileNotFoundError, DecodeError):  # it ended early
        lines += map(json.decode, (folder / "screened").read_bytes().splitlines())
    with suppress(FileNotFoundError, ValueError), (folder / "outputs").open("rb") as file:
        dumped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))  # it outlives the file
    first = None
    for line in lines:
        progress = Progress()
        progress.version = version
        for event in line["events"]:
            progress.note(event)
        first = first or progress
        is_whole = line["events"][-1]["event"] == "screened"
        unfit = tuple(event["further"] for event in line["events"] if event["event"] == "unfit")
        yield Sighting(
            progress, is_whole, unfit, device, first, line["kib"] / 1024, dumped[line["start"] : line["end"]]
        )
