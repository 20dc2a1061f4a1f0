"""CUDA toolkits that are installed on this machine. Each is a release, numbered as its nvcc is."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, digests, variables, versions
from reprogrid.support.errors import BadInput, Blocked, Broken
from reprogrid.support.text import one_line
from reprogrid.support.tool import run_tool

INSTALLED = "installed"
# Where NVIDIA's installers, and Arch's package, put one.
_USUAL_PLACES = ("usr/local/cuda", "usr/local/cuda-*", "opt/cuda")
# Those that decide what a program becomes. A toolkit has gigabytes of others, and may share /usr.
_PARTS = (
    "bin/nvcc",
    "bin/ptxas",
    "bin/nvlink",
    "nvvm/bin/cicc",
    "nvvm/libdevice/*.bc",
    "lib*/libcudart_static.a",
    "targets/*/lib/libcudart_static.a",
)


def offered(source: Source, folder: Path) -> list[Release]:
    """What a `toolkit` source stands for. A relative path starts at `folder`."""
    if source.toolkit == INSTALLED:
        found = [each for nvcc in compilers() if (each := _if_working(source, nvcc))]
    else:
        place = folder / os.path.expanduser(os.path.expandvars(str(source.toolkit)))
        if not (nvcc := _nvcc_at(place)):
            raise Blocked(f"there is no CUDA toolkit at {place}", "Install it, or correct the path.")
        found = [release(replace(source, toolkit=str(nvcc), interpreter=sys.executable))]
    return [each for each in found if versions.matches(source.releases or "*", each.version)]


def at(path: Path, source: Source) -> Release:
    """The toolkit that the user names by its folder, by its nvcc, or by a Python that is used with it."""
    python = path / "bin/python" if path.is_dir() else path
    if nvcc := _nvcc_at(path):
        python = Path(sys.executable)
    elif python.is_file() and python.name.startswith("python"):
        # A conda environment has its nvcc beside its Python.
        if not (nvcc := _nvcc_at(python.parent) or next(compilers(), None)):
            raise Blocked(
                f"there is no nvcc beside {python}, on PATH, in CUDA_HOME or in /usr/local/cuda",
                "Give the toolkit's folder, or a version to install.",
            )
    else:
        raise BadInput(f"{path} is no CUDA toolkit", "Give the folder that holds bin/nvcc, or nvcc itself.")
    found = release(replace(source, toolkit=str(nvcc), interpreter=str(python), releases=None))
    return replace(found, version=f"{found.version}+local.{found.digest[:12]}")


def compilers(root: Path = Path("/")) -> Iterator[Path]:
    """Each toolkit's nvcc once, starting with the one that the user's shell would take."""
    named = [shutil.which("nvcc"), os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    places = [Path(each) for each in named if each]
    places += [place for pattern in _USUAL_PLACES for place in sorted(root.glob(pattern))]
    return iter(dict.fromkeys(filter(None, map(_nvcc_at, places))))


def release(source: Source) -> Release:
    """Of a source whose `toolkit` is the path of an nvcc."""
    nvcc = Path(str(source.toolkit))
    if not os.access(nvcc, os.X_OK):
        raise Blocked(f"there is no CUDA toolkit at {nvcc}", "Install it, or name a version to install.")
    result = run_tool([nvcc, "--version"], env=variables.allowed(), timeout=60)
    if not (version := re.search(r", V(\d+(?:\.\d+)+)", result.stdout)):
        raise Broken(f"{nvcc} does not give its version: {one_line(result.complaint(2))}", "Repair it.")
    home = nvcc.parent.parent
    files = {str(file.relative_to(home)): file for part in _PARTS for file in home.glob(part)}
    files["nvcc"] = nvcc
    if host_compiler := shutil.which("g++", path=_search_path(nvcc)):
        files["g++"] = Path(host_compiler)
    content = digests.of_files({name: file for name, file in files.items() if file.is_file()}, nvcc)
    return Release(version=version[1], source=source, digest=cache.digest(version[1], content))


def environment_variables(source: Source) -> dict[str, str]:
    """Those with which an attempt finds this toolkit, and not another that the machine has."""
    if not source.toolkit:
        return {}
    nvcc = Path(source.toolkit)
    home = str(nvcc.parent.parent)
    return {"PATH": _search_path(nvcc), "CUDA_HOME": home, "CUDA_PATH": home}


def _search_path(nvcc: Path) -> str:
    return os.pathsep.join([str(nvcc.parent), *os.get_exec_path()])


def _if_working(source: Source, nvcc: Path) -> Release | None:
    """What an uninstaller left behind must not stand in the way of every other release."""
    try:
        return release(replace(source, toolkit=str(nvcc), interpreter=sys.executable))
    except Broken:
        return None


def _nvcc_at(place: Path) -> Path | None:
    """Links are followed, since nvcc looks for its other parts from where it is called."""
    for file in (place, place / "nvcc", place / "bin/nvcc"):
        if file.name == "nvcc" and os.path.isfile(file) and os.access(file, os.X_OK):
            # A link to a program of another name, such as ccache, works only through the link.
            return file.resolve() if file.resolve().name == "nvcc" else file.absolute()
    return None
