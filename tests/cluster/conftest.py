"""A lab of real processes on 127.0.0.1, each worker with a folder, cache and leases of its own."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import finish, wait_for

LAUNCHER = Path(__file__).with_name("loopback_only.py")


@dataclass
class Server:
    process: subprocess.Popen
    home: Path

    @property
    def said(self):
        return (self.home / "said").read_text()

    def ready(self):
        wait_for(lambda: "\n" in self.said or self.process.poll() is not None)
        assert self.process.poll() is None, self.said
        return self


class Lab:
    def __init__(self, root):
        self.root, self.processes, self.servers = root, [], []
        self.address = None

    def open(self, *options):
        self.scheduler = self.serve("scheduler", "scheduler", "127.0.0.1:0", *options).ready()
        self.address = self.scheduler.said.strip()
        return self

    def worker(self, name, *options, devices="[]"):
        """Starts one, without waiting for it."""
        (self.root / name).mkdir(exist_ok=True)
        (self.root / name / "lab.yaml").write_text(f"devices: {devices}")
        return self.serve(name, "worker", self.address, *options)

    def serve(self, name, *arguments):
        home = self.root / name
        home.mkdir(exist_ok=True)
        env = {
            "REPROGRID_CACHE": str(home / "cache"),
            "REPROGRID_LEASES": str(home / "leases"),
            "DASK_TEMPORARY_DIRECTORY": str(home),
        }
        with (home / "said").open("w") as said:
            server = Server(self.start(home, *arguments, env=env, output=said), home)
        self.servers.append(server)
        return server

    def start(self, folder, *arguments, env=None, output=subprocess.PIPE):
        process = subprocess.Popen(
            [sys.executable, LAUNCHER, *map(str, arguments)],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
        )
        self.processes.append(process)
        return process

    def start_run(self, workspace, *arguments):
        return self.start(workspace.root, "run", "--json", "--cluster", self.address, *arguments)

    def run(self, workspace, *arguments):
        return finish(self.start_run(workspace, *arguments))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        for server in self.servers:
            assert "Traceback" not in server.said and "beyond loopback" not in server.said, server.said


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """Two workers that no test harms."""
    lab = Lab(tmp_path_factory.mktemp("steady"))
    try:
        lab.open()
        lab.a = lab.worker("a", devices="[{kind: npu, name: left, model: N1}]")
        lab.b = lab.worker("b", devices="[{kind: npu, name: right, model: N2}]")
        lab.a.ready(), lab.b.ready()
        yield lab
    finally:
        lab.close()
