"""The cells and the workload in which a recorded model runs by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from reprogrid.devices.pool import core_count
from reprogrid.execution.host import Host
from reprogrid.execution.inferences import ModelRun
from reprogrid.formats.base import Checked
from reprogrid.formats.registry import format_for
from reprogrid.formats.workload import Step, Workload
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DEVICE_KINDS, Row
from reprogrid.scenario.sdk import built_in_sdks
from reprogrid.support import cache
from reprogrid.support.errors import BadInput, Blocked
from reprogrid.verdict.behaviour import Behaviour

_PATIENCE = 10  # times the whole command's duration, for one step of a replay


@dataclass(frozen=True)
class Replay:
    baseline: Behaviour
    builds: tuple[Cell, Cell]
    host: Host
    tolerance: float | None
    max_slowdown: float


def cells_of(job: Replay, model: ModelRun) -> tuple[Cell, Cell]:
    return _cell(job, model, job.builds[0]), _cell(job, model, job.builds[1])


def _cell(job: Replay, model: ModelRun, build: Cell) -> Cell:
    settings = model.settings
    sdk = next((each for each in built_in_sdks() if each.name == settings.sdk), None)
    if sdk is None or settings.device not in DEVICE_KINDS:
        raise Blocked(f"it ran on {settings.device}, for which {settings.sdk} has no probe")
    row = Row(
        sdk=sdk.name,
        device=build.row.device if build.row.need.kind == settings.device else settings.device,
        options=settings.options,
        threads=settings.threads and min(settings.threads, core_count()),
        tolerance=job.tolerance,
        timeout=max(Row(sdk="").timeout, _PATIENCE * job.baseline.observation.seconds),
        env=build.sdk.recipe.env | build.row.env | settings.env,
    )
    # The build's version may be that of another package than this SDK.
    release = structs.replace(build.release, version=f"in {build.release.version}")
    return Cell(
        scenario=model.name, folder=model.folder, number=1, row=row, sdk=sdk, release=release, runs_in=build
    )


def workload_of(model: ModelRun, steps: Sequence[Step]) -> Workload:
    names = {"model": model.settings.model, "weights": model.settings.weights}
    files = {key: str(model.folder / name) for key, name in names.items() if name}
    checked, steps = _checked(Path(files["model"]), model.name, steps)
    contents = [Path(file).parent.name for step in steps for file in step.values()]
    return Workload(
        key=cache.digest(model.settings.files, contents, [list(step) for step in steps]),
        folder=model.folder,
        files=files,
        inputs=tuple(steps),
        declared=checked.declared,
        precision=checked.precision,
        quantised=checked.quantised,
        random=checked.random,
    )


def _checked(model: Path, name: str, steps: Sequence[Step]) -> tuple[Checked, Sequence[Step]]:
    """The SDK took these inputs, so they stand even where the model declares others."""

    def check(steps: Sequence[Step]) -> Checked | None:
        arrays = [{key: np.load(file, mmap_mode="r") for key, file in step.items()} for step in steps]
        try:
            return format_for(model).check(model, arrays, [], {"model": name})
        except (BadInput, Blocked):
            return None

    is_named = all("" not in step for step in steps)
    checked = check(steps) if is_named else None
    if checked and (checked.declared or not format_for(model).makes_inputs):
        return checked, steps
    alone = check([]) or checked or Checked([])
    first = next((key for step in alone.inputs for key in step), "")  # OpenCV's, if a program names none
    named = [{key or first: file for key, file in step.items()} for step in steps]
    checked = None if is_named else check(named)
    return (checked, named) if checked and checked.declared else (replace(alone, declared=()), steps)
