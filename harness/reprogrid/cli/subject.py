"""What `signoff` is to run: an SDK's models, scripts and scenarios, or a command."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from reprogrid.cli.settings import SignoffSettings, listed
from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput
from reprogrid.workloads.command import is_test_file, runnable
from reprogrid.workloads.paths import is_scenario

_EXAMPLE = "reprogrid signoff --baseline origin/main:uv.lock --candidate uv.lock -- python -m pytest"


def subject_of(
    words: Sequence[str], settings: SignoffSettings, project: Project
) -> tuple[str | None, list[Path], list[str]]:
    """The SDK, the paths and the command. Paths need an SDK, and never come with a command."""
    named, command = _split(words)
    if command and _only_ends_the_options(named, command, project):
        named, command = named + command, []
    has_sdk = bool(named) and not _is_file_name(named[0])
    sdk, paths = (named[0], named[1:]) if has_sdk else (None, named)
    if paths and command:
        raise BadInput(
            f"{paths[0]} stands before --, where only an SDK's name can", "Give either paths or a command."
        )
    if paths and sdk:
        return sdk, list(map(Path, paths)), []
    if paths:
        return settings.sdk, [], _running(paths)
    command = command or listed(settings.command or ())
    if command and not command[0].strip():
        raise BadInput("the command is empty", f"Give one, as in: {_EXAMPLE}")
    if not (sdk := sdk or settings.sdk) and not command:
        raise BadInput(
            "there is nothing to sign off", f"Give the project's command after --, as in: {_EXAMPLE}"
        )
    return sdk, [], list(runnable(tuple(command), Path.cwd()) if command else ())


def file_or_command(words: Sequence[str]) -> tuple[Path, tuple[str, ...]]:
    """What a search is about. A command comes with a name for it."""
    named, command = _split(words)
    is_file = len(command) == 1 and Path(command[0]).suffix and not os.access(command[0], os.X_OK)
    if (
        not named
        and (is_file or os.path.isdir(command[0]))
        and not command[1:]
        and os.path.exists(command[0])
    ):
        named, command = command, []  # the `--` only ended the options
    if len(named) != (not command):
        raise BadInput(f"{shlex.join(words)} is not one file or one command", "Put -- before a command.")
    if named:
        return Path(named[0]), ()
    if not (parts := [each for word in command for each in word.split()]):
        raise BadInput("the command is empty", "Give one after --.")
    program = next(
        (each for each in parts if not re.fullmatch(r"\w+=.*|python[\d.]*|(ba)?sh|env|-.*", each)), ""
    )
    return Path(f"{os.path.basename(program).removesuffix('.sh') or 'command'}.sh"), tuple(command)


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The parser drops the `--`, and keeps all that follows it."""
    length = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    return list(words[: len(words) - length]), list(words[len(words) - length :])


def _only_ends_the_options(named: Sequence[str], after: Sequence[str], project: Project) -> bool:
    """As in `-- "$SDK"` and `onnxruntime -- -model.onnx`."""
    if not named:
        return after[0].lower() in project.sdk_files().keys() - {"python"}

    def is_workload(word: str) -> bool:
        path = Path(word)
        if path.is_file():
            return path.suffix not in ("", ".sh") and not os.access(path, os.X_OK)
        # A folder may have the name of a program, as `test` and `python` do.
        return (path.is_dir() or is_scenario(path, project)) and not re.fullmatch(
            r"python|pytest|make|tox", word
        )

    return all(map(is_workload, after))


def _is_file_name(word: str) -> bool:
    return "/" in word or word.partition("::")[0].endswith((".py", ".ipynb", ".sh"))


def _running(paths: Sequence[str]) -> list[str]:
    """Files that are named without an SDK."""
    for each in paths:
        if not os.path.exists(each.partition("::")[0]):
            raise BadInput(f"{each}: no such file or folder", "Check the path.")
    if all(_has_tests(Path(each.partition("::")[0])) for each in paths):
        return ["python", "-m", "pytest", *paths]
    if len(paths) == 1 and paths[0].endswith((".py", ".sh", ".ipynb")):
        return list(runnable(tuple(paths), Path.cwd()))
    raise BadInput(
        f"cannot tell how to run {shlex.join(paths)}", "Name the SDK first, or give a command after --."
    )


def _has_tests(path: Path) -> bool:
    return any(map(is_test_file, path.rglob("*.py") if path.is_dir() else [path]))
