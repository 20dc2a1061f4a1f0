"""From a model and a release to a signature, a window, a bundle and a scenario, with no YAML written."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect.releases import Window, bisect
from reprogrid.bundle import write as bundle
from reprogrid.devices.pool import core_count
from reprogrid.execution.cell import run_cell
from reprogrid.formats.registry import format_for
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.reduce.initial_case import show
from reprogrid.reduce.pipeline import TIME_BUDGET, Reduction, link, reduce
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DEVICE_KINDS, Failure, Row
from reprogrid.schedule.search import NotShown, SearchContext, good_edge, only, releases_around, why_not
from reprogrid.support.errors import BadInput, Blocked, ReprogridError
from reprogrid.support.text import count, one_line
from reprogrid.triage.learn import ANY_FAILURE, failure_of
from reprogrid.verdict.compare import TOLERANCES

_LEAK_MIB = 20  # more growth over many inferences than over a few
_LEAK_SECONDS = 10
_TOO_NEW = re.compile("Unsupported model IR version|only .guarantees. support for models stamped")


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Path
    sdk: str
    release: str
    target: Path
    name: str | None = None
    inputs: Path | None = None
    expected: Path | None = None
    weights: Path | None = None
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)  # keys of a scenario, such as timeout
    time_budget: float = TIME_BUDGET


class Triage(Struct, frozen=True):
    window: Window
    reduction: Reduction
    scenario: str


def triage(context: SearchContext, request: Request) -> Triage:
    bundle.require_vacant(request.target)
    with scratch() as folder:
        # The reporter's model is no scenario of the project, so its cells stay out of the ledger.
        private = SearchContext(context.project, context.host, RunWriter(folder))
        cell = _learnt(private, _first_cell(context, request))
        window = bisect(private, [cell], bad_is_given=True)
        good = good_edge(cell, window.first_fixed or window.last_good, context.host)
        reduced = reduce(private, cell, request.target, good, window, request.time_budget)
    place = request.target / "scenarios" / cell.scenario
    _leave_scenario(context, reduced.case.cell, reduced.summary, request.target, place)
    return Triage(window, reduced.summary, str(place))


def _first_cell(context: SearchContext, request: Request) -> Cell:
    files = {key: getattr(request, key) for key in ("model", "inputs", "expected", "weights")}
    for path in filter(None, files.values()):
        if not path.is_file():
            raise BadInput(f"{path}: no such file", "Check the path.")
    sdk = context.project.sdk(request.sdk)
    if not sdk.probe:
        raise BadInput(f"{sdk.name} has no probe to run a model", "Write a script scenario instead.")
    if request.device.lower() not in (
        kinds := {*DEVICE_KINDS, *(each.kind for each in context.host.lab.devices if each.kind)}
    ):
        raise BadInput(f"unknown device '{request.device}'", f"Choose from: {', '.join(sorted(kinds))}.")
    folder = request.model.resolve().parent
    given: dict[str, Any] = {
        key: os.path.relpath(path.resolve(), folder) for key, path in files.items() if path
    }
    row = Row(sdk=sdk.name, device=request.device.lower(), failure=ANY_FAILURE, **given, **request.settings)
    catalogue = context.host.catalogue
    if not (releases := catalogue.find(sdk, request.release, row.need.kind)):
        hint = "" if "/" in request.release else catalogue.nearest(sdk, request.release, row.need.kind)
        raise BadInput(f"{sdk.name} has no release '{request.release}'", hint)
    stem = request.model.stem if request.model.stem != "model" else folder.name
    name = re.sub(r"[^\w.-]+", "-", request.name or f"{sdk.name}-{stem}").strip("-.") or sdk.name
    cells = [
        Cell(scenario=name, folder=folder, number=1, row=row, sdk=sdk, release=each) for each in releases
    ]
    return only(cells, request.release)


def _learnt(context: SearchContext, cell: Cell) -> Cell:
    """The cell with the settings under which it fails, and with that failure as its signature."""
    tried: list[str] = []
    records: list[Record] = []
    for what, row in _provocations(cell, context, records):
        trial = replace(cell, row=row)
        record = context.record(run_cell(trial, context.host, native_stacks=False, until_failure=True))
        if _TOO_NEW.search(record.summary):
            raise BadInput(
                f"the model is newer than {cell.sdk.name} {cell.release.version}: {record.signature}",
                "Save it with an older ir_version and opset, or try a newer release.",
            )
        if record.verdict == "reproduced":
            failure = (
                row.failures[0]
                if len(row.failures) == 1
                else failure_of(record.observations[-1], _names(cell))
            )
            return replace(trial, row=replace(row, failure=(failure,) if failure else row.failure, repeat=1))
        if record.verdict == "blocked":
            raise Blocked(record.summary.replace("'expected' in the scenario", "--expected"))
        if record.verdict != "pass":
            raise why_not(record)
        tried.append(what)
        records.append(record)
    raise NotShown(
        f"nothing failed on {cell.sdk.name} {cell.release.version}. Tried: {'; '.join(tried)}. "
        f"The outputs agree with {records[0].reference}",
        "Give the reporter's own --inputs, a tighter --tolerance, or their --device and --env.",
    )


def _provocations(cell: Cell, context: SearchContext, passed: list[Record]) -> Iterator[tuple[str, Row]]:
    """Ever harder use. `passed` grows meanwhile, and says how long an inference takes."""
    row = cell.row
    steps = len(context.host.workload(cell).inputs)
    yield f"{count(steps, 'inference')} on {count(row.sdk_threads, 'thread')}", row
    seconds = passed[0].observations[0].seconds
    some = steps * max(2, min(20, int(row.timeout / 4 / seconds)))
    threads = min(4, core_count())  # leased, so that they really run side by side
    yield (
        f"5 processes of {some} inferences on {count(threads, 'thread')}",
        replace(row, threads=threads, iterations=some, repeat=5),
    )
    last = passed[1].observations[0]
    each = max(last.seconds - seconds, 0.01) / some
    many = max(2 * some, min(2000, int(min(_LEAK_SECONDS, row.timeout / 4) / each)))
    if threads > 1:
        yield f"{many} inferences on {threads} threads", replace(row, threads=threads, iterations=many)
    budget = round(1.5 * last.growth_mib + _LEAK_MIB)
    yield (
        f"{many} inferences, watching for a leak",
        replace(row, iterations=many, failure=(Failure(kind="memory", growth_mib=budget),)),
    )


def _names(cell: Cell) -> set[str]:
    path = cell.folder / str(cell.row.model)
    return format_for(path).names(path)


def _leave_scenario(context: SearchContext, cell: Cell, summary: Reduction, files: Path, place: Path) -> None:
    """Its claims are those of the reduced model, which can fail on more releases than the original."""
    place.mkdir(parents=True)
    data = [
        path for key in ("model", "weights", "inputs", "expected") for path in sorted(files.glob(f"{key}.*"))
    ]
    for path in data:
        shutil.copyfile(path, place / path.name)
    row, default = cell.row, Row(sdk="")
    document: dict[str, Any] = {"title": one_line(summary.signature, 100)}
    document |= {path.stem: path.name for path in data if path.suffix != ".data" and path.name != "model.bin"}
    # A reduced model may have lost its half precision, but it was judged by the original's.
    is_half = row.tolerance is None and context.host.workload(cell).precision == "half"
    tolerance = TOLERANCES["half"][0] if is_half else row.tolerance
    settings = {
        key: getattr(replace(row, tolerance=tolerance), key)
        for key in ("accept", "tolerance", "timeout", "iterations", "threads", "env")
    }
    document |= {key: value for key, value in settings.items() if value != getattr(default, key)}
    document["failure"] = {key: value for key, value in msgspec.to_builtins(row.failures[0]).items() if value}
    line: dict[str, Any] = {"sdk": row.sdk} | ({"device": row.need.kind} if row.need.kind != "cpu" else {})
    _write(place, document | {"matrix": [line]})
    saved = replace(cell, folder=place.resolve(), row=context.project.scenario(place).rows[0])
    try:
        window = bisect(context, [saved], bad_is_given=True)
    except ReprogridError as error:
        context.host.observer.warn(f"the scenario was left without claims: {error}")
        return
    first, last = (name.partition("+")[0] for name in (window.first_bad, window.last_bad))
    line["releases"] = f">={window.last_good or first}"
    if "+" not in cell.release.version:  # a private build says nothing of the published release
        line["fails"] = f">={first}" + (f",<={last}" if window.first_fixed or window.skipped else "")
        newest = replace(saved, release=releases_around(saved, context.host)[-1])
        stays_fixed = window.first_fixed and context.record(run_cell(newest, context.host)).verdict == "pass"
        passes = [window.last_good, f">={window.first_fixed}" if stays_fixed else window.first_fixed]
        line |= {"passes": list(filter(None, passes))} if any(passes) else {}
    document |= {"repeat": 10} if window.failure_rate < 1 else {}
    _write(place, document | {"matrix": [line]})
    saved = replace(saved, row=context.project.scenario(place).rows[0])
    link(context, show(saved, context.host, None)[0], files)


def _write(place: Path, document: dict[str, Any]) -> None:
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110)
    (place / "scenario.yaml").write_text(text, encoding="utf-8")
