"""The files with which a bundle's reader gets the same packages: requirements, tox.ini, Dockerfile."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from reprogrid.environments.environment import Environment
from reprogrid.environments.images import image_name
from reprogrid.scenario.sdk import Release

Releases = Mapping[str, tuple[Release, Environment]]  # "bad", and perhaps "good"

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
setenv = ORT_DISABLE_TELEMETRY = 1
commands = python repro.py
"""


def write(folder: Path, releases: Releases, image: str | None) -> None:
    tox = _TOX.format(names=", ".join(releases))
    for name, (release, environment) in releases.items():
        (folder / requirements_file(name)).write_text(_pins(release, environment), encoding="utf-8")
        if release.wheel:
            shutil.copyfile(release.wheel, folder / Path(release.wheel).name)
        tox += f"\n[testenv:{name}]\ndescription = {environment.label}\n"
        if release.source.index:
            tox += f"basepython = python{python_of(environment)}\ndeps = -r {requirements_file(name)}\n"
        else:
            tox += "# pip cannot install it, so run tox with a Python that has it.\nsitepackages = true\n"
    (folder / "tox.ini").write_text(tox, encoding="utf-8")
    (folder / "Dockerfile").write_text(_dockerfile(*releases["bad"], image), encoding="utf-8")


def requirements_file(name: str) -> str:
    return "requirements.txt" if name == "bad" else f"requirements-{name}.txt"


def python_of(environment: Environment) -> str:
    return ".".join((environment.python_version or "3").split(".")[:2])


def _pins(release: Release, environment: Environment) -> str:
    if release.source.conda:  # in the form that `conda create --file` reads
        return "".join(
            f"{name}={build.replace(' ', '=')}\n" for name, build in sorted(environment.packages.items())
        )
    pins = {name: f"{name}=={version}" for name, version in sorted(environment.packages.items())}
    if release.wheel:
        pins[str(release.source.index)] = f"./{Path(release.wheel).name}"
    return "\n".join(pins.values() or [f"# {environment.label} comes with its image."]) + "\n"


def _dockerfile(release: Release, environment: Environment, image: str | None) -> str:
    if release.source.index:
        debian = {"debian:12": "-bookworm", "debian:13": "-trixie"}.get(image or "debian:12", "")
        base = f"ARG BASE=python:{python_of(environment)}-slim{debian}"
        install = "RUN python3 -m pip install --no-cache-dir --no-deps -r requirements.txt\n"
    elif release.source.conda:
        base = "ARG BASE=condaforge/miniforge3"
        install = "RUN conda create -y -p /sdk --file requirements.txt\nENV PATH=/sdk/bin:$PATH\n"
    else:
        name = image_name(release)
        base = f"# An image that has {environment.label} installed.\nARG BASE" + (f"={name}" if name else "")
        install = ""
    return (
        f"{base}\nFROM $BASE\nWORKDIR /repro\nCOPY . .\n{install}"
        'ENV ORT_DISABLE_TELEMETRY=1\nCMD ["python3", "repro.py"]\n'
    )
