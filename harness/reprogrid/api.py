"""`reprogrid.run`: the whole pipeline, from names to recorded verdicts."""

from collections.abc import Sequence
from pathlib import Path

from reprogrid.scenario.project import Project
from reprogrid.schedule.matrix import Run, run_plan
from reprogrid.schedule.observer import Observer
from reprogrid.schedule.plan import Plan, Selection, plan
from reprogrid.schedule.shards import parse_shard, shard_of
from reprogrid.schedule.station import RunnerName, Station
from reprogrid.support.errors import BadInput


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
    if cluster is not None or tls is not None:
        raise BadInput("this release cannot run on a cluster", "Leave out --cluster and --tls.")
    part = parse_shard(shard) if shard else None
    found = Project(Path(project) if project else None)
    station = Station(found.root, runner, jobs, observer)
    selection = Selection(
        scenarios=_texts(scenarios),
        releases=_texts(releases),
        sdks=_texts(sdks),
        rows=_texts(rows),
        devices=_texts(devices),
        repeat=repeat,
    )
    planned = plan(found, selection, station.catalogue, station.rack.devices)
    if part:
        planned = Plan(shard_of(planned.cells, *part), planned.problems)
    return run_plan(planned, station, Path(results or found.results), strict=strict, resume=resume)


def _texts(values: Sequence[object]) -> list[str]:
    """A lone string is one value, not a sequence of letters."""
    return [values] if isinstance(values, str) else [str(value) for value in values]
