"""Split a matrix into CI jobs by the devices it needs, and check that the jobs' ledgers cover it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from reprogrid.devices.device import fits
from reprogrid.execution.fingerprint import as_recorded, fingerprint
from reprogrid.execution.host import Host
from reprogrid.execution.recording import blank_record, described
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DeviceNeed, Row, Scenario
from reprogrid.schedule.shards import shard_of
from reprogrid.support.errors import BadInput

MAX_JOBS = 256  # in one GitHub Actions matrix
_SIGNS = {">=": "ge", "<=": "le", "!=": "ne", "~=": "like", ">": "gt", "<": "lt", "!": "no-", "*": "any"}


class CiJob(Struct, frozen=True, kw_only=True):
    """One entry of a workflow's matrix."""

    name: str  # unique, and fit for an artifact's name
    labels: tuple[str, ...]
    device: str
    cells: int
    arguments: str  # of `reprogrid run`, one to a line


def runner_label(need: DeviceNeed) -> str:
    """One label for all of a need. With one per constraint, two GPUs could each earn a half."""
    text = "-".join(["reprogrid", need.kind, *(f"{k}-{'-'.join(v)}" for k, v in need.constraints.items())])
    text = re.sub("|".join(map(re.escape, _SIGNS)), lambda sign: _SIGNS[sign[0]], text.lower())
    return re.sub(r"[^a-z0-9.]+", "-", text).strip("-")


def earned_labels(scenarios: Iterable[Scenario], host: Host) -> list[str]:
    """The labels of the needs that this machine meets."""
    needs = {DeviceNeed(), *(row.need for scenario in scenarios for row in scenario.rows)}
    met = [
        need for need in needs if any(fits(device, need) for device in host.device_pool.devices(need.kind))
    ]
    return sorted({runner_label(need) for need in met})


def jobs(
    cells: Sequence[Cell], scenarios: Sequence[Scenario], sdks: Sequence[str], shards: int
) -> list[CiJob]:
    """Between them, the jobs run each cell once. No job is empty."""
    rows = {scenario.name: scenario.rows for scenario in scenarios}
    groups: dict[tuple[str, str | None, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        label = runner_label(cell.row.need)
        # `--device` cannot tell apart two rows of one kind, so those get a job each.
        alone = any(_collides(row, cell.row) for row in rows[cell.scenario])
        groups[(label, cell.scenario, cell.number) if alone else (label, None, 0)].append(cell)
    found: list[CiJob] = []
    for (label, _, number), group in groups.items():
        kind = group[0].row.need.kind
        chosen = [
            f"--device={kind}",
            *(f"--sdk={sdk}" for sdk in sdks),
            *([f"--row={number}"] if number else []),
        ]
        names = list(dict.fromkeys(cell.scenario for cell in group))
        if odd := [word for word in (*chosen, *names) if not word.isprintable()]:
            raise BadInput(f"{odd[0]!r} cannot be handed to a CI job", "Rename it.")
        total = min(shards, len({(cell.sdk.name, cell.release.version) for cell in group}))
        for index in range(1, total + 1):
            found.append(
                CiJob(
                    name=f"{label.removeprefix('reprogrid-')}-{len(found) + 1}",
                    labels=("self-hosted", "linux", label),
                    device=kind,
                    cells=len(shard_of(group, index, total)),
                    arguments="\n".join([*chosen, f"--shard={index}/{total}", "--", *names]),
                )
            )
    if len(found) > MAX_JOBS:
        raise BadInput(f"{len(found)} jobs, and a workflow may have {MAX_JOBS}", "Lower --shards.")
    return found


def outcomes(cells: Sequence[Cell], records: Iterable[Record], host: Host) -> Iterator[Record]:
    """For each planned cell, all current records of it; or a blank, blocked one if no job ran it."""
    found = defaultdict(list)
    for record in records:
        found[structs.replace(record, device_model=None).identity, record.hash, record.build].append(record)
    for cell in cells:
        blank = blank_record(cell)
        hashes = (each for identity, each, _ in found if identity == blank.identity)
        now = fingerprint(cell, host)
        ran = (
            found[blank.identity, as_recorded(now, hashes), blank.build]
            or found[blank.identity, now, blank.build]
        )
        for record in ran or [structs.replace(blank, summary="no job recorded this cell")]:
            yield described(record, cell)


def _collides(one: Row, other: Row) -> bool:
    return one.need.kind == other.need.kind and runner_label(one.need) != runner_label(other.need)
