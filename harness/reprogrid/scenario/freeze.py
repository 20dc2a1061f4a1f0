"""Read a list of packages as users save it: requirements, `pip freeze`, `pip list`, or conda's lists."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from reprogrid.scenario import package as lines
from reprogrid.scenario.package import NAME, Package
from reprogrid.support import yaml_file
from reprogrid.support.encoding import decode
from reprogrid.support.errors import BadInput
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import count, one_line, plain

MAX_BYTES = 8 << 20  # with hashes, a large lock file takes one or two
_REMEDY = "Save the output of `pip freeze --all`, `pip list` or `conda env export`."
_OPTION = re.compile(r"(--[a-z-]+|-[a-zA-Z])[\s=]*(.*)")
_EDITABLE = re.compile(rf"#+ Editable .*\(({NAME})==(\S+)\)")
_PYTHON = re.compile(r"(?:#.* with |Using |#\s*|)Python(?: version)?:? ([23]\.\d+(?:\.\d+)?)\b", re.I)
# What comes along when a terminal is copied: headings, rules, fences, prompts and the installer's notices.
_DECORATION = re.compile(
    r"(?:Package|Name)\s+Version\b.*|[-=─\s]+|```\w*|@EXPLICIT|\[notice\].*|(?:WARNING|DEPRECATION):.*"
    r"|(?:.*[$>%#!]\s*)?(?:\S*python\S* -m |uv )?(?:pip[\d.]*|conda|mamba|micromamba) (?:freeze|list|env)\b.*"
    r"|List of packages in environment.*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Freeze:
    path: Path
    packages: dict[str, Package]  # by name, in the file's order
    python: str | None = None  # where the file tells it
    constraints: tuple[Package, ...] = ()  # from `-c`, on packages that the file does not ask for itself
    notes: tuple[str, ...] = ()  # a sentence on all that was left out. Show them to the user


def read(path: Path, python: str | None = None) -> Freeze:
    """Markers are evaluated for this machine, with `python`, or else the file's Python, or else our own."""
    found = _Reader()
    found.file(path, ())
    if found.unread > len(found.packages) or not (found.packages or found.native):
        first = f" ({found.notes[0].rstrip('.')})" if found.notes else ""
        raise BadInput(f"{path} is not a list of packages{first}", _REMEDY)
    notes, packages = found.notes, dict[str, Package]()
    if found.native:
        names = one_line(", ".join(found.native), 200)
        notes.append(f"{path}: left out {count(len(found.native), 'conda package')} outside Python: {names}.")
    for each in found.packages:
        if _applies(each, python or found.python):
            packages[each.name] = _merged(packages[each.name], each) if each.name in packages else each
        else:
            notes.append(f"{each.where}: left out {each}, which is for {each.marker}.")
    constraints = [each for each in found.constraints if _applies(each, python or found.python)]
    for each in constraints:
        if each.name in packages:
            packages[each.name] = _merged(packages[each.name], each)
    others = tuple(each for each in constraints if each.name not in packages)
    return Freeze(path, packages, found.python, others, tuple(map(without_secrets, notes)))


