"""A folder in the cache for a shell script or a command line, with the files that it names."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import project_build
from reprogrid.formats.registry import companions
from reprogrid.formats.shell import syntax
from reprogrid.scenario.model import Row
from reprogrid.scenario.package import parse_requirement, to_install
from reprogrid.scenario.sdk import Sdk
from reprogrid.support import cache, variables
from reprogrid.support.encoding import read_text
from reprogrid.support.folders import code_in, content_files, first_bytes, is_named, is_tool_folder
from reprogrid.workloads import staging
from reprogrid.workloads.imports import needs_of, provided_by

_BUILDER = "build.py"
_FILLED_IN = re.compile(r"\$\{[^}]*\}|\$\([^)]*\)|\$\w+|%\d*[sd]?|\{\}")
_WORD = re.compile(r"[\w.*@+/-]+")
_QUOTED = re.compile(r"""(["'])([^"'\n]+)\1""")
_BUILD_SYSTEM = re.compile(r"\b(?:c?make|ninja|meson)\b")
_CHANGES_FOLDER = re.compile(r"""\b(?:cd|pushd|chdir)\b *["']?|\s-C *["']?""")
_VARIABLE = re.compile(rb'\$\{?([A-Za-z]\w*+)(?:\}|(?![:=?+-]))("?/)?')
_GIVEN = re.compile(r"PREFIX|HOME|(?:OLD)?PWD|TMPDIR|SHELL|REPROGRID_\w+|BASH\w*")
_PIP = r"(?:\S*python[\d.]* -m pip|\S*pip[\d.]*|uv pip)(?: -\S+)* "
# Each release has its own environment. These would change it, the user's own or the machine.
_SETS_UP = re.compile(
    rf"(?:sudo )?(?:{_PIP}(?:un)?install|uv (?:venv|add|sync)"
    r"|(?:conda|mamba|micromamba) (?:install|create|activate|env|remove|update)"
    r"|apt(?:-get)?(?: -\S+)* (?:install|update|upgrade)|(?:dnf|yum|brew|apk) (?:install|add)"
    r"|\S*python[\d.]* -m (?:venv|virtualenv)|virtualenv|(?:source|\.) \S*activate|deactivate)(?: |$)"
)


def of_file(file: Path, build: str | None, sdk: Sdk, results: Path) -> tuple[Path, Row]:
    """It starts in its own folder, unless it names more from the current one."""
    code, script = read_text(file, 16 << 20, "Name the script, and not its data."), file.resolve()
    starts = [script.parent, *([Path.cwd()] if script.is_relative_to(Path.cwd()) else [])]
    start = max(starts, key=lambda each: len(set(_named(f"{build}\n{code}", each, is_command=True))))
    place = script if script.suffix else script.with_suffix(".sh")
    return staged(code.lstrip("\ufeff"), place, start, build, sdk, results)


def staged(
    code: str, script: Path, start: Path, build: str | None, sdk: Sdk, results: Path
) -> tuple[Path, Row]:
    code, installed = _without_installs(_relative(code, start))
    build = build and _relative(build, start)
    bare = syntax.without_comments(code.encode(errors="surrogateescape")).decode(errors="replace")
    commands = f"{build or ''}\n{bare}"
    files = _reached(commands, start, results.resolve(), compiles=bool(build)) - {script}
    requires = _requires(commands, files, installed, sdk)
    builder = start / _BUILDER
    has_builder = builder not in files and _writes_what_lacks(builder, commands, files)
    files |= {builder} if has_builder else set()
    root = Path(os.path.commonpath([start, *(each.parent for each in (script, *files))]))
    # An attempt starts at the top.
    enter = [f"cd {shlex.quote(str(start.relative_to(root)))}"] * (root != start)
    others = code_in(each for each in files if each.suffix in ("", ".sh", ".env")).decode(errors="replace")
    lacking = os.environ.keys() - variables.allowed().keys()
    first = code[: code.find("\n") + 1] if code.startswith("#!") else ""
    code = first + "\n".join(
        [*_guards(code, others, lacking), *_past_tee(first, code), *enter, code[len(first) :]]
    )
    build = build and "; ".join([*_guards(build, others, ()), *enter, build])
    links = {file.relative_to(root): file for file in sorted(files)}
    name, text = script.relative_to(root), code.encode(errors="surrogateescape")
    key = cache.digest(list(map(os.fsencode, [script, *sorted(files)])), text)
    folder = cache.files(f"shell-{key}", lambda it: staging.lay_out(it, links, {name: text}), [name, *links])
    row = Row(sdk=sdk.name, script=str(name), compile=build, requires=requires or None)
    return folder, replace(row, build=_BUILDER) if has_builder and root == start else row


def _relative(text: str, start: Path) -> str:
    """Full paths into the folder lead into its copy. After a `cd` elsewhere they would mean other files."""
    moves, top = list(_CHANGES_FOLDER.finditer(text)), str(start)
    rest = text[moves[0].end() :] if moves else ""
    is_safe = not moves or (rest.startswith(top) and (not moves[1:] or top not in rest[1:]))
    return project_build.moved(text, top, ".") if is_safe else text


def _guards(code: str, others: str, lacking: Collection[str]) -> list[str]:
    """An attempt is `lacking` the user's variables, and `rm -rf $OUT/*` must not become `rm -rf /*`."""
    data, names = code.encode(errors="surrogateescape"), {}
    for node in syntax.nodes(data, "simple_expansion", "expansion"):
        if found := _VARIABLE.match(data, node.start_byte):
            name = found[1].decode()
            is_set = re.search(rf"\b{name}=|\b(?:for|read|getopts) [^\n$]*\b{name}\b", f"{code}\n{others}")
            if (found[2] or name in lacking) and not (is_set or _GIVEN.fullmatch(name)):
                names[name] = f': "${{{name}:?is not set. Give it with --env}}"'
    return list(names.values())


def _past_tee(first_line: str, code: str) -> list[str]:
    """`tool | tee log` exits as tee does. Other pipelines, such as those into `head`, count on that."""
    ends = [each.named_children[-1].text or b"" for each in syntax.nodes(os.fsencode(code), "pipeline")]
    only_logs = bool(ends) and all(re.match(rb"tee\b", each) for each in ends)
    return ["set -o pipefail"] * (only_logs and "bash" in (first_line or "bash") and "pipefail" not in code)


def _without_installs(code: str) -> tuple[str, list[str]]:
    """And what each `pip install` names."""
    data, changes, installed = code.encode(errors="surrogateescape"), {}, []
    for command in syntax.nodes(data, "command"):
        if _SETS_UP.match(line := " ".join(words := syntax.words(command))):
            changes[command.byte_range] = b"true"
            if re.match(f"(?:sudo )?{_PIP}install", line):
                installed += to_install(words)
    return syntax.replaced(data, changes).decode(errors="surrogateescape"), installed


def _requires(commands: str, files: set[Path], installed: list[str], sdk: Sdk) -> tuple[str, ...]:
    """What it would install, as it pins that, and what its Python imports. The SDK is each release's own."""
    own = {sdk.name.rpartition(":")[2], *provided_by(sdk), "pip"} - {"numpy"}
    asked = {
        each.name: word
        for word in installed
        if (each := parse_requirement(word))
        and not os.path.exists(word)
        and not any(re.fullmatch(rf"{re.escape(name)}(?:-(?:gpu|cpu|nightly))?", each.name) for name in own)
    }
    modules = "".join(
        f"\nimport {each}" for each in re.findall(r"\bpython[\d.]* +(?:-\w +)*?-m +([\w.]+)", commands)
    )
    inline = re.sub(r"""["';] *""", "\n", commands) + modules if "python" in commands else ""
    scripts = [code_in([each]).decode(errors="replace") for each in files if each.suffix == ".py"]
    local = {part.partition(".")[0] for each in files if each.suffix == ".py" for part in each.parts[-2:]}
    imported = needs_of([inline, *scripts], sdk, local).requires
    return tuple(sorted((dict(zip(imported, imported, strict=True)) | asked).values()))


def _reached(commands: str, start: Path, results: Path, *, compiles: bool) -> set[Path]:
    """What the commands name, what those files name, and so on."""
    waiting = list(_named(commands, start, is_command=True))
    waiting += project_build.sources(start) if _BUILD_SYSTEM.search(commands) else []
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file in found or file.is_relative_to(results) or (compiles and _was_built(file, start)):
            continue
        found.add(file)
        with suppress(OSError):
            beside = (Path(os.path.normpath(file.parent / name)) for name in companions(file))
            waiting += filter(Path.is_file, beside)
            if file.suffix == ".py":
                waiting += staging.code_files(file, start)
            if b"\0" not in (text := code_in([file])):
                for place in {start, file.parent}:
                    waiting += _named(text.decode(errors="replace"), place, is_command=file.suffix == ".sh")
    return found


def _named(text: str, start: Path, *, is_command: bool) -> Iterator[Path]:
    """Outside a command, a word that is to name a file needs a dot or a slash."""
    text = _FILLED_IN.sub("*", text)
    words = {*_WORD.findall(text), *(each for _, each in _QUOTED.findall(text))}
    words |= {word[2:] for word in words if word.startswith(("-I", "-L"))}
    words |= set(re.findall(r"(?:-m|import|from) +(\w+)", text))
    for word in (re.sub(r"^\*/|\*+(?=\*)", "", each) for each in words):
        if is_command or re.search(r"[A-Za-z]/|[\w*]\.[A-Za-z]\w*$", word):
            with suppress(OSError, ValueError, NotImplementedError):  # most words are no path
                yield from _matches(start, word)


def _matches(start: Path, text: str) -> Iterator[Path]:
    # A pattern with no word in it, such as "{}", would match everything.
    if "\n" in text or os.path.isabs(text) or not re.search(r"\w\w" if "*" in text else r"\w", text):
        return
    if "*" in text:
        paths = [each for each in start.glob(text) if each.is_file() and each.stat().st_size]
    else:
        paths = [start / text, *([start / f"{text}.py"] if text.isidentifier() else [])]
    for path in paths:
        path = Path(os.path.normpath(path))
        within = Path(os.path.relpath(path, start)).parts
        if any(is_tool_folder(start.joinpath(*within[:n])) for n in range(1, len(within) + 1)):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not start.is_relative_to(path):
            yield from (path / name for name in content_files(path))


def _was_built(file: Path, start: Path) -> bool:
    """Against some other release, and make would take it as done."""
    if any((each / "CMakeCache.txt").exists() for each in file.parents if start in each.parents):
        return True
    with suppress(OSError):
        return first_bytes(file, 4) == b"\x7fELF" and ".so" not in file.suffixes
    return False


def _writes_what_lacks(builder: Path, commands: str, files: set[Path]) -> bool:
    """As in a scenario, a model may come as the build.py that writes it."""
    if not builder.is_file():
        return False
    naming = commands.encode() + b"\n" + code_in(files)
    names = re.findall(r"""["']([\w./-]+\.[A-Za-z]\w+)["']""", code_in([builder]).decode(errors="replace"))
    return any(is_named(name, naming) and not (builder.parent / name).exists() for name in names)
