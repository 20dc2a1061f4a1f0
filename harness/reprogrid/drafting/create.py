"""`reprogrid new`: check the arguments, and write a draft that is valid, or nothing."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reprogrid.drafting import render
from reprogrid.drafting.checks import files_read
from reprogrid.drafting.draft import Draft
from reprogrid.drafting.facts import known_in_reports
from reprogrid.drafting.frameworks import FRAMEWORKS
from reprogrid.drafting.reading import read_report
from reprogrid.drafting.report import read_draft
from reprogrid.drafting.requires import with_requirements
from reprogrid.execution.host import Host
from reprogrid.formats.registry import companions
from reprogrid.ledger.privacy import scrubber
from reprogrid.scenario.cell import expand
from reprogrid.scenario.model import DEVICE_KINDS, many
from reprogrid.scenario.project import Project
from reprogrid.scenario.sdk import Release, Sdk, Source, built_in_folder, built_in_sdks
from reprogrid.support import versions
from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.folders import SCENARIO_FILES

_OWN_FILES = (*SCENARIO_FILES, "README.md", "run.py")


@dataclass(frozen=True)
class Created:
    draft: Draft
    folder: Path
    recipe: Path | None  # an sdk.yaml that had to be added


def create(
    project: Project,
    name: str,
    *,
    log: str | None = None,
    sdk: str | None = None,
    release: str | None = None,
    device: str | None = None,
    model: Path | None = None,
    inputs: Path | None = None,
) -> Created:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise BadInput(f"'{name}' is no name for a scenario", "Use up to 80 letters, digits, - and _.")
    folder = project.root / "scenarios" / name
    if os.path.lexists(folder):
        raise _taken(folder)
    host = Host(project.root)
    sdks = [*built_in_sdks(), *_valid_sdks(project)]  # the project's come last, and so prevail
    given = (
        None if sdk is None else _sdk(sdk, project, sdks, host),
        None if release is None else _release(release),
        None if device is None else _device(device, host),
    )
    files = _files(model, inputs)
    draft = read_draft(name, "" if log is None else read_report(log), *given, known_in_reports(sdks))
    known = project.sdk_files()
    if draft.sdk and draft.release and sdk is None:
        draft = replace(draft, sdk=_recipe_for(draft.sdk, draft.release, project))
    probed = bool(model and draft.sdk in known and project.sdk(str(draft.sdk)).probe)
    model_name, inputs_name = (path.name if path else None for path in (model, inputs))
    if draft.sdk in FRAMEWORKS and draft.script and model_name in files_read(draft.script):
        probed = False  # the reporter's script runs this model, in the way that fails
    if draft.program and model:
        probed, reads = False, draft.program.reads
        alike = [each for each in reads if Path(each).suffix == model.suffix]
        if (
            model_name not in reads and len(alike) == 1 and alike[0] not in files
        ):  # under the name that it has there
            model_name, files[alike[0]] = alike[0], files.pop(model.name)
    if clash := sorted(files.keys() & (draft.program.files if draft.program else ())):
        raise BadInput(f"a scenario cannot hold {files[clash[0]]} under that name", "Rename the file.")
    draft = replace(draft, model=model_name, inputs=inputs_name, probed=probed)

    with ExitStack() as undo:
        _make(folder.parent, undo)
        try:
            folder.mkdir()
        except FileExistsError:
            raise _taken(folder) from None
        undo.callback(shutil.rmtree, folder)
        named = draft.sdk or render.UNKNOWN
        recipe = _add_recipe(project.root, named, undo) if named in render.RECIPES.keys() - known else None
        draft = with_requirements(draft, Project(project.root).sdk(named))
        _write(draft, folder, files)
        _check(Project(project.root), folder, host)
        undo.pop_all()
    return Created(draft, folder, recipe)


def _taken(folder: Path) -> BadInput:
    return BadInput(f"{folder} exists already", "Choose another name, or remove it.")


def _valid_sdks(project: Project) -> Iterator[Sdk]:
    """A fault in a recipe is reported only if the draft uses it."""
    for name, file in project.sdk_files().items():
        if not file.is_relative_to(built_in_folder()):
            with suppress(BadInput):
                yield project.sdk(name)


def _sdk(name: str, project: Project, sdks: list[Sdk], host: Host) -> str:
    aliases = {"trt": "tensorrt"}
    aliases |= {alias.lower(): each.name for each in sdks for alias in many(each.recipe.aliases)}
    sdk = project.sdk(name if name.lower() in project.sdk_files() else aliases.get(name.lower(), name))
    if sdk.is_package and sdk.name not in render.RECIPES:
        with suppress(Broken):  # a draft can be written without a network
            host.catalogue.releases(sdk)
    return sdk.name


def _recipe_for(sdk: str, release: str, project: Project) -> str:
    """Releases that are obtained in another way can have a recipe of their own, such as openvino-2018."""
    for name in project.sdk_files():
        if name.startswith(f"{sdk}-"):
            listed = [each for source in project.sdk(name).recipe.sources for each in many(source.releases)]
            if release in listed:
                return name
    return sdk


def _release(text: str) -> str:
    if not versions.is_version(text):
        raise BadInput(f"'{text}' is not a version", "Give the one release that fails, such as 1.19.2.")
    return text.strip().lstrip("vV")


def _device(name: str, host: Host) -> str:
    kinds = {*DEVICE_KINDS, *(each.kind.lower() for each in host.lab.devices if each.kind)}
    if name.lower() not in kinds:
        choices = f"Choose from: {', '.join(sorted(kinds))}; or declare it in the lab file."
        raise BadInput(f"unknown device '{name}'", choices)
    return name.lower()


def _files(model: Path | None, inputs: Path | None) -> dict[str, Path]:
    """Each file to copy, by its name in the scenario's folder."""
    files: dict[str, Path] = {}
    for path in filter(None, (model, inputs)):
        if not (path.is_file() and os.access(path, os.R_OK)):
            raise BadInput(f"{path}: no such file, or not readable", "Check the path and its permissions.")
        if path.name in (*_OWN_FILES, *files) or path.name.startswith("."):
            raise BadInput(f"a scenario cannot hold {path} under that name", "Rename the file.")
        files[path.name] = path
    for name in sorted(companions(model)) if model else ():
        if os.path.isabs(name) or ".." in Path(name).parts or name in _OWN_FILES:
            raise BadInput(f"{model} keeps its weights in {name}", "Save it with its weights beside it.")
        if model and (model.parent / name).is_file():
            files.setdefault(name, model.parent / name)
    return files


