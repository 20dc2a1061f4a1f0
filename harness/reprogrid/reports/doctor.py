"""The state of this machine, and what it would take to unblock more cells."""

import shlex
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct

from reprogrid.devices import health, leases
from reprogrid.devices.device import Device
from reprogrid.devices.inventory import discover
from reprogrid.environments import housekeeping, images
from reprogrid.execution.host import Host
from reprogrid.execution.needs import missing
from reprogrid.runners import debugger, engine
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.discover import scenario_files
from reprogrid.scenario.project import Project
from reprogrid.schedule.plan import Selection, plan
from reprogrid.support import cache
from reprogrid.support.errors import Blocked, Broken, ReprogridError
from reprogrid.support.text import count


class Checkup(Struct, frozen=True, kw_only=True):
    format: int = 1
    engine: str | None
    engine_problem: str | None
    engine_kind: str | None = None  # such as "rootless Podman"
    base_image: str
    base_image_id: str | None
    debugger: bool
    devices: list[tuple[Device, str]]  # each with its health
    cache: str
    cache_bytes: int
    free_bytes: int
    environments: int
    cells: int
    runnable: int
    blocked: dict[str, dict[str, int]]  # remedy -> scenario -> cells
    problems: list[str]


def checkup(project: Project, host: Host) -> Checkup:
    version = problem = base = kind = None
    try:
        version, base = engine.version(), images.present(host.lab.base_image, host.lab)
        traits = engine.traits()
        kind = ("rootless " if traits.rootless else "") + ("Podman" if traits.podman else "Engine")
    except (Blocked, Broken) as error:
        problem = str(error)
    planned = (
        plan(project, Selection(), host.catalogue, host.device_pool.devices)
        if scenario_files(project.root)
        else None
    )
    cells = planned.cells if planned else []
    blocked: dict[str, Counter[str]] = defaultdict(Counter)
    runnable = 0
    for cell in cells:
        lacks = _lacks(cell, host)
        runnable += not lacks
        for lack in lacks:
            blocked[str(lack)][cell.scenario] += 1
    items = housekeeping.contents()
    return Checkup(
        engine=version,
        engine_problem=problem,
        engine_kind=kind,
        base_image=host.lab.base_image,
        base_image_id=base,
        debugger=debugger.is_available(),
        devices=[(device, _health(device, host)) for device in discover(host.lab)],
        cache=str(cache.root()),
        cache_bytes=sum(item.size for item in items),
        free_bytes=shutil.disk_usage(cache.area("locks")).free,
        environments=sum(item.is_environment for item in items),
        cells=len(cells),
        runnable=runnable,
        blocked={remedy: dict(scenarios) for remedy, scenarios in blocked.items()},
        problems=[str(each) for each in planned.problems] if planned else [],
    )


def as_text(found: Checkup) -> str:
    size = housekeeping.size_text
    base = "here" if found.base_image_id else "not here; pull it, or run `reprogrid base-images`"
    lines = [
        f"Docker    {found.engine_kind} {found.engine}; base image {found.base_image} is {base}"
        if found.engine
        else f"Docker    {found.engine_problem}"
    ]
    lines += ["Debugger  gdb" if found.debugger else "Debugger  none. Install gdb to get native stacks."]
    lines += [
        f"Cache     {found.cache}: {count(found.environments, 'environment')}, "
        f"{size(found.cache_bytes)}; {size(found.free_bytes)} free",
        "",
        "Devices",
    ]
    for device, state in found.devices:
        facts = [
            device.id if device.name else None,
            device.model,
            device.compute_capability and f"compute capability {device.compute_capability}",
            size(device.memory_mib << 20) if device.memory_mib else None,
            device.driver and f"driver {device.driver}",
            " ".join(device.flags),
            f"tags {' '.join(device.tags)}" if device.tags else None,
        ]
        lines += [f"  {device.label} ({device.kind}): {state}", f"      {', '.join(filter(None, facts))}"]
    lines += ["", f"{found.runnable} of {count(found.cells, 'cell')} can run here."]
    for remedy, scenarios in found.blocked.items():
        lines += [
            f"  {remedy}",
            *(f"      needed by {count(cells, 'cell')} of {name}" for name, cells in scenarios.items()),
        ]
    return "\n".join(lines + [f"  bad file: {problem}" for problem in found.problems])


def _health(device: Device, host: Host) -> str:
    if (reason := leases.quarantined(device)) is not None:
        return f"quarantined: {reason}. After repair: reprogrid doctor --restore {shlex.quote(device.label)}"
    with leases.try_device(device) as free:
        trouble = health.examine(device, host.lab, Path("/"))[1] if free else None
    return f"sick: {trouble}" if trouble else "healthy" if free else "in use"


def _lacks(cell: Cell, host: Host) -> list[ReprogridError]:
    lacks: list[ReprogridError] = list(missing(cell, host))
    if cell.release.unlisted:
        lacks.append(Blocked(*cell.release.unlisted[1:]))
    if any(failure.frame for failure in cell.row.failures) and not debugger.is_available():
        lacks.append(Blocked("no debugger", "Install gdb."))
    name = cell.image or images.image_name(cell.release) or cell.release.source.base
    try:
        if name and not host.once(("present", name), lambda: images.present(name, host.lab)):
            absent = images.absent(name, host.lab)
            lacks.append(Blocked(f"the image {name} is not here", absent.remedy))
    except (Blocked, Broken):
        pass  # the engine's absence is among the lacks already
    return lacks
