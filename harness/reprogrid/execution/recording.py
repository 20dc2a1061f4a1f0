"""From cells and attempts to the ledger's records."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from reprogrid.devices.device import Device
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host, Setup
from reprogrid.ledger.record import (
    AttemptRecord,
    GpuRecord,
    Hardware,
    Installed,
    Record,
    judge_for,
    with_expectation,
)
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario import expectations
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import mebibytes
from reprogrid.support.cache import digest
from reprogrid.support.secrets import without_named_secret
from reprogrid.verdict.matching import recorded
from reprogrid.verdict.observation import Observation

_EXCERPT = 1500
_STACK = 4000


def blank_record(cell: Cell) -> Record:
    """A cell's coordinates and settings, before anything is known of it."""
    row = cell.row
    sizes = {"memory_mib": row.limits.memory, "stack_mib": row.limits.stack}
    coordinates: dict[str, Any] = {axis.name: value for axis, value in cell.coordinates.items()}
    return Record(
        scenario=cell.scenario,
        row=cell.number,
        sdk=cell.sdk.name,
        release=cell.release.version,
        device=row.need.kind,
        **coordinates,
        params={name: _shown(name, value) for name, value in cell.params.items()},
        verdict="blocked",
        judge=judge_for(row.need.kind),
        follows=cell.follows,
        build=cell.release.digest,
        built=cell.release.built or (cell.release.published if "+" in cell.release.version else None),
        previous_release=cell.release.previous,
        limits={"timeout": row.timeout, "threads": row.sdk_threads}
        | {k: mebibytes(v) for k, v in sizes.items() if v},
    )


def new_record(cell: Cell, host: Host) -> Record:
    """A blank one that also says which form of the scenario runs, and where."""
    runner = "docker" if host.in_container(cell) else "local"
    return replace(blank_record(cell), hash=fingerprint(cell, host), runner=runner)


def _shown(name: str, value: Any) -> Any:
    """A masked parameter keeps a digest, so that two cells stay two."""
    if not isinstance(value, str) or (masked := without_named_secret(name, value)) == value:
        return value
    return f"{masked} ({digest(value)[:4]})"


def described(record: Record, cell: Cell) -> Record:
    return with_expectation(
        record, cell.row, expectations.expectation(cell.row, record.release), expectations.reported(cell.row)
    )


def stamped(record: Record) -> Record:
    return replace(
        record,
        time=datetime.now(UTC).isoformat(timespec="microseconds"),
        host=os.uname().nodename,
        clock=clock(),
    )


@cache
def clock() -> str:
    """The same for records whose times can be compared. Many containers and runners share one host name."""
    return digest(os.uname().nodename, Path("/proc/sys/kernel/random/boot_id").read_text())[:8]


def installed(cell: Cell, setup: Setup, host: Host) -> Installed:
    environment = setup.environment
    return Installed(
        python=environment.python_version,
        packages=environment.packages,
        as_of=environment.as_of,
        content=host.installed_content(cell),
        undated=environment.undated,
        image_id=setup.image_id,
        wheel=os.path.basename(cell.release.wheel) if cell.release.wheel else None,
    )


def hardware(device: Device) -> Hardware:
    return replace(convert(device, Hardware, from_attributes=True), instruction_sets=" ".join(device.flags))


def attempt_record(result: AttemptResult, scrub: Callable[[str], str]) -> AttemptRecord:
    seen, judgement = result.observation, result.judgement
    return AttemptRecord(
        verdict=judgement.verdict,
        signature=judgement.signature,
        summary=scrub(judgement.summary),
        phase=seen.phase,
        exit_code=seen.exit_code,
        signal=seen.signal,
        seconds=seen.seconds,
        peak_mib=seen.peak_mib,
        growth_mib=seen.largest_growth_mib,
        gpu=_gpu_use(seen),
        precision=seen.precision,
        nodes=dict(seen.nodes),
        sdk_version=seen.sdk_version,
        device_id=result.device.id,
        excerpt="" if judgement.verdict == "pass" else _last_lines(scrub(seen.log[-4 * _EXCERPT :])),
        python_stack=scrub(seen.python_stack)[:_STACK],
        native_stack=scrub(seen.native_stack)[:_STACK],
        stack_skipped=result.stack_skipped,
        symptoms=recorded(judgement, seen),
        outputs=result.outputs_digest,
        notes=tuple(map(scrub, result.notes)),
        started="forked" if seen.forked else "fresh",
        heap=result.heap,
    )


def _gpu_use(seen: Observation) -> GpuRecord | None:
    if not seen.gpu:
        return None
    return replace(convert(seen.gpu, GpuRecord, from_attributes=True), sanitized=seen.sanitized)


def _last_lines(log: str) -> str:
    tail = log[-_EXCERPT:]
    return (tail.partition("\n")[2] or tail) if len(log) > _EXCERPT else tail
