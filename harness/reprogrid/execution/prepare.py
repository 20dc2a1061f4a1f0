"""Build, fetch and check a row's files, once per content."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from reprogrid.environments import downloads
from reprogrid.formats.base import is_inside
from reprogrid.formats.notebook import SHELL, as_script, is_notebook, script_for, shell_beside
from reprogrid.formats.registry import companions, format_for
from reprogrid.formats.workload import Output, Precision, Step, Workload
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.load import FILE_KEYS
from reprogrid.scenario.model import Download, Subject
from reprogrid.support import cache, variables
from reprogrid.support.errors import BadInput, Broken
from reprogrid.support.folders import copy_files
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

BUILD_TIMEOUT = 900


class _Unpacked(Struct, frozen=True):
    inputs: tuple[Step, ...]
    expected: tuple[Step, ...] | None
    declared: tuple[Output, ...]
    precision: Precision
    companions: tuple[str, ...]
    made_up: bool
    quantised: bool
    random: bool
    widened: str | None  # a copy that runs in the model's place


def prepare(subject: Subject, folder: Path, digest: str, params: Mapping[str, Any], lab: Lab) -> Workload:
    """`digest` is the subject's content digest."""
    origin = folder
    if subject.build:
        digest = cache.digest(digest, params)
        built = cache.area("workloads") / f"build-{digest}"
        cache.entry(built, bool, lambda _: _build(str(subject.build), origin, built / "files", params))
        folder = built / "files"
    files = _files(subject, folder, origin, lab)
    if subject.script:
        inside = (folder / subject.script).resolve().is_relative_to(folder) and (
            folder / subject.script
        ).is_file()
        script = subject.script if inside else str((origin / subject.script).resolve())
        if is_notebook(script):
            return _converted(Path(script), folder, files, digest)
        return Workload(
            key=digest, folder=folder, script=script, files=files if inside else files | {"script": script}
        )
    shown = {key: f"{origin.name}/{Path(file).name}" for key, file in files.items()}
    digest = cache.digest(
        digest, [file for key, file in files.items() if isinstance(getattr(subject, key), Download)]
    )
    place = cache.area("workloads") / f"unpacked-{digest}"
    unpacked = cache.entry(place, _Unpacked, lambda _: _unpack(files, shown, place), _all_there)
    model = unpacked.widened or _without_links(Path(files["model"]), unpacked.companions, digest)
    return Workload(
        key=digest,
        folder=folder,
        files=files | {"model": str(model)},
        inputs=unpacked.inputs,
        expected=unpacked.expected,
        declared=unpacked.declared,
        precision=unpacked.precision,
        made_up=unpacked.made_up,
        quantised=unpacked.quantised,
        random=unpacked.random,
    )


def _converted(notebook: Path, folder: Path, files: dict[str, str], digest: str) -> Workload:
    """A copy of the folder, with a script in the notebook's place."""
    code = as_script(folder / notebook)
    script = script_for(Path(notebook.name) if notebook.is_absolute() else notebook)
    digest = cache.digest(digest, code, SHELL.read_bytes())
    place = cache.area("workloads") / f"notebook-{digest}"
    copy = place / "files"

    def convert(_: Path) -> bool:
        copy.mkdir()
        copy_files(folder, copy)
        if notebook.is_absolute():  # its neighbours may be modules that it imports
            for module in notebook.parent.glob("*.py"):
                shutil.copyfile(module, copy / module.name)
        else:
            (copy / notebook).unlink(missing_ok=True)
        (copy / script).write_text(code, encoding="utf-8")
        if shell := shell_beside(copy / script, code):
            shutil.copyfile(SHELL, shell)
        return True

    cache.entry(place, bool, convert, lambda _: (copy / script).is_file())
    return Workload(key=digest, folder=copy, script=str(script), files=files)


def _build(builder: str, origin: Path, target: Path, params: Mapping[str, Any]) -> bool:
    """The builder runs with reprogrid's own Python, so it has onnx and numpy, in a copy of the folder."""
    target.mkdir()
    copy_files(origin, target)
    script = target / builder if (target / builder).resolve().is_relative_to(target) else origin / builder
    env = variables.allowed() | variables.for_params(params) | {"HOME": str(target.parent)}
    result = run_tool([sys.executable, script], env=env, cwd=target, timeout=BUILD_TIMEOUT)
    if not result.ok:
        failed = Broken if "No space left" in result.stderr else BadInput
        raise failed(
            f"{origin.name}/{builder} failed: {one_line(result.complaint(4), 600)}", "Correct that and rerun."
        )
    return True


def _files(subject: Subject, folder: Path, origin: Path, lab: Lab) -> dict[str, str]:
    files = {}
    for key in FILE_KEYS:
        given = getattr(subject, key)
        if isinstance(given, Download):
            files[key] = str(downloads.fetch(given, lab))
        elif given:
            path = next((each for each in (folder / given, origin / given) if each.exists()), None)
            if path is None:
                raise BadInput(
                    f"{origin.name}/{subject.build} did not write '{given}'",
                    "Write it to the working folder.",
                )
            files[key] = str(path.parent.resolve() / path.name)
        elif subject.build and key in ("inputs", "expected") and (folder / f"{key}.npz").is_file():
            files[key] = str(folder / f"{key}.npz")
    return files


def _unpack(files: Mapping[str, str], shown: Mapping[str, str], folder: Path) -> _Unpacked:
    from reprogrid.runners.arrays import save_steps

    model = Path(files["model"])
    inputs, expected = (
        format_for(model).read(model, Path(files[key]), key, shown[key]) if key in files else []
        for key in ("inputs", "expected")
    )
    checked = format_for(model).check(model, inputs, expected, shown)
    if expected and not (all(expected) and len(expected) == len(checked.inputs)):
        raise BadInput(
            f"{shown['expected']}: has outputs for {sum(map(bool, expected))} inferences, "
            f"and there are inputs for {len(checked.inputs)}",
            "Give outputs for each: y@0, y@1 and so on.",
        )
    widened = folder / "widened" / model.name
    if checked.needs_widening:
        format_for(model).widened(model, widened)
    return _Unpacked(
        save_steps(checked.inputs, folder, "input"),
        save_steps(expected, folder, "expected") or None,
        checked.declared,
        checked.precision,
        tuple(sorted(name for name in companions(model) if (model.parent / name).is_file())),
        checked.made_up,
        checked.quantised,
        checked.random,
        str(widened) if checked.needs_widening else None,
    )


def _without_links(model: Path, names: Sequence[str], digest: str) -> Path:
    """The model, or a plain copy if it has companions and any of these files is a link, as in a hub's cache.

    Some SDKs refuse weights behind a symbolic or hard link, and a container cannot follow one.
    """
    files = [model, *(model.parent / name for name in names)]
    if not (names and all(map(is_inside, names)) and any(map(_is_link, files))):
        return model

    def copy(folder: Path) -> bool:
        (folder / "files").mkdir()
        format_for(model).copy_model(model, folder / "files" / model.name)
        return True

    place = cache.area("workloads") / f"plain-{digest}"
    wanted = [place / "files" / name for name in (model.name, *names)]
    cache.entry(place, bool, copy, lambda _: all(file.is_file() for file in wanted))
    return wanted[0]


def _is_link(file: Path) -> bool:
    return file.resolve() != file or file.stat().st_nlink > 1


def _all_there(arrays: _Unpacked) -> bool:
    files = [file for step in (*arrays.inputs, *(arrays.expected or ())) for file in step.values()]
    return all(Path(file).is_file() for file in [*files, *filter(None, [arrays.widened])])
