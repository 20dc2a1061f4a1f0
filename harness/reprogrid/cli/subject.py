"""What `signoff` is to run: an SDK's models, scripts and scenarios, or a command."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from reprogrid.cli.settings import SignoffSettings
from reprogrid.scenario.project import Project
from reprogrid.support.errors import BadInput
from reprogrid.workloads.paths import is_scenario

_EXAMPLE = "reprogrid signoff --baseline origin/main:uv.lock --candidate uv.lock -- python -m pytest"
_TEST_FILE = re.compile(r"(?:.*/)?(?:test_[^/]*|[^/]*_test|tests?)\.py(?:::.*)?")
_FOR_A_SHELL = re.compile(r"""[|&;<>()$`*?~\n#]""")


def subject_of(
    words: Sequence[str], settings: SignoffSettings, project: Project
) -> tuple[str | None, list[Path], list[str]]:
    """The SDK, the paths and the command. Paths need an SDK, and never come with a command."""
    # The parser drops the `--`, and keeps all that follows it.
    length = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    named, command = list(words[: len(words) - length]), list(words[len(words) - length :])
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
    if not command and settings.command:
        command = [settings.command] if isinstance(settings.command, str) else list(settings.command)
    if not (sdk := sdk or settings.sdk) and not command:
        raise BadInput(
            "there is nothing to sign off", f"Give the project's command after --, as in: {_EXAMPLE}"
        )
    return sdk, [], _runnable(command)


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
    if all(_TEST_FILE.fullmatch(each) or _has_tests(Path(each)) for each in paths):
        return ["python", "-m", "pytest", *paths]
    if len(paths) == 1 and paths[0].endswith((".py", ".sh", ".ipynb")):
        return _runnable(paths)
    raise BadInput(
        f"cannot tell how to run {shlex.join(paths)}", "Name the SDK first, or give a command after --."
    )


def _has_tests(folder: Path) -> bool:
    return folder.is_dir() and any(_TEST_FILE.fullmatch(each.name) for each in folder.rglob("*.py"))


def _runnable(command: Sequence[str]) -> list[str]:
    """Takes a command as people type it: in one pair of quotes, after variables, or as just a file's name."""
    words = list(command)
    if len(words) == 1 and not os.path.exists(words[0].partition("::")[0]):
        if _FOR_A_SHELL.search(words[0]):
            return ["sh", "-c", words[0]]
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise BadInput(f"cannot read the command {words[0]}: {error}", "Check its quotes.") from None
        if not words:
            raise BadInput("the command is empty", f"Give one, as in: {_EXAMPLE}")
    if not words:
        return []
    if re.match(r"[A-Za-z_]\w*=", words[0]):
        return ["env", *words]
    file = Path(words[0].partition("::")[0])
    if not file.is_file() or (
        "/" in words[0] and os.access(file, os.X_OK) and not _TEST_FILE.fullmatch(words[0])
    ):
        return words
    if _TEST_FILE.fullmatch(words[0]):
        return ["python", "-m", "pytest", *words]
    return [*{".py": ["python"], ".sh": ["bash"]}.get(file.suffix, []), *words]
