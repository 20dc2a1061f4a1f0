"""Real Podman, as a service of these tests' own. The one that is first on PATH is used."""

import json
import os
import subprocess
import sys

import docker
import pytest

import podman
from helpers import ROOT
from prerequisites import require
from reprogrid.devices import leases
from reprogrid.devices.device import Device
from reprogrid.environments import conda
from reprogrid.runners.attempt import attempt
from reprogrid.runners.docker import DockerRunner
from reprogrid.runners.engine import traits
from reprogrid.runners.job import Job, Task
from reprogrid.support import versions
from reprogrid.support.errors import Blocked

pytestmark = [pytest.mark.slow, pytest.mark.needs("root", "mount")]

CONTAINER_TESTS = [
    "tests/runners/test_docker.py",
    "tests/runners/test_both_runners.py",
    "tests/runners/test_shared_containers.py",
    "tests/founding/test_dockerfile_source.py",
    "tests/bundle/test_dockerfile.py",
]


@pytest.fixture(scope="module")
def service(debian_12, debian_13):
    with podman.service(require("podman")) as (address, cdi):
        for image in (debian_12, debian_13):
            list(docker.APIClient(address, timeout=600).load_image(docker.from_env().api.get_image(image)))
        yield address, cdi


def test_the_container_tests_pass(service):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "", "-k", "not local", *CONTAINER_TESTS]
    env = os.environ | {"DOCKER_HOST": service[0]}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0


def test_a_gpu_is_passed_by_its_cdi_name(service, debian_12, tmp_path, monkeypatch):
    """The specification stands in for NVIDIA's, and gives /dev/null the name of the driver's node."""
    address, cdi = service
    monkeypatch.setenv("DOCKER_HOST", address)
    node = {"path": "/dev/nvidiactl", "type": "c", "major": 1, "minor": 3}
    devices = [
        {"name": "GPU-1", "containerEdits": {"deviceNodes": [node], "env": ["WHICH=first"]}},
        {"name": "GPU-2", "containerEdits": {"env": ["WHICH=second"]}},
    ]
    (cdi / "gpu.json").write_text(
        json.dumps({"cdiVersion": "0.3.0", "kind": "nvidia.com/gpu", "devices": devices})
    )
    (work := tmp_path / "work").mkdir()
    (work / "run.py").write_text("import os; print(os.environ['WHICH'])")
    python = conda.interpreter("3.11")

    def run(name):
        device, reads = Device(kind="cuda", id=name, model=""), (str(python.parents[1]),)
        job = Job(
            python=str(python), task=Task(script="run.py"), device=device, timeout=60, reads=reads, copy=work
        )
        with leases.try_device(device), attempt(job, DockerRunner(debian_12)) as finished:
            return finished.observation

    if versions.matches("<5.4", traits().podman):
        with pytest.raises(Blocked, match="drops every request for a GPU"):
            run("GPU-1")
        return
    assert run("GPU-1").log.split() == ["first"]
    assert (seen := run("GPU-2")).ending == "blocked" and "did not pass /dev/nvidiactl" in seen.reason
    with pytest.raises(Blocked, match="nvidia-ctk cdi generate"):
        run("GPU-3")
