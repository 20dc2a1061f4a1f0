"""Cells fork from one import of their SDK, but only where that changes nothing."""

import sys

import pytest

from helpers import Workspace

ROW = "sdk: mine, releases: 1.0"
COUNTS = "import os\nwith open({!r}, 'a') as file: file.write('x')\n"


def project(workspace, scripts, importing="", row=ROW, **keys):
    """A stand-in SDK whose import runs the given code, and a scenario for each script."""
    workspace.write("library/mine.py", importing)
    workspace.write(
        "containers/mine/sdk.yaml",
        f"""
        module: mine
        env: {{PYTHONPATH: "{workspace.root / "library"}"}}
        sources: [{{interpreter: {sys.executable}, releases: [1.0, 2.0]}}]
        """,
    )
    for number, code in enumerate(scripts):
        workspace.script(code, name=f"s{number}", row=row, **keys)


def run(workspace: Workspace, *flags):
    """Each cell's verdict, and how its attempts started."""
    cells = sorted(workspace.run("-j", "1", *flags).cells, key=lambda cell: cell["scenario"])
    return [(cell["verdict"], *{each["started"] for each in cell["observations"]}) for cell in cells]


@pytest.mark.slow
def test_one_import_serves_all_and_no_fork_sees_what_another_did(workspace, tmp_path):
    code = (
        "import mine, os, tempfile\n"
        "assert not mine.state and 'LEFT' not in os.environ and not os.path.exists('left')\n"
        "assert not [name for name in os.listdir(tempfile.gettempdir()) if name.startswith('mine')]\n"
        "mine.state.append(1); os.environ['LEFT'] = '1'; open('left', 'w'); tempfile.mkstemp('', 'mine')\n"
    )
    count = tmp_path / "imports"
    project(workspace, [code, code + "os.abort()", code], COUNTS.format(str(count)) + "state = []")
    assert run(workspace) == [("pass", "forked"), ("reproduced", "forked"), ("pass", "forked")]
    count.unlink()
    run(workspace)
    assert count.read_text() == "x"
    assert run(workspace, "--fresh") == [("pass", "fresh"), ("reproduced", "fresh"), ("pass", "fresh")]


@pytest.mark.slow
def test_every_ending_is_the_same_forked_and_fresh(workspace):
    endings = [
        "raise SystemExit(3)",
        "raise ValueError('no')",
        "import time; time.sleep(999)",
        "import atexit, os; atexit.register(os.abort)",
        "import os, threading, time; threading.Thread(target=lambda: (time.sleep(0.1), os._exit(4))).start()",
        "print(__name__, __import__('sys').argv)",
    ]
    project(workspace, [f"import mine\n{each}" for each in endings], "print('banner')", top="timeout: 1")

    def seen(*flags):
        cells = workspace.run("-j", "1", *flags).cells
        assert {cell["observations"][0]["started"] for cell in cells} == {"fresh" if flags else "forked"}
        assert all("banner" in workspace.log_of(cell) for cell in cells)
        return [cell["signature"] for cell in cells], workspace.log_of(cells[-1])

    assert seen() == seen("--fresh")


@pytest.mark.parametrize(
    "importing",
    [
        "import threading, time; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
        "device = open('/dev/zero')",
        "import mmap; shared = mmap.mmap(-1, 4096)",
        "import tempfile, os; os.close(tempfile.mkstemp()[0])",
        "import os; size = os.environ.get('REPROGRID_PARAM_SIZE')",
    ],
    ids=["thread", "device", "shared-memory", "file", "parameter"],
)
@pytest.mark.slow
def test_an_import_that_forks_would_share_or_lose_is_made_again(workspace, importing):
    project(workspace, ["import mine"] * 2, importing)
    assert run(workspace) == [("pass", "fresh")] * 2


