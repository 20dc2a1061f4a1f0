"""The files with which a bundle's reader gets the same packages: requirements, tox.ini, Dockerfile."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from reprogrid.environments.environment import Environment
from reprogrid.environments.images import image_name
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release

Releases = Mapping[str, tuple[Release, Environment]]  # "bad", and perhaps "good"

_LIBRARY = "libraries/"  # in front of the name of a conda package that the SDK links
_FROM_INDEX = " pypi_0"  # after the version of a package that was installed on top of conda's
_NVIDIA_WHEELS = re.compile(r"/[^:\"]*/site-packages/nvidia(?=/)")
_TOX = """\
[tox]
envlist = {names}
skipsdist = true
skip_missing_interpreters = false

[testenv]
# The pins are complete. Without --no-deps, pip would add packages that were left out on purpose.
install_command = python -m pip install --no-deps --no-compile {{opts}} {{packages}}
passenv =
    OPENBLAS_*
    CUDA_*
    LD_LIBRARY_PATH
    REPROGRID_DEVICE*
commands = python repro.py
"""


def files(cell: Cell, releases: Releases) -> dict[str, str]:
    """The text of each, by its name."""
    found, tox = {}, _TOX.format(names=", ".join(releases))
    for name, (release, environment) in releases.items():
        found[requirements_file(name)] = _pins(release, environment)
        if on_top := _on_top(environment):
            found[requirements_file(name).replace("requirements", "pip")] = on_top
        if libraries := _libraries(environment):
            found[requirements_file(name).replace("requirements", "libraries")] = libraries
        tox += f"\n[testenv:{name}]\ndescription = {environment.label}\n"
        tox += f"setenv = REPROGRID_RELEASE = {release.version}\n"
        wheels = nvidia_variables(environment, "{envsitepackagesdir}/nvidia", "{env:LD_LIBRARY_PATH:}")
        tox += "".join(f"    {variable} = {value}\n" for variable, value in wheels.items())
        if release.source.index:
            tox += f"basepython = python{python_of(environment)}\ndeps = -r {requirements_file(name)}\n"
        else:
            tox += "# pip cannot install it, so run tox with a Python that has it.\nsitepackages = true\n"
    return found | {"tox.ini": tox, "Dockerfile": _dockerfile(*releases["bad"], cell)}


def has_libraries(environment: Environment) -> bool:
    return bool(_libraries(environment))


def nvidia_variables(environment: Environment, place: str, inherited: str) -> dict[str, str]:
    """Those that point into NVIDIA's wheels, for a reader who has their folder `nvidia` at `place`."""
    found = {}
    if folders := list(filter(_NVIDIA_WHEELS.match, environment.env.get("LD_LIBRARY_PATH", "").split(":"))):
        found["LD_LIBRARY_PATH"] = ":".join([*folders, inherited])
    if _NVIDIA_WHEELS.search(flags := environment.env.get("XLA_FLAGS", "")):
        found["XLA_FLAGS"] = flags
    return {name: _NVIDIA_WHEELS.sub(place, value).replace('"', "") for name, value in found.items()}


def nvidia_exports(environment: Environment, venv: str) -> list[str]:
    """The same as lines for a shell, in the folder that holds `venv`."""
    place = f"$PWD/{venv}/lib/python{python_of(environment)}/site-packages/nvidia"
    variables = nvidia_variables(environment, place, "$LD_LIBRARY_PATH")
    return [f'export {name}="{value}"' for name, value in variables.items()]


def requirements_file(name: str) -> str:
    return "requirements.txt" if name == "bad" else f"requirements-{name}.txt"


def python_of(environment: Environment) -> str:
    return ".".join((environment.python_version or "3").split(".")[:2])


def _pins(release: Release, environment: Environment) -> str:
    packages = {name: each for name, each in environment.packages.items() if not name.startswith(_LIBRARY)}
    if release.source.conda:
        return _for_conda({name: each for name, each in packages.items() if not each.endswith(_FROM_INDEX)})
    pins = {canonicalize_name(name): f"{name}=={version}" for name, version in sorted(packages.items())}
    if release.wheel:
        pins[canonicalize_name(str(release.source.index))] = f"./{Path(release.wheel).name}"
    return "\n".join(pins.values() or [f"# {environment.label} is not installed by pip."]) + "\n"