def _make(folder: Path, undo: ExitStack) -> None:
    def remove_if_empty() -> None:
        with suppress(OSError):
            folder.rmdir()

    if not folder.is_dir():
        folder.mkdir(exist_ok=True)
        undo.callback(remove_if_empty)


def _add_recipe(root: Path, sdk: str, undo: ExitStack) -> Path:
    path = root / "containers" / sdk / "sdk.yaml"
    _make(path.parent.parent, undo)
    _make(path.parent, undo)
    with path.open("x", encoding="utf-8") as file:
        undo.callback(path.unlink)
        file.write(render.RECIPES[sdk])
    return path


def _write(draft: Draft, folder: Path, files: dict[str, Path]) -> None:
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    scrub = scrubber(folder)
    texts = render.code_files(draft, scrub)
    # The scenario file comes last: until it is there, no run sees the folder.
    texts |= {"README.md": render.readme(draft, scrub), "scenario.yaml": render.scenario_yaml(draft, scrub)}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _check(project: Project, folder: Path, host: Host) -> None:
    """What `reprogrid check` does, so that a damaged model or inputs that do not fit it are refused now."""
    scenario = project.scenario(folder)
    sdk = project.sdk(scenario.rows[0].sdk)
    try:
        for cell in expand(scenario, 1, sdk, [Release(version="0", source=Source())]):
            host.workload(cell)
    except BadInput as error:
        raise BadInput(
            error.cause, f"{error.remedy} Nothing was written; see --model and --inputs."
        ) from None