@pytest.mark.slow
def test_a_script_that_prepares_its_import_starts_fresh(workspace):
    sets = "import os\nos.environ['MODE'] = 'mine'\nimport mine\nassert mine.mode == 'mine'"
    plain = "import mine\nassert mine.mode is None"
    project(workspace, [plain, sets, plain, plain], "import os; mode = os.environ.get('MODE')")
    workspace.write("scenarios/s3/mine.py", "import os; os.abort()")
    assert run(workspace) == [
        ("pass", "forked"),
        ("pass", "fresh"),
        ("pass", "forked"),
        ("reproduced", "fresh"),
    ]


@pytest.mark.slow
def test_cells_with_other_variables_or_parameters_each_get_their_own(workspace):
    code = "import mine, os\nassert mine.mode + os.environ['REPROGRID_PARAM_N'] == {!r}"
    project(workspace, [], "import os; mode = os.environ.get('MODE')")
    for mode, number in ("a1", "b1", "a2", "b2"):
        row = f"{ROW}, env: {{MODE: {mode}}}, params: {{n: {number}}}"
        workspace.script(code.format(mode + number), name=mode + number, row=row)
    assert run(workspace) == [("pass", "forked")] * 4


@pytest.mark.parametrize(
    "keys",
    [{"top": "repeat: 2"}, {"top": "limits: {memory: 1GiB}"}, {"failure": "{kind: crash, phase: import}"}],
    ids=["repeats", "limits", "import"],
)
@pytest.mark.slow
def test_some_rows_always_start_fresh(workspace, keys):
    project(workspace, ["import mine"] * 2, **keys)
    assert run(workspace) == [("pass", "fresh")] * 2


def test_forks_draw_their_own_random_numbers(workspace):
    project(workspace, ["import mine, random\nprint(random.random())"] * 3, "import random")
    cells = workspace.run("-j", "1").cells
    assert {cell["observations"][0]["started"] for cell in cells} == {"forked"}
    assert len({workspace.log_of(cell) for cell in cells}) == 3


@pytest.mark.slow
def test_a_forked_pass_never_counts_for_a_sign_off(workspace, tmp_path):
    project(workspace, ["import mine"] * 2, row="sdk: mine, releases: [1.0, 2.0]")
    assert run(workspace) == [("pass", "forked")] * 4
    signoff = workspace.cli("signoff", "mine", "--candidate", "2.0", "--baseline", "1.0", "--json").cell
    assert [each["candidate"]["attempts"] for each in signoff["findings"]] == [1, 1]
    ledgers = [each.read_text() for each in sorted(workspace.root.glob("results/*/cells.jsonl"))]
    assert sum(each.count('"fresh"') for each in ledgers) == 4


@pytest.mark.slow
def test_repeats_vary_the_heap_unless_the_scenario_chose_it_or_measures(workspace):
    code = "import os\nif os.environ.get('MALLOC_PERTURB_', '0') != '0': os.abort()"
    workspace.script(code, name="varied", top="repeat: 4")
    workspace.script(code, name="chosen", top="repeat: 4\nenv: {MALLOC_PERTURB_: 0}")
    workspace.script(code, "{kind: memory, growth_mib: 500}", name="measured", top="repeat: 4")
    cells = {cell["scenario"]: cell["observations"] for cell in workspace.run().cells}
    assert [each["verdict"] for each in cells["varied"]] == ["pass", "reproduced"] * 2
    assert cells["varied"][1]["heap"] == {"MALLOC_PERTURB_": "165"}
    for name in ("chosen", "measured"):
        assert [(each["verdict"], each.get("heap", {})) for each in cells[name]] == [("pass", {})] * 4


@pytest.mark.slow
def test_a_fork_frees_what_the_import_made_and_so_crashes_on_exit(workspace):
    importing = (
        "import os\nclass Client:\n    is_broken = False\n"
        "    def __del__(self, abort=os.abort): self.is_broken and abort()\n"
        "client = Client()\nclient.cycle = client\n"
    )
    project(workspace, ["import mine", "import mine\nmine.client.is_broken = True"], importing)
    assert run(workspace) == [("pass", "forked"), ("reproduced", "forked")]
