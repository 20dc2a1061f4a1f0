"""One table of cases gives the same verdict, in the same words, from the harness and from a bundle."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import yaml

from bundles import bundled, last_line, only_cell, repro
from prerequisites import require
from reprogrid.execution.cell import run_cell

OUTCOMES = {
    "pass": (0, "PASSED"),
    "reproduced": (1, "FAILED as reported"),
    "different": (125, "FAILED otherwise"),
    "error": (125, "COULD NOT RUN"),
    "blocked": (125, "COULD NOT RUN"),
}
ONES = np.ones(4, np.float32)
SEGFAULT = "import ctypes\nctypes.CDLL(None).strlen(None)"
GROWS = "import toy\nheld = b'x' * ({} << 20)"


@dataclass
class Example:
    verdict: str
    code: str
    keys: dict
    x: np.ndarray | None = None  # a model's input
    expected: dict = field(default_factory=dict)


def model(verdict, returns, x=ONES, expected=None, **keys):
    """Unless `expected` says otherwise, `y` should be `x`."""
    code = f"import numpy as np\ndef infer(feeds):\n    x = feeds['x']\n    return {returns}"
    keys = {"model": "net.toy", "inputs": "inputs.npz", "failure": {"kind": "wrong-result"}} | keys
    return Example(verdict, code, keys, x, {"y": x} if expected is None else expected)


def script(verdict, code, kind, keys=None, **failure):
    return Example(verdict, code, {"script": "run.py", "failure": {"kind": kind} | failure} | (keys or {}))


TABLE = {
    "float32 rounding": model("pass", "{'y': x + 1e-6}"),
    "float32 off by 0.005": model("reproduced", "{'y': x + 0.005}"),
    "float16 off by 0.005": model("pass", "{'y': x + 0.005}", ONES.astype("f2")),
    "float16 off by 0.5": model("reproduced", "{'y': x + 0.5}", ONES.astype("f2")),
    "small values doubled": model("reproduced", "{'y': x * 2}", ONES * 1e-7),
    "explicit tolerance": model("pass", "{'y': x + 0.05}", tolerance=0.1),
    "large integer off by 1": model("reproduced", "{'y': x + 1}", np.array([2**60])),
    "new NaN": model("reproduced", "{'y': x * np.nan}"),
    "expected NaN": model("pass", "{'y': x}", ONES * np.nan),
    "NaN in an unlisted output": model("reproduced", "{'y': x, 'z': x * np.nan}"),
    "narrower type": model("reproduced", "{'y': x.astype('f2')}"),
    "type that is cast back": model(
        "pass", "{'y': context.as_declared('y', x)}", ONES, {"y": ONES.astype("f2")}
    ),
    "type that numpy lacks": model("blocked", "{'y': x.view('V4')}"),
    "other shape": model("reproduced", "{'y': x[None]}"),
    "missing output": model("reproduced", "{'z': x}"),
    "nothing to compare with": model("blocked", "{'y': x}", expected={}),
    "wrong values for a crash": model("different", "{'y': -x}", failure={"kind": "crash"}),
    "exception in another phase": model("different", "1 / 0", failure={"kind": "exception", "phase": "load"}),
    "other device": model("error", "context.ran_on('cuda') or {'y': x}"),
    "crash": script("reproduced", "import os\nos.abort()", "crash", signal="ABRT"),
    "crash by another signal": script("different", SEGFAULT, "crash", signal="ABRT"),
    "killed from outside": script("error", "import os\nos.kill(os.getpid(), 9)", "crash"),
    "frame": script("reproduced", SEGFAULT, "crash", frame="ffi_call"),
    "other frame": script("different", SEGFAULT, "crash", frame="ConvLayer::Forward"),
    "hang": script("reproduced", "import time\ntime.sleep(999)", "hang", {"timeout": 0.3}),
    "exception": script("reproduced", "raise ValueError('tile 7')", "exception", log=r"tile \d+"),
    "pattern only in quoted source": script("different", "1 / 0  # tile 7", "exception", log="tile 7"),
    "patterns out of order": script("pass", "print('b\\na')", "wrong-result", log=["a", "b"]),
    "line that a script reports": script("reproduced", "print('off by 0.5')", "wrong-result", log="off by"),
    "accepted error": script("pass", "raise ValueError('refused')", "crash", {"accept": "refused"}),
    "accepted words, other error": script(
        "different", "print('refused'); 1 / 0", "crash", {"accept": "refused"}
    ),
    "missing module": script("error", "import no_such_module", "exception", log="tile"),
    "memory growth": script("reproduced", GROWS.format(80), "memory", growth_mib=40),
    "memory within its budget": script("pass", GROWS.format(8), "memory", growth_mib=40),
    "memory limit": script("reproduced", GROWS.format(120), "memory", {"limits": {"memory": 80}}),
}
# A figure that was measured, or an address, differs between any two runs.
VARIES = ("memory growth", "other frame")


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_the_harness_and_a_bundle_agree(workspace, tmp_path, name):
    example = TABLE[name]
    if "frame" in example.keys["failure"]:
        require("gdb")
    keys = example.keys | {"matrix": [{"sdk": "toy", "releases": "1.0"}]}
    folder = workspace.write(f"scenarios/case/{keys.get('model', 'run.py')}", example.code).parent
    if example.x is not None:
        np.savez(folder / "inputs.npz", x=example.x)
    if example.expected:
        np.savez(folder / "expected.npz", **example.expected)
        keys["expected"] = "expected.npz"
    (folder / "scenario.yaml").write_text(yaml.safe_dump(keys))
    cell, host = only_cell(workspace)

    record = run_cell(cell, host, native_stacks=False).record
    done = repro(bundled(cell, host, tmp_path / "bundle"))

    words, _, summary = last_line(done).partition(": ")
    assert record.verdict == example.verdict, record.summary
    assert (done.returncode, words) == OUTCOMES[example.verdict], done
    if name not in (*VARIES, "nothing to compare with"):
        assert summary == record.summary
