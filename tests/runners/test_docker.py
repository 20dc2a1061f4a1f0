import os
import select
import shutil
import socket
import stat
import threading
from contextlib import suppress

import pytest

from helpers import CV_GOOD, ORT_GOOD, ORT_OLD, STANDINS, finish, wait_for
from reprogrid.devices.device import Device
from reprogrid.environments import conda
from reprogrid.runners import docker, passthrough
from reprogrid.runners.engine import engine, traits
from reprogrid.support.errors import Blocked

ROW = f"sdk: opencv, releases: {CV_GOOD}"


def test_a_container_is_confined(workspace, debian_12):
    code = f"""
        import os, socket, sys
        assert os.getuid() == {os.getuid()} and b"init" in open("/proc/1/cmdline", "rb").read()
        assert [line for line in open("/proc/net/route")][1:] == []
        assert os.statvfs(sys.prefix).f_flag & os.ST_RDONLY
        assert not os.path.exists({str(workspace.root / "containers")!r})
        assert not int(open("/proc/self/status").read().split("CapEff:")[1].split()[0], 16) & 1 << 21
    """
    workspace.script(code, row=ROW)
    cell = workspace.run("--runner", "docker").cell
    assert cell["verdict"] == "pass", workspace.log_of(cell)
    assert cell["environment"]["image_id"].startswith("sha256:")


@pytest.mark.slow
def test_the_image_alone_decides_whether_old_onnxruntime_imports(workspace, debian_12, debian_13):
    workspace.gallery("ort-execstack-import")
    workspace.script("import onnxruntime", row=f"sdk: onnxruntime, releases: {ORT_OLD}, images: [debian:13]")
    result = workspace.run("--release", ORT_OLD, "--release", ORT_GOOD)
    assert result.verdicts("scenario", "image", "release") == {
        ("ort-execstack-import", "debian:13", ORT_OLD): "reproduced",
        ("ort-execstack-import", "debian:13", ORT_GOOD): "pass",
        ("ort-execstack-import", "debian:12", ORT_OLD): "pass",
        ("ort-execstack-import", "debian:12", ORT_GOOD): "pass",
        ("case", "debian:13", ORT_OLD): "error",  # where the import is not the subject
        ("case", "debian:13", ORT_GOOD): "pass",
    }


@pytest.mark.needs("root")
@pytest.mark.slow
def test_a_device_node_works_inside_only_for_the_row_that_leased_it(workspace, debian_12):
    """The engine's default rules refuse this node, so opening it shows that they were widened."""
    node = next(path for path in ("/dev/loop-control", "/dev/fuse", "/dev/kmsg") if os.path.exists(path))
    assert stat.S_ISCHR(os.stat(node).st_mode)
    workspace.write("lab.yaml", f"devices: [{{kind: board, name: one, nodes: {node}}}]")
    workspace.write("containers/opencv/sdk.yaml", "module: cv2\nsources: [{index: opencv-python-headless}]")
    code = f"import os; os.close(os.open('{node}', os.O_RDWR))"
    workspace.script(code, name="leased", row=ROW + ", device: board")
    workspace.script(code, name="not-leased", row=ROW)
    cells = {cell["scenario"]: cell for cell in workspace.run("--runner", "docker").cells}
    assert (cells["leased"]["verdict"], cells["not-leased"]["verdict"]) == ("pass", "error")
    assert f"No such file or directory: '{node}'" in cells["not-leased"]["summary"]


def test_a_gpu_request_that_the_engine_refuses_is_blocked(workspace, debian_12):
    workspace.write("containers/opencv/sdk.yaml", "module: cv2\nsources: [{index: opencv-python-headless}]")
    workspace.script("", row=ROW + ", device: cuda")
    result = workspace.run("--runner", "docker", env={"PYTHONPATH": str(STANDINS / "nvml")})
    # Where the toolkit is installed the engine gets further, and fails on the made-up UUID instead.
    if shutil.which("nvidia-container-runtime-hook") and not traits().podman:
        assert result.cell["verdict"] == "error"
    else:
        assert result.cell["verdict"] == "blocked" and "NVIDIA Container Toolkit" in result.cell["summary"]
    assert result.status == 3
    with engine() as api:
        created = api.containers(all=True, filters={"label": docker.LABEL, "status": "created"})
        assert not [each for each in created if api.inspect_container(each)["HostConfig"]["DeviceRequests"]]


def test_no_engine_and_no_image_are_blocked(workspace, debian_12, tmp_path):
    workspace.script("", row=ROW + ", images: nowhere/none:1")
    assert "the image nowhere/none:1 is not here" in workspace.run().cell["summary"]
    cell = workspace.run(env={"DOCKER_HOST": f"unix://{tmp_path}/none"}).cell
    assert cell["verdict"] == "blocked" and "no Docker Engine" in cell["summary"]


def test_a_container_that_was_never_started_is_swept(debian_12, tmp_path):
    with engine() as api:
        name = api.create_container(debian_12, "true", labels={docker.LABEL: str(tmp_path / "gone")})["Id"]
        docker.sweep()
        assert api.containers(all=True, filters={"id": name}) == []


