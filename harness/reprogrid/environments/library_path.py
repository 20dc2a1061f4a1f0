"""Where a GPU build finds NVIDIA's libraries: those that came as wheels, and the driver's."""

import os
from pathlib import Path

from msgspec.structs import replace

from reprogrid.environments.environment import Environment

_VARIABLE = "LD_LIBRARY_PATH"


def with_nvidia_wheels(built: Environment) -> Environment:
    """Each wheel unpacks into a folder of its own, in which only some releases of an SDK look."""
    venv = Path(built.python).parent.parent
    wheels = sorted(venv.glob("lib/python*/site-packages/nvidia/*"))
    folders = [str(each / "lib") for each in wheels if any(each.glob("lib/*.so*"))]
    env = built.env | {_VARIABLE: os.pathsep.join(filter(None, [built.env.get(_VARIABLE), *folders]))}
    for wheel in wheels:
        # XLA compiles kernels as it runs. It looks for the assembler on PATH, and is told of libdevice.
        if (wheel / "bin/ptxas").is_file() and (wheel / "nvvm/libdevice").is_dir():
            (venv / "bin/ptxas").unlink(missing_ok=True)
            (venv / "bin/ptxas").symlink_to(wheel / "bin/ptxas")
            env["XLA_FLAGS"] = f'--xla_gpu_cuda_data_dir="{wheel}"'
    return replace(built, env={name: value for name, value in env.items() if value})


def with_driver(environment: Environment) -> Environment:
    """The machine's library path goes after the environment's own, as some have the driver only there."""
    machines = list(filter(os.path.isabs, os.environ.get(_VARIABLE, "").split(os.pathsep)))
    if not (machines and _VARIABLE in environment.env):
        return environment
    path = os.pathsep.join([environment.env[_VARIABLE], *machines])
    return replace(environment, env=environment.env | {_VARIABLE: path})
