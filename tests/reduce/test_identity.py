"""A reduction ends with the failure that it started from."""

import json
import subprocess

import pytest

from helpers import ORT_GOOD

SIZE = "import ctypes, os\nsize = int(os.environ['REPROGRID_PARAM_SIZE'])\n"
# One entry point, and two faults behind it.
LIBRARY = """
static void small(volatile int *p) { p[0] = 1; }
static void large(volatile int *p) { p[1] = 2; }
extern "C" void run(int size) { size < 6 ? small(0) : large(0); }
"""


def reduced(workspace, code, failure):
    workspace.script(SIZE + code, failure, row="sdk: toy, params: {size: 8}")
    result = workspace.cli("reduce", "case", "--release", "1.0", "-o", "out", "--json")
    return result.cell["after"].rpartition(", ")[2]


@pytest.mark.slow
def test_a_pattern_that_fits_two_errors_does_not_let_one_stand_for_the_other(workspace):
    code = "raise RuntimeError('kernel failed: ' + ('bad index' if size >= 6 else 'bad shape'))"
    assert reduced(workspace, code, "{kind: exception, log: kernel failed}") == "size=6"


@pytest.mark.needs("gdb", "g++")
@pytest.mark.slow
def test_two_crashes_in_a_stripped_library_are_told_apart(workspace, tmp_path):
    library = tmp_path / "libsdk.so"
    command = ["g++", "-x", "c++", "-", "-shared", "-fPIC", "-s", "-o", library]
    subprocess.run(command, input=LIBRARY.encode(), check=True)
    assert (
        reduced(workspace, f"ctypes.CDLL({json.dumps(str(library))}).run(size)", "{kind: crash}") == "size=6"
    )
    report = (workspace.root / "out/README.md").read_text()
    assert "another crash" not in report and "what the bundle lacks: libsdk.so" in report


@pytest.mark.slow
def test_without_gdb_the_report_says_that_the_crash_may_be_another(workspace):
    workspace.script(SIZE + "os.abort()", row="sdk: toy, params: {size: 2}")
    result = workspace.cli("reduce", "case", "--release", "1.0", "-o", "out", env={"PATH": "/none"})
    assert result.status == 0 and "gdb is not installed" in (workspace.root / "out/README.md").read_text()


@pytest.mark.needs("gdb")
@pytest.mark.slow
def test_a_crash_in_a_container_without_gdb_is_verified_with_its_frame(workspace, debian_12):
    code = SIZE + "import onnxruntime\nsize >= 2 and ctypes.CDLL(None).strlen(None)\nos.kill(os.getpid(), 11)"
    row = f"sdk: onnxruntime, releases: {ORT_GOOD}, params: {{size: 2}}"
    workspace.script(code, "{kind: crash, frame: ffi_call}", row=row)
    result = workspace.cli(
        "reduce", "case", "--release", ORT_GOOD, "-o", "out", "--runner", "docker", "--json"
    )
    assert result.cell["after"].endswith(", size=2")
    assert '"--no-frame"' in (workspace.root / "out/Dockerfile").read_text()
