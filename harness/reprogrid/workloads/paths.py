"""From the paths on a command line to guards: scenarios that must run and be right."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.scenario.model import DeviceNeed, Scenario
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Sdk
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.support.folders import SCENARIO_FILES
from reprogrid.support.yaml_file import Document
from reprogrid.workloads import model_files
from reprogrid.workloads.command import Command, holds_tests
from reprogrid.workloads.names import names_for, unique
from reprogrid.workloads.registry import kind_for

TIMEOUT = 300


def guards(
    paths: Sequence[Path], sdk: Sdk, project: Project, device: str, *, finds_tests: bool = False
) -> tuple[list[Scenario], list[BadInput]]:
    """One bad path or file does not keep the others from running.

    The `document.path` of a model's or a script's regression test is that file, as the user would name it.
    With `finds_tests`, any file that holds only tests is run as tests, whatever its name.
    """
    scenarios: dict[object, Scenario] = {}
    choices: dict[object, list[str]] = {}
    problems: list[BadInput] = []
    for path in paths:
        try:
            if is_scenario(path, project):
                scenario = _scenario(path, sdk, project)
                key: object = scenario.document.path.resolve()
                scenarios[key], choices[key] = scenario, [scenario.name]
                continue
            for file in _files(path, sdk, project):
                try:
                    if isinstance(file, BadInput):
                        raise file
                    model_files.require_content(file)
                    kind = Command() if finds_tests and holds_tests(file) else kind_for(file)
                    key, folder, row, top = kind.in_its_project(file, sdk, project.results)
                except (BadInput, OSError) as error:
                    problems.append(_problem(error))
                    continue
                if key not in scenarios:
                    row = replace(row, device=DeviceNeed(kind=device.lower()), timeout=TIMEOUT)
                    scenarios[key] = Scenario("", folder, "", (row,), Document(file), top)
                    choices[key] = names_for(file, path, project.root)
        except (BadInput, OSError) as error:
            problems.append(_problem(error))
    names = unique(list(choices.values()))
    named = [replace(each, name=name) for each, name in zip(scenarios.values(), names, strict=True)]
    return named, list({str(each): each for each in problems}.values())


def _problem(error: BadInput | OSError) -> BadInput:
    if isinstance(error, BadInput):
        return error
    return BadInput(f"{error.filename}: {error.strerror}", "Check the path and its permissions.")


def is_scenario(path: Path, project: Project) -> bool:
    if not os.path.lexists(path):
        return len(path.parts) == 1 and (project.root / "scenarios" / path).is_dir()
    if path.is_dir():
        return any((path / name).is_file() for name in SCENARIO_FILES)
    return path.suffix in (".yaml", ".yml")


def _scenario(path: Path, sdk: Sdk, project: Project) -> Scenario:
    # A bare name would be looked up among the project's scenarios first.
    scenario = project.scenario(f"./{path}" if len(path.parts) == 1 and path.exists() else path)
    if all(row.sdk != sdk.name for row in scenario.rows):
        raise BadInput(f"{path} has no row for {sdk.name}", "Add one to its matrix, or leave it out.")
    return scenario


def _files(path: Path, sdk: Sdk, project: Project) -> Iterator[Path | BadInput]:
    if path.is_dir():
        yield from model_files.in_folder(path, sdk, project.results)
    elif os.path.lexists(path):
        yield path
    else:
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, beside)
        remedy = hint if hint.startswith("Did") else "Name a model, a folder of models or a script."
        raise BadInput(f"{path}: no such file or folder", remedy)
