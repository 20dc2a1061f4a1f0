"""On simulated NVML and sysfs data."""

import importlib.util
import shutil
import sys

import pytest

from helpers import STANDINS
from reprogrid.devices import health, leases
from reprogrid.devices.inventory import discover, fitting
from reprogrid.devices.pool import DevicePool
from reprogrid.scenario.lab import Lab, LabDevice
from reprogrid.scenario.model import DeviceNeed
from reprogrid.support.errors import Blocked, Broken

GP100 = DeviceNeed(kind="cuda", model="gp100")


@pytest.fixture
def nvml(monkeypatch):
    spec = importlib.util.spec_from_file_location("pynvml", STANDINS / "nvml/pynvml.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, "pynvml", module)
    return module


@pytest.fixture
def root(tmp_path):
    write(
        tmp_path, {"proc/cpuinfo": "model name\t: Core i7-6700\nflags\t: fpu sse4_1 avx2\n\n", "dev/kmsg": ""}
    )
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def plug(root, usb_id, bus=1, port="2", number=5):
    real = root / f"sys/devices/pci0/0000:00:14.0/usb{bus}/{bus}-{port}"
    vendor, product = usb_id.split(":")
    write(real, {"idVendor": vendor, "idProduct": product, "busnum": str(bus), "devnum": str(number)})
    write(root, {f"dev/bus/usb/{bus:03}/{number:03}": ""})
    (root / "sys/bus/usb/devices").mkdir(parents=True, exist_ok=True)
    for name in (f"{bus}-{port}", f"{bus}-{port}:1.0"):
        (root / "sys/bus/usb/devices" / name).symlink_to(real)
    return real


def test_everything_is_discovered(root, nvml):
    for number, vendor in enumerate(["0x8086", "0x1002", "0x10de"]):
        write(root / f"sys/devices/0000:0{number}:00.0", {"vendor": vendor, "device": "0x1912"})
        (root / f"sys/class/drm/renderD{128 + number}").mkdir(parents=True)
        (root / f"sys/class/drm/renderD{128 + number}/device").symlink_to(
            root / f"sys/devices/0000:0{number}:00.0"
        )
    for port, usb_id in enumerate(["03e7:2150", "03e7:2485", "1a6e:089a", "046d:c077"], 1):
        plug(root, usb_id, port=str(port), number=port)
    nvml.GPUS[1:] = [
        nvml.gpu("GPU-h", "H100", (9, 0), 81920, 2, [nvml.gpu("MIG-1", "H100 1g", None, 10240, 2), None])
    ]
    found = discover(Lab(), root)
    assert [(each.kind, each.id, each.nodes) for each in found] == [
        ("cpu", "cpu", ()),
        ("cuda", "GPU-aaaa", ()),
        ("cuda", "MIG-1", ()),
        ("intel-gpu", "pci-0000:00:00.0", ("/dev/dri/renderD128",)),
        ("amd-gpu", "pci-0000:01:00.0", ("/dev/dri/renderD129", "/dev/kfd")),
        ("ncs", "usb-0000:00:14.0-1", ("/dev/bus/usb/001/001",)),
        ("ncs2", "usb-0000:00:14.0-2", ("/dev/bus/usb/001/002",)),
        ("coral", "usb-0000:00:14.0-3", ("/dev/bus/usb/001/003",)),
    ]
    assert (found[0].model, found[0].flags) == ("Core i7-6700", ("avx2", "sse4_1"))
    assert (found[2].compute_capability, found[2].memory_mib, found[2].driver) == ("9.0", 10240, "580.65.06")
    assert found[2].cuda_version == "13.0"


@pytest.mark.parametrize(
    ("need", "ids"),
    [
        ({"compute_capability": "6.1"}, ["GPU-aaaa"]),
        ({"memory": "20GiB"}, ["GPU-aaaa"]),
        ({"model": "gp100"}, ["GPU-bbbb"]),
        ({"tags": "Old", "driver": ">=580"}, ["GPU-bbbb"]),
        ({"name": "left"}, ["GPU-aaaa"]),
    ],
)
def test_constraints_and_the_lab_file(root, nvml, need, ids):
    entries = [
        {"match": "GPU-aaaa", "name": "left"},
        {"match": "*GP100", "tags": "old"},
        {"match": "GPU-cccc", "exclude": True},
    ]
    devices = discover(Lab(devices=tuple(LabDevice(**each) for each in entries)), root)
    assert [each.id for each in fitting(devices, DeviceNeed(kind="cuda", **need))] == ids


def test_an_unmet_constraint_says_what_there_is(root):
    assert fitting(discover(Lab(), root, "cpu"), DeviceNeed(flags=("avx2", "!avx512f")))
    with pytest.raises(Blocked, match=r"no cpu device with flags !avx2 \(there is: Core i7-6700\)"):
        fitting(discover(Lab(), root, "cpu"), DeviceNeed(flags="!avx2"))


def test_each_model_gets_a_cell_confined_to_its_gpu(workspace):
    code = "import os, sys; sys.exit('on ' + os.environ['CUDA_VISIBLE_DEVICES'])"
    row = "sdk: toy, releases: 1.0, device: {kind: cuda, each: model}"
    workspace.script(code, "{kind: exception, log: 'on GPU-(bbbb|cccc)$'}", row=row)
    result = workspace.run(env={"PYTHONPATH": str(STANDINS / "nvml")})
    assert result.verdicts("device_model") == {"Quadro GP100": "reproduced", "Quadro P6000": "different"}


@pytest.mark.parametrize("sickness", [{"lost": True}, {"ecc": 2}])
def test_a_sick_gpu_is_quarantined_and_its_twin_takes_over(root, nvml, sickness):
    device_pool = DevicePool(Lab(), 1, root)
    vars(nvml.GPUS[1]).update(sickness)
    with device_pool.lend(GP100, None, 1) as lease:
        assert lease.device.id == "GPU-cccc"
    vars(nvml.GPUS[2]).update(sickness)
    with pytest.raises(Broken, match="is quarantined"), device_pool.lend(GP100, None, 1):
        pytest.fail("a sick GPU, or one of another model, was lent")


@pytest.mark.parametrize(
    ("line", "note", "sick"),
    [
        ("NVRM: Xid (PCI:0000:02:00): 31, pid=1, MMU Fault", "Xid 31 (application fault)", False),
        ("NVRM: Xid (PCI:0000:02:00): 63, retired", "Xid 63 (warning: page retired)", False),
        (
            "NVRM: Xid (0000:02:00): 79, GPU has fallen off the bus",
            "Xid 79 (hardware: GPU fell off the bus)",
            True,
        ),
        ("NVRM: Xid (PCI:0000:01:00): 79, another GPU", None, False),
    ],
)
def test_only_a_hardware_xid_quarantines(root, nvml, line, note, sick):
    write(root, {"dev/kmsg": "NVRM: Xid (PCI:0000:02:00): 48, long ago\n"})
    with DevicePool(Lab(), 1, root).lend(GP100, None, 1) as lease, (root / "dev/kmsg").open("a") as kernel:
        kernel.write(f"4,1,2,-;{line}\n")
    assert next(iter(lease.notes), None) == note
    assert (leases.quarantined(lease.device) is not None) == sick


def test_a_stick_that_hung_is_reset_and_found_again_on_another_bus(root, monkeypatch):
    stick = plug(root, "03e7:2150")

    def reset(node, request):
        assert (node.name, request) == (str(root / "dev/bus/usb/001/005"), 0x5514)
        shutil.rmtree(root / "sys")
        plug(root, "03e7:2150", bus=2, number=9)

    monkeypatch.setattr(health.fcntl, "ioctl", reset)
    device_pool = DevicePool(Lab(), 1, root)
    with device_pool.lend(DeviceNeed(kind="ncs"), None, 1) as lease:
        write(stick, {"idProduct": "f63b"})
        lease.suspect = True
    with device_pool.lend(DeviceNeed(kind="ncs"), None, 1) as again:
        assert (again.device.id, again.device.nodes) == (lease.device.id, ("/dev/bus/usb/002/009",))


def test_a_stick_that_a_reset_does_not_help_is_quarantined(root, monkeypatch):
    monkeypatch.setattr(health, "SETTLE_SECONDS", 0)
    plug(root, "03e7:f63b")
    with (
        pytest.raises(Broken, match="even after a reset"),
        DevicePool(Lab(), 1, root).lend(DeviceNeed(kind="ncs"), None, 1),
    ):
        pytest.fail("it was lent")
