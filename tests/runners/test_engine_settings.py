"""What each kind of engine is asked for."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from docker.errors import APIError

from reprogrid.devices.device import Device
from reprogrid.runners import engine, passthrough
from reprogrid.runners.docker import DockerRunner, _remove
from reprogrid.runners.engine import Traits
from reprogrid.runners.job import Job, Task
from reprogrid.support.errors import Blocked

pytestmark = [pytest.mark.unit, pytest.mark.usefixtures("own_cache")]

CPU = Device(kind="cpu", id="cpu", model="")
GPU = Device(kind="cuda", id="GPU-1", model="")
STICK = Device(kind="ncs", id="usb", model="", address="1-2")


@pytest.fixture
def config(tmp_path):
    def of(traits, device=CPU):
        job = Job(python="python", task=Task(), device=device, timeout=1, memory_mib=1)
        return DockerRunner("image").config(job, tmp_path, traits)

    return of


@pytest.mark.parametrize(
    ("options", "component", "expected"),
    [
        (["name=seccomp,profile=builtin"], "Engine", Traits()),
        (["name=seccomp,profile=builtin", "name=rootless"], "Engine", Traits(rootless=True)),
        (["name=userns"], "Engine", Traits(remaps_users=True)),
        (["name=selinux"], "Podman Engine", Traits(podman="5.8.2", selinux=True)),
        (None, "Engine", Traits()),
    ],
)
def test_an_engine_is_known_by_what_it_says_of_itself(monkeypatch, options, component, expected):
    api = SimpleNamespace(
        info=lambda: {"SecurityOptions": options},
        version=lambda: {"Components": [{"Name": component, "Version": "5.8.2"}]},
    )
    monkeypatch.setattr(engine, "engine", lambda: nullcontext(api))
    assert engine._traits.__wrapped__() == expected


def test_an_older_podman_says_in_a_key_of_its_own_that_it_is_rootless(monkeypatch):
    api = SimpleNamespace(info=lambda: {"SecurityOptions": ["name=seccomp"], "Rootless": True}, version=dict)
    monkeypatch.setattr(engine, "engine", lambda: nullcontext(api))
    assert engine._traits.__wrapped__().rootless


def test_the_attempt_runs_as_whoever_owns_its_files(config, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(os, "getgid", lambda: 100)
    assert config(Traits())["User"] == "1000:100"
    rootless, remapped = config(Traits(rootless=True)), config(Traits(remaps_users=True))
    assert (rootless["User"], rootless["HostConfig"]["CapDrop"]) == ("0:0", ["ALL"])
    assert (remapped["User"], remapped["HostConfig"]["UsernsMode"]) == ("1000:100", "host")


def test_an_engine_is_not_asked_for_a_limit_that_it_cannot_set(config):
    assert config(Traits())["HostConfig"]["Memory"] == 1 << 20
    assert config(Traits(limits_memory=False))["HostConfig"]["Memory"] == 0


def test_only_a_stick_gets_the_machines_network(config):
    modes = [config(Traits(), device)["HostConfig"]["NetworkMode"] for device in (CPU, GPU, STICK)]
    assert modes == ["none", "none", "host"]


@pytest.mark.parametrize("traits", [Traits(rootless=True), Traits(podman="4.3.1")])
def test_an_engine_that_cannot_follow_a_stick_is_blocked(config, traits):
    with pytest.raises(Blocked, match="cannot follow a USB stick"):
        config(traits, STICK)
    assert config(Traits(podman="4.4.0"), STICK)["HostConfig"]["DeviceCgroupRules"]


def test_podman_is_asked_for_a_gpu_through_cdi_if_it_can_be(config):
    requests = config(Traits(podman="5.4.0"), GPU)["HostConfig"]["DeviceRequests"]
    assert requests == [{"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=GPU-1"]}]
    with pytest.raises(Blocked, match="drops every request for a GPU"):
        config(Traits(podman="5.3.2"), GPU)


def test_a_container_that_ends_while_podman_removes_it_is_no_error():
    def remover(*statuses):
        answers = iter(statuses)

        def remove_container(*_, **__):
            raise APIError("", SimpleNamespace(status_code=next(answers), url="", reason=""))

        return SimpleNamespace(remove_container=remove_container)

    _remove(remover(500, 404), "name")
    with pytest.raises(APIError):
        _remove(remover(500, 500, 500), "name")


def test_compiled_kernels_outlive_the_attempt(config):
    described = config(Traits(), GPU)
    (folder,) = [each.partition("=")[2] for each in described["Env"] if each.startswith("CUDA_CACHE_PATH=")]
    assert os.path.isdir(folder)
    assert {"Type": "bind", "Source": folder, "Target": folder} in described["HostConfig"]["Mounts"]


def test_under_wsl2_the_gpu_is_another_node_and_has_no_name_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(passthrough, "WSL_GPU", str(tmp_path / "dxg"))
    monkeypatch.setattr(passthrough, "NVIDIA_CONTROL", str(tmp_path / "nvidiactl"))

    def asked():
        (request,) = passthrough.host_config(GPU, "cdi")["DeviceRequests"]
        return passthrough.proof(GPU), request["DeviceIDs"]

    assert asked() == ([str(tmp_path / "nvidiactl")], ["nvidia.com/gpu=GPU-1"])
    (tmp_path / "dxg").touch()
    assert asked() == ([str(tmp_path / "dxg")], ["nvidia.com/gpu=all"])
