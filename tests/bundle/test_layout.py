"""Every report has its SDK's headings in order, and takes further sections at one place."""

from pathlib import Path
from typing import get_args

import pytest

from reprogrid.bundle import layout, system
from reprogrid.devices.device import Device
from reprogrid.reports.markup import markdown_block
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import DEFAULT_FORM, Part, Release, Sdk, SdkFile, Source, built_in_sdks

pytestmark = pytest.mark.unit

PARTS = get_args(Part)
FORMS = {"default": DEFAULT_FORM} | {sdk.name: sdk.bug_form for sdk in built_in_sdks() if sdk.recipe.bug_form}


def cell(module="acme", **row):
    source = Source(index="acme-gpu")
    sdk = Sdk("acme", Path(), SdkFile(module=module, sources=(source,)))
    release = Release(version="1.2", source=source)
    return Cell(
        scenario="case", folder=Path("case"), number=1, row=Row(sdk="acme", **row), sdk=sdk, release=release
    )


@pytest.mark.parametrize("name", FORMS)
def test_a_form_has_every_part_once(name):
    assert sorted(part for parts in FORMS[name].values() for part in parts) == sorted(PARTS)


def test_a_form_is_chosen_by_the_module():
    assert next(iter(cell("cv2").sdk.bug_form)) == "System Information"
    assert cell().sdk.bug_form is cell(None).sdk.bug_form is DEFAULT_FORM


@pytest.mark.parametrize("name", FORMS)
def test_added_sections_follow_the_window_in_their_order_whatever_a_log_holds(tmp_path, name):
    empty = layout.render(FORMS[name], "title", {})
    assert "##" not in empty
    parts = {part: [f"<{part}>"] for part in PARTS} | {"symptom": [markdown_block(f"```\n{empty}")]}
    (tmp_path / "README.md").write_text(before := layout.render(FORMS[name], "title", parts))
    layout.add_section(tmp_path, "Cause", "one", "", "two")
    layout.add_section(tmp_path, "Workaround", "three")
    added, after = (
        "## Cause\n\none\n\ntwo\n\n## Workaround\n\nthree\n\n",
        (tmp_path / "README.md").read_text(),
    )
    start, _, rest = after.partition(added)
    assert start + rest == before
    assert "<window>" in start.rpartition("## ")[2] and rest.split("\n\n")[1].startswith("## ")


def test_a_gpu_row_names_the_gpu_its_driver_and_cuda():
    gpu = Device(
        kind="cuda", id="GPU-1", model="Tesla T4", driver="550.54", cuda_version="12.4", memory_mib=15360
    )
    packages = {"nvidia-cuda-runtime-cu12": "12.1.105", "libraries/cudnn": "7.6.5 h1_0", "numpy": "2.0"}
    lines = list(system.describe(cell(device="cuda"), "3.11.2", packages, gpu, 2))
    assert lines[4:8] == [
        "GPU: Tesla T4, 15360 MiB",
        "Driver: 550.54, which supports CUDA up to 12.4",
        "CUDA: 12.1.105 (nvidia-cuda-runtime-cu12)",
        "cuDNN: 7.6.5 (cudnn)",
    ]
    assert "GPU-1" not in "".join(lines)
