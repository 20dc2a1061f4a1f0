"""What triage is asked, and the cells that this stands for."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import asdict, replace

from reprogrid.execution.needs import missing
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import DEVICE_KINDS, Failure, Row, Scenario, Subject
from reprogrid.scenario.sdk import Release, Sdk
from reprogrid.schedule.plan import Selection, chosen_rows, no_such_row, row_cells
from reprogrid.schedule.search import SearchContext
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, Blocked
from reprogrid.support.yaml_file import Document
from reprogrid.workloads.command import of_command
from reprogrid.workloads.paths import guards, is_scenario
from reprogrid.workloads.registry import kind_for, kind_of

Change = Literal["drifted", "slower", "more-memory"]  # as a sign-off names them
# Matches whatever a model can do wrong, except use memory, which takes a budget.
_ANY_FAILURE = (
    Failure(kind="wrong-result"),
    Failure(kind="crash"),
    Failure(kind="hang"),
    Failure(kind="exception"),
)

_FILES = ("inputs", "expected", "weights")


@dataclass(frozen=True, kw_only=True)
class TriageRequest:
    model: Path  # or whatever else a sign-off takes as one regression test
    sdk: str
    release: str
    target: Path
    command: tuple[str, ...] = ()  # typed in the current folder. `model` is then only its name
    build: str | None = None
    good: str | None = None
    outcome: Change | None = None
    max_slowdown: float | None = None
    max_memory_growth: float = 1.5
    rows: tuple[str, ...] = ()
    name: str | None = None
    inputs: Path | None = None
    expected: Path | None = None
    weights: Path | None = None
    device: str = "cpu"
    requirements: Path | None = None  # the customer's list of packages
    packages: tuple[str, ...] = ()  # further requirements
    settings: dict[str, Any] = field(default_factory=dict)  # keys of a scenario, such as timeout
    time_budget: float | None = None
    part: str | None = None  # the answer or the test to follow
    typed: tuple[str, ...] = ()  # the words after `reprogrid triage`


def first_cells(context: SearchContext, request: TriageRequest) -> list[Cell]:
    """On the release that fails, and ready to show any failure. A scenario may have several."""
    project, host, sdk = context.project, context.host, context.project.sdk(request.sdk)
    if request.outcome and not request.good:
        raise BadInput(f"'{request.outcome}' is a change from another release", "Name that with --good.")
    kinds = {*DEVICE_KINDS, *(each.kind for each in host.lab.devices if each.kind)}
    if request.device.lower() not in kinds:
        raise BadInput(f"unknown device '{request.device}'", f"Choose from: {', '.join(sorted(kinds))}.")
    scenario = _scenario(context, request, sdk)
    selection = Selection(sdks=[sdk.name], rows=request.rows)
    if not (numbers := chosen_rows(scenario, selection)):
        raise no_such_row(project, [scenario], selection)
    scenario = replace(
        scenario,
        name=_name(request, sdk),
        rows=tuple(_asked(row, scenario.folder, request) for row in scenario.rows),
    )
    cells = []
    for number in numbers:
        release = one_release(context, sdk, request.release, scenario.rows[number - 1].need.kind)
        cells += row_cells(project, scenario, number, [release], host.catalogue, host.device_pool.devices)
    if (request.requirements or request.packages) and not all(kind_of(each.row).is_code for each in cells):
        raise BadInput("--requirements and --with are for scripts", "Leave them out.")
    if runnable := [cell for cell in cells if not missing(cell, host)]:
        return runnable
    raise Blocked(" ".join(map(str, missing(cells[0], host))))


def one_release(context: SearchContext, sdk: Sdk, wanted: str, kind: str) -> Release:
    catalogue = context.host.catalogue
    if not (found := catalogue.find(sdk, wanted, kind)):
        hint = "" if "/" in wanted else catalogue.nearest(sdk, wanted, kind)
        raise BadInput(f"{sdk.name} has no release '{wanted}'", hint)
    exact = (
        found
        if len(found) == 1
        else [e for e in found if versions.split(e.version) == versions.split(wanted)]
    )
    if len(exact) != 1:
        names = ", ".join(each.version for each in found)
        raise BadInput(f"'{wanted}' stands for several releases", f"Choose one: {names}.")
    return exact[0]


def _scenario(context: SearchContext, request: TriageRequest, sdk: Sdk) -> Scenario:
    path, given = request.model, list(filter(None, (getattr(request, key) for key in _FILES)))
    for file in given:
        if not file.is_file():
            raise BadInput(f"{file}: no such file", "Check the path.")
    if request.command or (path.is_file() and kind_for(path).minimal_name.endswith(".sh")):
        folder, row = of_command(request.command or (str(path),), request.build, sdk, context.project.results)
        return Scenario("", folder, "", (replace(row, device=request.device.lower()),), Document(path))
    if request.build and not is_scenario(path, context.project):
        raise BadInput(
            f"--build is for a command or a shell script, and {path} is neither",
            "Put what runs after --, as in: -- ./app",
        )
    found, problems = guards([path], sdk, context.project, request.device, finds_tests=True)
    if len(found) == 1 and (request.good or is_scenario(path, context.project)):
        return found[0]
    if len(found) == 1:  # a hang is likelier than in a sign-off, and each costs the whole timeout
        return replace(found[0], rows=(replace(found[0].rows[0], timeout=Row(sdk="").timeout),))
    if found:
        names = ", ".join(str(each.document.path) for each in found[:5]) + ", ..." * (len(found) > 5)
        raise BadInput(f"{path} holds several models", f"Name one: {names}.")
    if not (given and sdk.probe and path.is_file()) or is_scenario(path, context.project):
        raise problems[0]
    # The options name what does not lie beside it.
    row = Row(sdk=sdk.name, device=request.device.lower(), **asdict(Subject(model=path.name)))
    return Scenario("", path.parent.resolve(), "", (row,), Document(path))


def _asked(row: Row, folder: Path, request: TriageRequest) -> Row:
    """With the command line's settings over its own, and without what it says of a failure."""
    keys: dict[str, Any] = {"expected": None} if request.inputs else {}
    for key in _FILES:
        if path := getattr(request, key):
            keys[key] = os.path.relpath(path.parent.resolve() / path.name, folder)
    keys |= {key: value for key, value in request.settings.items() if value is not None}
    keys["compile"] = row.compile or request.build
    keys["env"] = row.env | keys.get("env", {})
    spec = _ANY_FAILURE + (Failure(kind="invalid-access"),) * row.is_sanitized
    return replace(row, **keys, failure=spec, title="", source="", fails=None, passes=None)


def _name(request: TriageRequest, sdk: Sdk) -> str:
    path = Path(os.path.abspath(request.model))
    stem = (
        path.name if path.is_dir() else path.parent.name if path.stem in ("model", "scenario") else path.stem
    )
    return re.sub(r"[^\w.-]+", "-", request.name or f"{sdk.name}-{stem}").strip("-.") or sdk.name
