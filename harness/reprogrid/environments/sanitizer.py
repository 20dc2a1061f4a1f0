"""Where compute-sanitizer comes from: this machine's CUDA toolkit, or else conda-forge."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from reprogrid.environments import conda
from reprogrid.environments.environment import Announce, installed_once
from reprogrid.support import cache
from reprogrid.support.errors import Blocked, Broken

NAME = "compute-sanitizer"
_PACKAGE = "cuda-sanitizer-api"
_REMEDY = "Install the CUDA toolkit, and put its bin folder on PATH."


@dataclass(frozen=True)
class Sanitizer:
    command: str
    home: str  # what a container must mount for it


def find(cuda: str | None, contained: bool, doing: Announce) -> Sanitizer:
    """`cuda` is the highest version that the driver supports. A tool of a later major one refuses it."""
    if found := _installed(contained):
        return found
    if not cuda:
        raise Blocked(f"{NAME} is missing", _REMEDY)
    spec = f"{_PACKAGE} {cuda.partition('.')[0]}.*"

    def build(folder: Path) -> dict[str, str]:
        with doing(f"installing {NAME}"):
            return conda.install([spec], folder / "prefix")

    folder = cache.area("environments") / f"{NAME}-{cache.digest(spec)}"
    try:
        installed_once(folder, dict[str, str], build)
    except (Blocked, Broken) as error:
        raise Blocked(f"{NAME} is missing, and {error.cause}", _REMEDY) from None
    return Sanitizer(str(folder / "prefix" / NAME / NAME), str(folder / "prefix"))


def _installed(contained: bool) -> Sanitizer | None:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    places = [*os.get_exec_path(), *(os.path.join(each, "bin") for each in toolkits if each)]
    if not (found := shutil.which(NAME, path=os.pathsep.join(places))):
        return None
    command = Path(found).resolve()
    # What a toolkit has in bin is a script. The program lies beside the libraries that it injects.
    for home in (command.parent, command.parent.parent / NAME):
        if (home / "libsanitizer-collection.so").is_file():
            return Sanitizer(str(home / NAME), str(home))
    # A distribution's package is spread over /usr, which a container has its own of.
    return None if contained and command.parent == Path("/usr/bin") else Sanitizer(str(command), str(command))
