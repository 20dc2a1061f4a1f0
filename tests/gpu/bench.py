"""A throw-away project whose SDKs are those that one Python already has, so that nothing is downloaded."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from helpers import ROOT, Workspace

DATA = ROOT / "tests/data/gpu"
# Leaves 2 GiB free, until its input closes.
_NEIGHBOUR = """
import sys, torch
kept = torch.empty(torch.cuda.mem_get_info()[0] - 2**31, dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""


class Blocked(Exception):
    """The machine lacks something that a check needs."""


class Bench(Workspace):
    def __init__(self, root, python):
        super().__init__(root)
        self.python = python
        shutil.copytree(DATA / "scenarios", root / "scenarios", dirs_exist_ok=True)
        shutil.copytree(ROOT / "scenarios/_models", root / "scenarios/_models")
        self.gallery("caffe-fcn16s-cuda77", "caffe-gp100")
        self.write("lab.yaml", "gpu_wait: 2")
        self._sdk("torch", module="torch")
        self._sdk("jax", module="jax")
        self._sdk("conv", module="torch", probe="conv_probe.py")
        self._sdk("twins", releases=["1.0", "2.0"])
        shutil.copy(DATA / "conv_probe.py", root / "containers/conv")

    def _sdk(self, name, releases=None, **keys):
        source = {"interpreter": self.python} | ({"releases": releases} if releases else {})
        env = {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
        self.write(f"containers/{name}/sdk.yaml", json.dumps(keys | {"env": env, "sources": [source]}))

    def require(self, *modules):
        code = "import importlib.util as u, sys; print(*(n for n in sys.argv[1:] if not u.find_spec(n)))"
        if lacking := subprocess.check_output([self.python, "-c", code, *modules], text=True).strip():
            raise Blocked(f"{self.python} lacks {lacking}")

    def toolkit(self):
        usual = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
        if not (nvcc := shutil.which("nvcc", path=usual)):
            raise Blocked("there is no nvcc on PATH or in /usr/local/cuda")
        return nvcc

    def cells(self, *arguments):
        result = self.run(*arguments)
        assert result.cells, result.err
        for cell in result.cells:
            if cell["verdict"] == "blocked" or cell["error_cause"] == "install":
                raise Blocked(cell["summary"])
        return result.cells

    def expect(self, verdicts, *arguments):
        """The cells, in the order of the rows and their params, once they have these verdicts."""
        cells = sorted(
            self.cells(*arguments), key=lambda cell: (cell["scenario"], cell["row"], str(cell["params"]))
        )
        found = [cell["verdict"] for cell in cells]
        assert found == verdicts.split(), [f"{cell['verdict']}: {cell['summary']}" for cell in cells]
        return cells

    def gpus(self):
        """As doctor finds them, with no releases to list and no cache to measure."""
        with tempfile.TemporaryDirectory() as folder:
            result = Workspace(Path(folder)).cli(
                "doctor", "--json", env={"REPROGRID_CACHE": folder + "/cache"}
            )
        devices = json.loads(result.out)["devices"]
        return [device | {"health": health} for device, health in devices if device["kind"] == "cuda"]

    @contextmanager
    def neighbour(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([self.python, "-c", _NEIGHBOUR], **pipes) as process:
            assert process.stdout.readline(), "the neighbour did not start"
            yield process
