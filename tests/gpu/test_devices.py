"""The pool, on the stand-in H200 and in this process."""

from types import SimpleNamespace

import pytest

from gpu.bench import DATA
from reprogrid.devices import leases, nvidia, pool, visible, xid
from reprogrid.devices.device import Device
from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import DeviceNeed

pytestmark = pytest.mark.unit

CUDA = DeviceNeed(kind="cuda")


def gpu(name, model="H100"):
    return Device(kind="cuda", id=name, model=model)


GPUS = {"GPU-aa": [gpu("GPU-aa")], "GPU-ab": [gpu("GPU-ab")], "GPU-c": [gpu("MIG-1"), gpu("MIG-2")]}


@pytest.mark.parametrize(
    ("value", "left"),
    [
        ("1", "GPU-ab"),
        ("2, 0", "GPU-aa MIG-1 MIG-2"),
        ("GPU-ab,MIG-2", "GPU-ab MIG-2"),
        ("0,7,1", "GPU-aa"),
        ("GPU-a", ""),
        ("", ""),
        ("-1", ""),
        ("NoDevFiles", ""),
    ],
)
def test_an_inherited_variable_limits_the_pool(value, left):
    assert [each.id for each in visible.visible(GPUS, {"CUDA_VISIBLE_DEVICES": value})] == left.split()


def test_among_unlike_gpus_cuda_says_what_an_index_means(monkeypatch):
    monkeypatch.setattr(visible, "run_tool", lambda *_, **__: SimpleNamespace(ok=True, stdout="GPU-b\n"))
    gpus, env = {"GPU-a": [gpu("GPU-a", "T4")], "GPU-b": [gpu("GPU-b")]}, {"CUDA_VISIBLE_DEVICES": "0"}
    assert visible.visible(gpus, env) == gpus["GPU-b"]
    assert visible.visible(gpus, env | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == gpus["GPU-a"]


def test_not_supported_quarantines_nothing(nvml, tmp_path):
    nvml.nvmlDeviceGetMemoryInfo = nvml.nvmlDeviceGetRetiredPagesPendingStatus
    with pool.DevicePool(Lab(), 1, tmp_path).lend(CUDA, None, 1) as lease:
        assert (lease.device.model, lease.device.memory_mib) == ("NVIDIA H200", None)


@pytest.mark.parametrize("number", [31, 43, 109, 110, 136, 140, 143])
def test_xids_come_from_nvmls_events(nvml, tmp_path, number):
    nvml.h200.xid(79)
    with pool.DevicePool(Lab(), 1, tmp_path).lend(CUDA, None, 1) as lease:
        nvml.h200.xid(number)
    assert lease.notes[0].startswith(f"Xid {number} ({'hardware' if number > 100 else 'application'}")
    assert bool(leases.quarantined(lease.device)) == (number > 100)


def test_the_kernels_real_lines(tmp_path):
    (log := tmp_path / "dev/kmsg").parent.mkdir()
    log.touch()
    with xid.collect(tmp_path, "0000:00:06") as xids:
        log.write_bytes((DATA / "logs/xid.log").read_bytes())
    assert xids == [31, 43]


def test_a_neighbour_is_waited_for(nvml, tmp_path, monkeypatch):
    answers = [{}, {1276: 2**37}, {1276: 2**37}]
    monkeypatch.setattr(nvml.h200, "others", lambda: answers[-1])
    monkeypatch.setattr(pool, "pause", lambda _: answers.pop())
    with pool.DevicePool(Lab(), 1, tmp_path).lend(CUDA, None, 1) as lease:
        assert (lease.neighbour, answers) == (None, [{}])


def test_one_that_stays_is_named(nvml, tmp_path, monkeypatch):
    monkeypatch.setattr(nvml.h200, "others", lambda: {1276: 2**30})
    with pool.DevicePool(Lab(gpu_wait=0), 1, tmp_path).lend(CUDA, None, 1) as lease:
        assert lease.neighbour == "process 1276"


def test_a_free_twin_is_taken_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(nvidia, "gpus", lambda: [gpu("GPU-a"), gpu("GPU-b")])
    monkeypatch.setattr(nvidia, "neighbour", lambda device: "process 1" * (device.id == "GPU-a"))
    with pool.DevicePool(Lab(gpu_wait=0), 1, tmp_path).lend(CUDA, None, 1) as lease:
        assert lease.device.id == "GPU-b"
