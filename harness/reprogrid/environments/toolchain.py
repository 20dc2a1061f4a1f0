"""A C++ compiler for SDKs that call one as they run. Every release gets the same, also in a bare image."""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda
from reprogrid.environments.environment import Environment, write_manifest
from reprogrid.scenario.sdk import PROBES
from reprogrid.support import cache


def folder_of(version: str) -> Path:
    return cache.area("environments") / f"gcc-{version}-{cache.digest(_specs(version))}"


def install(version: str, folder: Path) -> Environment:
    packages = conda.install(_specs(version), folder / "prefix")
    write_manifest(folder)
    return Environment(id=folder.name, label=f"GCC {version}", python="", packages=packages)


def with_compiler(environment: Environment, version: str | None) -> Environment:
    """`CXX` goes through probes/compiler_cache.py, which keeps its files in the environment's folder.

    Without a version it is whichever g++ the attempt finds, and nothing is kept.
    """
    gcc = folder_of(version) if version else None
    program = (PROBES / "compiler_cache.py").read_bytes()
    start = [environment.python, "-I", "-S"]

    def write(folder: Path) -> bool:
        (folder / "compiler_cache.py").write_bytes(program)
        command = [
            *start,
            folder / "compiler_cache.py",
            folder / "objects",
            gcc / "prefix/bin/g++" if gcc else "g++",
        ]
        (folder / "g++").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (folder / "g++").chmod(0o755)
        return True

    wrapper = Path(environment.folders[0], f"compiler-{cache.digest(gcc, program)}")
    cache.entry(wrapper, bool, write, lambda _: os.access(wrapper / "g++", os.X_OK))
    cache.note_growth()  # by what attempts will compile
    env = environment.env | {"CXX": str(wrapper / "g++")}
    if not gcc:
        return replace(environment, env=env)
    env["CC"] = str(gcc / "prefix/bin/gcc")
    return replace(environment, compiler=version, folders=(*environment.folders, str(gcc)), env=env)


def _specs(version: str) -> list[str]:
    machine = os.uname().machine.replace("x86_", "")
    # With the oldest glibc's headers, what it builds loads in any image.
    return [f"gxx={version}", f"sysroot_linux-{machine}=2.17"]
