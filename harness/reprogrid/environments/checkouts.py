"""Put a commit's files into its environment, and build them there."""

import csv
import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import project_build
from reprogrid.environments.environment import Environment
from reprogrid.environments.repository import Repository
from reprogrid.scenario.sdk import Checkout

_SOURCES = ("", "src")


def install(checkout: Checkout, environment: Environment, folder: Path) -> Environment:
    top, prefix = folder / "checkout", Path(environment.python).parents[1]
    root = (source := Repository(checkout.repository)).check_out(checkout.commit, top)
    site = next(prefix.glob("lib/python3*/site-packages"))
    environment = replace(environment, checkout=str(top), env=environment.env | {"CHECKOUT": str(root)})
    installed = []
    if checkout.command:
        for name, file in checkout.scripts.items():
            if (copy := Path(os.path.normpath(root / name))).is_relative_to(top) and name[0] != "~":
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy)
        before = _times(prefix)
        environment = project_build.execute(
            checkout.command, environment, root, (str(source.top or "/"), str(top))
        )
        installed = [
            os.path.relpath(file, site) for file, time in _times(prefix).items() if before.get(file) != time
        ]
    _complete(root, site)
    if checkout.package not in environment.packages:
        _register(checkout, root, site, installed)
    return environment


def _times(folder: Path) -> dict[str, int]:
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {file: os.lstat(file).st_mtime_ns for file in files if not file.endswith(".pyc")}


def _complete(root: Path, site: Path) -> None:
    """In the checkout, Python finds a package's source first. That lacks what a build adds to the package."""
    for source in (file.parent for each in _SOURCES for file in (root / each).glob("*/__init__.py")):
        for file in (site / source.name).rglob("*"):
            copy = source / file.relative_to(site / source.name)
            if file.is_file() and not os.path.lexists(copy) and "__pycache__" not in copy.parts:
                with suppress(FileExistsError, NotADirectoryError):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(file, copy)


def _register(checkout: Checkout, root: Path, site: Path, installed: list[str]) -> None:
    """As a distribution, so that a run is seen to load it. What is not installed comes from `root`."""
    taken = {each.name.partition(".")[0] for each in site.iterdir()}
    patterns = ("*.py", "*.so", "*/__init__.py")
    found = (
        file.relative_to(root / it) for it in _SOURCES for each in patterns for file in (root / it).glob(each)
    )
    modules = [str(each) for each in found if each.parts[0].partition(".")[0] not in taken]
    (site / "_checkout.pth").write_text("".join(f"{root / each}\n" for each in _SOURCES), encoding="utf-8")
    package, version = checkout.package, f"0+g{checkout.commit[:10]}"
    (info := site / f"{package.replace('-', '_')}-{version}.dist-info").mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    with (info / "RECORD").open("w", encoding="utf-8", errors="replace", newline="") as record:
        csv.writer(record).writerows([name, "", ""] for name in [*installed, *modules])
