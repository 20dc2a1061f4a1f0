"""IPython for a notebook, laid over an environment that lacks it. That keeps every version that it has."""

import sys
from pathlib import Path

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from reprogrid.environments import exact, interpreters, uv_tool
from reprogrid.environments.environment import Announce, Environment, installed_once
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.interpreters import Description
from reprogrid.environments.overlay import BUILD
from reprogrid.environments.resolution import name_in
from reprogrid.support import cache, versions
from reprogrid.support.errors import Blocked, Uninstallable

_WANTED = "ipython>=7"  # the first with top-level await
_VARIABLE = "IPYTHON_PACKAGES"  # probes/notebook_shell.py reads it


def laid_over(
    environment: Environment,
    found: Description,
    indexes: Indexes,
    doing: Announce,
    *,
    is_conda: bool = False,
) -> Environment:
    """`found` is what it has. Environments that lack the same packages share one folder."""
    have = {str(canonicalize_name(name)): each.partition(" ")[0] for name, each in found.packages.items()}
    if "ipython" in have:
        return environment
    python = versions.minor(found.python)
    kept = sorted(filter(name_in, (f"{name}=={each}" for name, each in have.items())))  # conda has others too
    note = cache.area("notes") / f"ipython-{cache.digest(python, kept, indexes.state())}.json"
    if (added := cache.read_json(note, dict[str, str])) is None:
        try:
            lock = exact.solve("IPython", [_WANTED], python, indexes, constraints=kept)
        except Uninstallable as error:
            cause = f"the notebook needs IPython, and none fits {environment.label}: {error.cause}"
            raise Blocked(cause, "Install IPython in that environment, or use only plain Python.") from None
        added = {name: each["version"] for name, each in lock.packages.items() if name not in have}
        cache.write_json(note, added)
    folder = cache.area("environments") / f"ipython-{cache.digest(python, added)}"
    packages = folder / "site-packages"

    def install(_: Path) -> bool:
        command = ["pip", "install", "--no-deps", "--target", str(packages), "--python", sys.executable]
        command += ["--python-version", python, *(f"{name}=={each}" for name, each in added.items())]
        with doing("installing IPython"):
            uv_tool.must("cannot install IPython", command, folder, indexes)
            if not environment.image:
                interpreters.compile_bytecode(environment.python, ["IPython"], {"PYTHONPATH": str(packages)})
        return True

    installed_once(folder, bool, install)
    return replace(
        environment,
        folders=(str(folder), *environment.folders),
        env=environment.env | {_VARIABLE: str(packages)},
        for_notebook={name: f"{each} {BUILD}" if is_conda else each for name, each in added.items()},
    )
