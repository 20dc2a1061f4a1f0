"""A C++ compiler for SDKs that call one as they run. Every release gets the same, also in a bare image."""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments import conda
from reprogrid.environments.environment import Announce, Environment, installed_once
from reprogrid.scenario.sdk import PROBES
from reprogrid.support import cache


def install_gcc(version: str, doing: Announce) -> Path:
    """Its folder in the cache."""
    machine = os.uname().machine.replace("x86_", "")
    # With the oldest glibc's headers, what it builds loads in any image.
    specs = [f"gxx={version}", f"sysroot_linux-{machine}=2.17"]

    def install(folder: Path) -> Environment:
        with doing(f"installing GCC {version}"):
            packages = conda.install(specs, folder / "prefix")
        return Environment(id=folder.name, label=f"GCC {version}", python="", packages=packages)

    folder = cache.area("environments") / f"gcc-{version}-{cache.digest(specs)}"
    installed_once(folder, Environment, install)
    return folder


def with_compiler(environment: Environment, version: str, gcc: Path | None) -> Environment:
    """`CXX` goes through probes/compiler_cache.py, which keeps its files in the environment's folder.

    Without the folder of that version of GCC, it is whichever g++ the attempt finds, and nothing is kept.
    """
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
