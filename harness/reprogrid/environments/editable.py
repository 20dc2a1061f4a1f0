"""The user's own project as a wheel: an editable install that points at whichever copy an attempt runs in.

It holds no source, so environments outlive edits to the project.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from reprogrid.environments import project_build, uv_tool, wheels
from reprogrid.environments.environment import BUILT
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.installation import RECEIPT
from reprogrid.support import cache
from reprogrid.support.errors import Uninstallable
from reprogrid.support.git import git

_FINDER = Path(__file__).resolve().parent.parent / "probes/project_root.py"
_LEFT_BY_BUILDS = re.compile(r"(?:.*/)?(?:build|[^/]*\.egg-info|\.eggs|target)/.*")


def wheel_of(root: Path, folder: Path, python: Path, indexes: Indexes) -> Path:
    """For the project in `folder`, which is `root` or lies in it. Raises Uninstallable."""
    # A version may be taken from git.
    head = project_build.has_git(root) and git(root, "describe", "--always", "--tags", "--long").stdout
    key = cache.digest(root, folder, python, project_build.state(root), ascii(head), _FINDER.read_bytes())
    note = cache.area("notes") / f"editable-{key}.json"
    if kept := cache.read_json(note, str):
        cache.hold(Path(kept).parent)
        if Path(kept).is_file():
            return Path(kept)
    with tempfile.TemporaryDirectory(prefix="reprogrid-build-") as scratch:
        copy, target = Path(scratch, "project").resolve(), Path(scratch, "installed")
        before = project_build.copy(root, copy)
        command = ["pip", "install", "--no-deps", "--python", str(python), "--target", str(target)]
        command += ["-e", str(copy / folder.relative_to(root))]
        remedy = "Check that `pip install -e .` works, or leave the project out of the list."
        uv_tool.must(f"cannot install the project in {folder}", command, Path(scratch), indexes, remedy)
        stem, tag, files = _installed(target, copy)
        for made in project_build.made(copy, before):  # such as _version.py, or an extension module
            if not _LEFT_BY_BUILDS.fullmatch(made):
                files[f"{BUILT}/{made}"] = (copy / made).read_bytes()
    name, content = f"{stem}-{tag}.whl", wheels.zipped(stem, files)
    place = cache.area("workloads") / f"editable-{cache.digest(content)}"
    cache.entry(place, int, lambda _: (place / name).write_bytes(content), lambda _: (place / name).is_file())
    cache.write_json(note, str(place / name))
    return place / name


def _installed(target: Path, copy: Path) -> tuple[str, str, dict[str, bytes]]:
    """The wheel's name-version, tag and files."""
    if not (info := next(target.glob("*.dist-info"), None)):
        raise Uninstallable("the project's build installed nothing", "Check its [build-system].")
    stem = info.name.removesuffix(".dist-info")
    finder = f"_root_of_{re.sub(r'[^A-Za-z0-9]', '_', stem.partition('-')[0])}"
    entry_points = PathDistribution(info).entry_points
    launchers = {each.name for each in entry_points if each.group in ("console_scripts", "gui_scripts")}
    files = {f"{finder}.py": _FINDER.read_bytes()}
    for file in sorted(each for each in target.rglob("*") if each.is_file()):
        name, data = str(file.relative_to(target)), file.read_bytes()
        if RECEIPT.fullmatch(name) or name == ".lock" or "__pycache__" in name:
            continue
        if not name.startswith("bin/"):
            files[name] = _relocated(name, data, os.fsencode(copy), f"__import__('{finder}').ROOT".encode())
        elif file.name not in launchers:
            files[f"{stem}.data/scripts/{file.name}"] = re.sub(rb"\A#!.*python.*", b"#!python", data)
    tag = re.findall(r"(?m)^Tag: (\S+)", (info / "WHEEL").read_text(encoding="utf-8"))[-1]
    return stem, tag, files


def _relocated(name: str, data: bytes, copy: bytes, root: bytes) -> bytes:
    """Backends name the source folder in a .pth file, or in the strings of an import hook."""
    if name.endswith(".pth"):
        return b"\n".join(_pth_lines(data, copy, root))
    if name.endswith(".py"):
        return re.sub(rb"""(['"])(?:%s)(.*?)\1""" % re.escape(copy), rb"(%s + \1\2\1)" % root, data)
    return data


def _pth_lines(data: bytes, copy: bytes, root: bytes) -> Iterator[bytes]:
    for line in data.splitlines():
        if line.startswith(copy):
            inside = ascii(os.fsdecode(line.removeprefix(copy))).encode()
            yield b"import sys; sys.path.append(%s + %s)" % (root, inside)
        else:
            yield line