@pytest.mark.slow
def test_an_engine_that_goes_away_is_an_error(workspace, debian_12, tmp_path, monkeypatch):
    real = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
    monkeypatch.chdir(tmp_path)
    cut, proxy = threading.Event(), socket.create_server("s", family=socket.AF_UNIX)

    def relay():
        peers = {}
        while not cut.is_set():
            for end in select.select([proxy, *peers], [], [], 0.05)[0]:
                if end is proxy:
                    near, far = proxy.accept()[0], socket.socket(socket.AF_UNIX)
                    far.connect(real)
                    peers |= {near: far, far: near}
                elif end in peers:
                    with suppress(OSError):
                        if data := end.recv(65536):
                            peers[end].sendall(data)
                            continue
                    for each in (peers[end], end):
                        del peers[each]
                        each.close()
        for each in (proxy, *peers):
            each.close()

    threading.Thread(target=relay, daemon=True).start()
    (tmp_path / "tmp").mkdir()
    workspace.script(
        "import time; open('started', 'w'); time.sleep(999)", "{kind: hang}", top="timeout: 90", row=ROW
    )
    env = {"DOCKER_HOST": f"unix://{tmp_path}/s", "TMPDIR": str(tmp_path / "tmp")}
    process = workspace.start("run", "--json", "--runner", "docker", env=env)
    folder = wait_for(lambda: list(tmp_path.glob("tmp/*/*/started")))[0].parents[1]
    cut.set()
    result = finish(process)
    assert (result.status, result.cell["verdict"]) == (3, "error")
    with engine() as api:
        wait_for(lambda: not api.containers(all=True, filters={"label": f"{docker.LABEL}={folder}"}))


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (
            "request",
            {"Driver": "nvidia", "DeviceIDs": ["GPU-1"], "Capabilities": [["gpu", "compute", "utility"]]},
        ),
        ("cdi", {"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=GPU-1"]}),
    ],
)
def test_a_gpu_is_requested_by_uuid(way, expected):
    assert passthrough.host_config(Device(kind="cuda", id="GPU-1", model=""), way) == {
        "DeviceRequests": [expected]
    }


def stick_config(bus, monkeypatch):
    monkeypatch.setattr(passthrough, "USB_BUS", str(bus))
    try:
        return passthrough.host_config(Device(kind="ncs", id="usb", model="", address="1-2"), "", traits())
    except Blocked as refusal:
        pytest.skip(str(refusal))


@pytest.mark.slow
def test_libudev_listens_for_a_booting_stick_on_the_machines_network(debian_12, tmp_path, monkeypatch):
    """libusb opens just this monitor. Its socket is in group 2 if it listens to udev, else in none."""
    code = """if True:
        import ctypes, os, socket
        udev = ctypes.CDLL("libudev.so.1")
        udev.udev_new.restype = udev.udev_monitor_new_from_netlink.restype = ctypes.c_void_p
        context = ctypes.c_void_p(udev.udev_new())
        monitor = ctypes.c_void_p(udev.udev_monitor_new_from_netlink(context, b"udev"))
        udev.udev_monitor_enable_receiving(monitor)
        print(socket.socket(fileno=udev.udev_monitor_get_fd(monitor)).getsockname()[1])
        print(os.readlink("/proc/self/ns/net"))
    """
    python, config = conda.interpreter("3.11"), stick_config(tmp_path, monkeypatch)
    prefix = str(python.parents[1])
    config["Mounts"].append({"Type": "bind", "Source": prefix, "Target": prefix, "ReadOnly": True})
    said = []
    with engine() as api:
        for host in (config, config | {"Tmpfs": {}, "NetworkMode": "none"}):
            described = {"Image": debian_12, "Cmd": [str(python), "-c", code], "HostConfig": host}
            name = api.create_container_from_config(described)["Id"]
            try:
                api.start(name)
                api.wait(name, timeout=120)
                said.append(api.logs(name).decode().split())
            finally:
                api.remove_container(name, force=True)
    assert said[0] == ["2", os.readlink("/proc/self/ns/net")]
    assert said[1][0] == "0" and said[1][1] != said[0][1]


@pytest.mark.needs("root")
def test_a_node_that_appears_after_the_start_can_be_opened(debian_12, tmp_path, monkeypatch):
    """What a booting stick does. No driver is behind this node, so the kernel's answer is ENODEV or
    ENXIO; without the cgroup rule it would be EPERM."""
    config = stick_config(tmp_path, monkeypatch)
    wait = f"until [ -e {tmp_path}/node ]; do sleep 0.05; done; cat {tmp_path}/node"
    with engine() as api:
        said = []
        for host in (config, config | {"DeviceCgroupRules": []}):
            described = {
                "Image": debian_12,
                "Cmd": ["sh", "-c", wait],
                "HostConfig": host | {"NetworkMode": "none"},
            }
            name = api.create_container_from_config(described)["Id"]
            try:
                api.start(name)
                os.mknod(tmp_path / "node", stat.S_IFCHR | 0o600, os.makedev(189, 8000))
                api.wait(name, timeout=60)
                said.append(api.logs(name).decode())
            finally:
                api.remove_container(name, force=True)
                (tmp_path / "node").unlink(missing_ok=True)
    assert "No such device" in said[0] and "not permitted" in said[1], said