class _Reader:
    def __init__(self) -> None:
        self.packages: list[Package] = []
        self.constraints: list[Package] = []
        self.native: list[str] = []
        self.notes: list[str] = []
        self.python: str | None = None
        self.unread = 0

    def file(self, path: Path, parents: tuple[Path, ...]) -> None:
        if path.resolve() in parents:
            return
        text, parents = _text(path), (*parents, path.resolve())
        if listed := re.search(r"(?m)^\s*\[\s*\{", text):
            self._json(path, text[listed.start() :].lstrip())
        elif re.search(r"(?m)^dependencies\s*:", text):
            self._environment(path, parents)
        else:
            comment = ""
            for number, line in _logical_lines(text):
                self._line(line, f"{path}:{number}", comment, parents)
                comment = line

    def _json(self, path: Path, text: str) -> None:
        try:
            rows = json.JSONDecoder().raw_decode(text)[0]
            named = [(str(row["name"]), str(row["version"]), row) for row in rows]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise BadInput(f"{path} is not a whole JSON list of names and versions", _REMEDY) from None
        for name, version, row in named:
            if "build_string" in row:
                self._conda(name, f"=={version}", str(row["build_string"]), str(path))
            else:
                self._listed(name, version, row.get("editable_project_location"), str(path))

    def _environment(self, path: Path, parents: tuple[Path, ...]) -> None:
        document = yaml_file.read(path, dict[str, Any])
        entries = document.data["dependencies"]
        if not isinstance(entries, list):
            document.fail(("dependencies",), "expected a list", _REMEDY)
        for number, entry in enumerate(entries):
            key = ("dependencies", number)
            where = f"{path}:{document.lines[key]}"
            if isinstance(entry, dict) and isinstance(entry.get("pip"), list):
                for place, line in enumerate(entry["pip"]):
                    self._line(str(line), f"{path}:{document.lines[*key, 'pip', place]}", "", parents)
            elif spec := lines.split_conda(str(entry)):
                self._conda(*spec, where)
            else:
                self._unread(str(entry), where)

    def _line(self, line: str, where: str, before: str, parents: tuple[Path, ...]) -> None:
        if python := _PYTHON.match(line):
            self.python = self.python or python[1]
            return
        line = re.sub(r"^\[(?:pip3?|conda)\]\s*|(?:^|\s)#.*", "", line).strip()
        if not line or _DECORATION.fullmatch(line):
            return
        if option := _OPTION.fullmatch(line):
            self._option(option[1], option[2].strip("'\""), where, before, parents)
            return
        line = re.sub(r"\s+--(?:hash|config-settings|global-option|install-option)\b.*", "", line)
        is_conda = re.match(rf"(?:\S+::)?{NAME}=\d|.*\.(?:conda|tar\.bz2)(?:#\w+)?$", line)
        if is_conda and (spec := lines.split_conda(line)):
            self._conda(*spec, where)
        elif package := lines.from_pip(line):
            self._add(package, where)
            built_for = re.search(r"@ file:.*-cp(3)(\d+)-cp3", line)
            self.python = self.python or (f"{built_for[1]}.{built_for[2]}" if built_for else None)
        elif lines.is_location(line):
            self.notes.append(f"{where}: left out {_shown(line)}, which does not name its package.")
        elif row := re.fullmatch(rf"({NAME})\s+\(?(\d[\w.+!~-]*)\)?(?:\s+(.*))?", line):
            self._row(row[1], row[2], row[3] or "", where)
        elif re.match(rf"{NAME}(?:\[.*\])?\s*(?:[=<>!~]=|[<>])", line):
            raise BadInput(f"{where}: '{_shown(line)}' is not a requirement", "Write it as name==1.2.3.")
        else:
            self._unread(line, where)

    def _row(self, name: str, version: str, rest: str, where: str) -> None:
        """After the version, `pip list` may give a location or a wheel's build number, and conda a build."""
        build = rest.split()[0] if rest else ""
        is_conda = re.fullmatch(r"\w[\w.]*_\w+|py\w+|h[0-9a-f]{7}\w*|mkl|openblas|main|cuda|cpu|gnu|0", build)
        if is_conda or (build.isdigit() and lines.is_native(name, "")):
            self._conda(name, f"=={version}", build, where)
        else:
            is_editable = lines.is_location(rest) and not re.search(r"(?:site|dist)-packages", rest)
            self._listed(name, version, rest if is_editable else None, where)

    def _listed(self, name: str, version: str, project: str | None, where: str) -> None:
        self._add(replace(lines.pinned(name, version), url=project, editable=bool(project)), where)

    def _option(self, option: str, value: str, where: str, before: str, parents: tuple[Path, ...]) -> None:
        if option in ("-r", "--requirement", "-c", "--constraint"):
            included = parents[-1].parent / value.removeprefix("file:").replace("\\", "/")
            if "://" in value or not included.is_file():
                raise BadInput(f"{where}: there is no file {_shown(value)}", "Put it beside this one.")
            start = len(self.packages)
            self.file(included, parents)
            if option in ("-c", "--constraint"):
                self.constraints += self.packages[start:]
                del self.packages[start:]
        elif option in ("-e", "--editable"):
            told = _EDITABLE.match(before)
            named = lines.from_pip(value) if re.search(r"egg=|\s@\s", value) else None
            if package := (lines.pinned(told[1], told[2]) if told else named):
                self._add(replace(package, url=package.url or value, editable=True), where)
            else:
                self.notes.append(f"{where}: left out -e {_shown(value)}, which does not name its package.")
        else:
            ignored = _shown(f"{option} {value}")
            self.notes.append(f"{where}: ignored {ignored}; your own pip or uv settings apply.")

    def _conda(self, name: str, version: str, build: str, where: str) -> None:
        if name == "python":
            exact = re.fullmatch(r"=*(\d+\.\d+(?:\.\d+)?)(?:\.?\*)?", version)
            self.python = exact[1] if exact else self.python
            if version and not exact:
                self.notes.append(f"{where}: ignored python{version}, which names no one version.")
        elif lines.is_native(name, build):
            self.native.append(name)
        elif package := lines.from_conda(name, version, build):
            self._add(package, where)
        else:
            self._unread(name + version, where)

    def _add(self, package: Package, where: str) -> None:
        self.packages.append(replace(package, where=where))

    def _unread(self, line: str, where: str) -> None:
        self.unread += 1
        self.notes.append(f"{where}: left out '{_shown(line)}', which is no requirement.")


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}", "Check the path and its permissions.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is no list of packages", _REMEDY)
    return re.sub("[\ufeff\u200b]", "", plain(decode(data, str(path)))).replace("\xa0", " ")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with its number. A backslash joins the next line, unless it ends a comment or a Windows path."""
    start, held = 0, ""
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        start = start if held else number
        if line.endswith("\\") and not re.match(r"#|.*\b[A-Za-z]:\\", line):
            held += line[:-1]
        else:
            yield start, (held + line).strip()
            held = ""


def _shown(text: str) -> str:
    """Masked before it is cut, since half an address would not be known for one."""
    return one_line(without_secrets(text), 120)


def _applies(package: Package, python: str | None) -> bool:
    if not package.marker:
        return True
    parts = (python or "").split(".")
    given = {"python_version": ".".join(parts[:2]), "python_full_version": ".".join([*parts, "0"][:3])}
    try:
        return Marker(package.marker).evaluate(given if python else None)
    except (ValueError, KeyError):
        cause = f"{package.where}: the marker '{_shown(package.marker)}' cannot be evaluated"
        raise BadInput(cause, "Correct it, or remove it.") from None


def _merged(first: Package, second: Package) -> Package:
    """A package that is listed twice must meet both lines. What pip installed lies over conda's."""
    if first.conda != second.conda:
        return second if first.conda else first
    both = SpecifierSet(first.specifier) & SpecifierSet(second.specifier)
    version = lines.pin(both)
    if version and first.specifier != second.specifier and not both.contains(version, prereleases=True):
        raise BadInput(f"{second.where}: {second} contradicts {first} at {first.where}", "Keep one of them.")
    return replace(
        second if second.url else first,
        version=version,
        specifier=lines.pinned(first.name, version).specifier if version else str(both),
        extras=tuple(sorted({*first.extras, *second.extras})),
    )
