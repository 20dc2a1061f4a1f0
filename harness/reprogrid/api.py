"""`reprogrid.run`: the whole pipeline, from names to recorded verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.execution.host import Host, RunnerName
from reprogrid.execution.observer import Observer
from reprogrid.scenario.project import Project
from reprogrid.schedule.matrix import Run, run_plan
from reprogrid.schedule.plan import Plan, Selection, plan
from reprogrid.schedule.pool import run_here
from reprogrid.schedule.shards import parse_shard, shard_of
from reprogrid.support import eviction
from reprogrid.support.errors import BadInput

if TYPE_CHECKING:
    from reprogrid.cluster.dispatch import Cluster


def run(
    *scenarios: str | Path,
    releases: Sequence[str] = (),
    sdks: Sequence[str] = (),
    rows: Sequence[str | int] = (),
    devices: Sequence[str] = (),
    runner: RunnerName = "local",
    repeat: int | None = None,
    jobs: int | None = None,
    strict: bool = False,
    resume: bool = False,
    sanitize: bool = False,
    fresh: bool = False,
    shard: str | None = None,
    cluster: str | None = None,
    tls: str | Path | None = None,
    project: str | Path | None = None,
    results: str | Path | None = None,
    observer: Observer | None = None,
) -> Run:
    """Run scenarios, by name or folder, and record them. The arguments are those of `reprogrid run`.

    A bad scenario file is returned in `problems` while the others run; a bad argument raises BadInput.
    """
    if runner not in ("local", "docker"):
        raise BadInput(f"unknown runner '{runner}'", "Choose from: local, docker.")
    if any(number is not None and number < 1 for number in (repeat, jobs)):
        raise BadInput("repeat and jobs must be at least 1")
    lab = cluster_at(cluster, tls, jobs)
    part = parse_shard(shard) if shard else None
    with eviction.command():
        found = Project(Path(project) if project else None)
        host = Host(found.root, runner, jobs, observer, fresh=fresh)
        selection = Selection(
            scenarios=_texts(scenarios),
            releases=_texts(releases),
            sdks=_texts(sdks),
            rows=_texts(rows),
            devices=_texts(devices),
            repeat=repeat,
            sanitize=sanitize,
        )
        planned = plan(found, selection, host.catalogue, lab.devices if lab else host.device_pool.devices)
        if sanitize and planned.cells and not any(cell.row.is_sanitized for cell in planned.cells):
            host.observer.warn("--sanitize changes nothing, since none of these rows runs on an NVIDIA GPU.")
        if part:
            planned = Plan(shard_of(planned.cells, *part), planned.problems)
        ledger, execute = Path(results or found.results), lab.execute if lab else run_here
        return run_plan(planned, host, ledger, strict=strict, resume=resume, execute=execute)


def cluster_at(address: str | None, tls: str | Path | None, jobs: int | None) -> "Cluster | None":
    if address is None:
        if tls is not None:
            raise BadInput("--tls is for a cluster", "Give --cluster too, or leave it out.")
        return None
    from reprogrid.cluster.dispatch import Cluster
    from reprogrid.cluster.endpoint import endpoint, require_dask

    place = endpoint(address, None if tls is None else Path(tls))
    require_dask()
    return Cluster(place, jobs)


def _texts(values: Sequence[object]) -> list[str]:
    """A lone string is one value, not a sequence of letters."""
    return [values] if isinstance(values, str) else [str(value) for value in values]