def install_commands(name: str, release: Release, environment: Environment, folder: str) -> list[str]:
    """The lines for a shell that make the "bad" or the "good" environment in `folder`, if any can."""
    pins = requirements_file(name)
    if release.source.index:
        return [
            f"python{python_of(environment)} -m venv {folder}",
            f"{folder}/bin/pip install --no-deps -r {pins}",
        ]
    if not release.source.conda:
        return []
    lines = [f"conda create -y -p ./{folder} -c conda-forge --file {pins}"]
    if _on_top(environment):
        lines += [f"{folder}/bin/python -m pip install --no-deps -r {pins.replace('requirements', 'pip')}"]
    if environment.compiler:
        lines += [f'export CONDA_PREFIX="$PWD/{folder}"  # to compile, it needs this and g++']
    return lines


def _on_top(environment: Environment) -> str:
    packages = sorted(environment.packages.items())
    return "".join(f"{name}=={each.split()[0]}\n" for name, each in packages if each.endswith(_FROM_INDEX))


def _libraries(environment: Environment) -> str:
    packages = environment.packages.items()
    return _for_conda(
        {name.removeprefix(_LIBRARY): each for name, each in packages if name.startswith(_LIBRARY)}
    )


def _for_conda(packages: Mapping[str, str]) -> str:
    """In the form that `conda create --file` reads."""
    return "".join(f"{name}={build.replace(' ', '=')}\n" for name, build in sorted(packages.items()))


def _dockerfile(release: Release, environment: Environment, cell: Cell) -> str:
    stages, install = "", ""
    if release.source.index:
        debian = {"debian:12": "-bookworm", "debian:13": "-trixie"}.get(cell.image or "debian:12", "")
        base = f"ARG BASE=python:{python_of(environment)}-slim{debian}"
        install = "RUN python3 -m pip install --no-cache-dir --no-deps -r requirements.txt\n"
    elif release.source.conda:
        base = "ARG BASE=condaforge/miniforge3"
        install = "RUN conda create -y -p /sdk --file requirements.txt\nENV PATH=/sdk/bin:$PATH\n"
        install += "ENV CONDA_PREFIX=/sdk\n"
        if _on_top(environment):
            install += "RUN python3 -m pip install --no-cache-dir --no-deps -r pip.txt\n"
    else:
        name = image_name(release)
        base = f"# An image that has {environment.label} installed.\nARG BASE" + (f"={name}" if name else "")
        if added := [
            f"{n}=={each}" for n, each in environment.for_notebook.items() if n in environment.packages
        ]:
            install = f"RUN python3 -m pip install --no-cache-dir --no-deps {' '.join(added)}\n"
    if environment.compiler or cell.row.compile:
        tools = "g++ make cmake pkg-config" if cell.row.compile else "g++"
        install += f"RUN apt-get update && apt-get install -y --no-install-recommends {tools}\n"
    if has_libraries(environment):
        stages = "FROM condaforge/miniforge3 AS libraries\nCOPY libraries.txt .\n"
        stages += "RUN conda create -y -p /libraries --no-deps --file libraries.txt\n"
        install += "COPY --from=libraries /libraries /libraries\nENV LD_LIBRARY_PATH=/libraries/lib\n"
    place = f"/usr/local/lib/python{python_of(environment)}/site-packages/nvidia"
    for variable, value in nvidia_variables(environment, place, "$LD_LIBRARY_PATH").items():
        install += f"ENV {variable}={value}\n"
    if cell.row.need.kind == "cuda":
        base = f"# Run it with `docker run --gpus all`.\n{base}"
    python = (
        "python3" if release.source.index or release.source.conda else f"python{release.source.python or 3}"
    )
    command = [python, "repro.py"]
    if any(failure.frame for failure in cell.row.failures):
        command.append("--no-frame")  # the image has no gdb
    return f"{base}\n{stages}FROM $BASE\nWORKDIR /repro\nCOPY . .\n{install}CMD {json.dumps(command)}\n"
