"""A Podman service of a test's own: its own socket, storage, settings and, in a mount namespace, /run."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from helpers import wait_for

_SETTINGS = """
[containers]
netns = "host"  # so that a build adds no bridge or firewall rule to the machine
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]  # its own are above what a sandbox allows
[engine]
lock_type = "file"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "{root}/libpod"
[network]
network_config_dir = "{root}/networks"
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{root}/storage"
runroot = "{root}/run"
"""


@contextmanager
def service(podman):
    """Gives the socket's address, and the folder in which the service finds CDI specifications."""
    root = Path(tempfile.mkdtemp(prefix="podman-"))  # a socket's path must be short
    (root / "cdi").mkdir()
    (root / "containers.conf").write_text(_SETTINGS.format(root=root))
    (root / "storage.conf").write_text(_STORAGE.format(root=root))
    env = os.environ | {
        "CONTAINERS_CONF": str(root / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(root / "storage.conf"),
    }
    address = f"unix://{root}/socket"
    script = (
        'mount -t tmpfs tmpfs /run && mkdir /run/cdi && mount --bind "$1" /run/cdi'
        ' && exec "$2" system service --time=0 "$3"'
    )
    command = ["unshare", "--mount", "--propagation", "slave", "sh", "-c", script, "sh"]
    process = subprocess.Popen([*command, root / "cdi", podman, address], env=env, cwd=root)
    try:
        wait_for(lambda: (root / "socket").exists() or process.poll() is not None)
        assert process.poll() is None, "Podman did not start"
        yield address, root / "cdi"
    finally:
        subprocess.run([podman, "--url", address, "rm", "--all", "--force", "--time=0"], env=env, timeout=120)
        process.terminate()
        process.wait()
        shutil.rmtree(root, ignore_errors=True)
