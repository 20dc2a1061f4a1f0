"""CPU builds of an SDK whose default wheels are for CUDA, and packages on top of them."""

from pathlib import Path

import pytest

from helpers import ROOT
from reprogrid.environments import conda, overlay
from reprogrid.environments.resolution import Lock
from reprogrid.execution.host import Host
from reprogrid.scenario.sdk import load_sdk

TORCH = load_sdk(ROOT / "containers/torch/sdk.yaml")
CONDA = next(source for source in TORCH.recipe.sources if source.conda)
COMPILES = """
    import hashlib, os, pathlib, torch

    assert not list(pathlib.Path(os.environ["TMPDIR"]).glob("torchinductor_*/*/*.so"))
    assert torch.compile(lambda x: x * {factor} + 1)(torch.ones(3)).tolist() == [{factor} + 1] * 3
"""
TELLS = """
    made = pathlib.Path(os.environ["TMPDIR"]).glob("torchinductor_*/*/*.so")
    hashes = [hashlib.sha256(each.read_bytes()).hexdigest() for each in made]
    pathlib.Path({file!r}).write_text(" ".join(hashes))
"""


@pytest.mark.unit
@pytest.mark.parametrize(
    ("line", "specs", "lines"),
    [
        ("pandas==2.2.1", [], ["pandas==2.2.1"]),
        ("./vendor/helper", [], ["./vendor/helper"]),
        ("TorchVision", ["torchvision *"], []),
        ("torch==2.1.2.post104", ["pytorch ==2.1.2"], []),
        ("torchvision===0.20.1+cu121", ["torchvision ==0.20.1"], []),
        ("torch_scatter>=2,<3", ["pytorch_scatter <3,>=2"], []),
        ("numpy==1.26.*", ["numpy 1.26.*"], []),
        ("numpy @ file:///build/numpy", ["numpy *"], []),
        ("numpy<2; python_version < '3.10'", [], []),
        ("nvidia_cublas_cu12==12.4.5.8", [], []),
        ("triton==3.1.0", [], []),
        ("nvidia-ml-py", [], ["nvidia-ml-py"]),
    ],
)
def test_each_requirement_goes_to_the_channel_to_the_index_or_nowhere(line, specs, lines):
    assert overlay.split(CONDA, [line], "3.11") == (specs, lines)


@pytest.mark.unit
def test_what_the_index_may_not_supply_is_asked_of_the_channel():
    found = {"numpy": "1.26.4", "timm": "1.0", "torchvision": "0.20.1"}
    text = "".join(f'[[packages]]\nname = "{name}"\nversion = "{each}"\n' for name, each in found.items())
    have = [conda.CondaPackage("numpy", "numpy-2.2.4-py311h0_0.conda", "")]
    assert overlay.specs_for(Lock("3.11", text, ()), CONDA, have) == ["numpy 1.26.*", "torchvision"]


def test_a_variant_comes_from_the_index_that_has_it_though_the_channel_is_out_of_reach(
    workspace, index, install
):
    sources = "[{index: acme, variant: cpu, exclude: cuda-*}, {conda: acme, variant: cpu}]"
    workspace.write("containers/acme/sdk.yaml", f"module: acme\nsources: {sources}")
    index.add("acme", "1.0+cpu", "2021-01-01")
    index.add("cuda-blas", "1.0", "2020-01-01")
    index.add("helper", "1.0", "2020-01-01", requires=["acme==1.0", "cuda-blas"])
    packages = install("1.0", "helper", "cuda-runtime==1.0").packages
    assert packages == {"acme": "1.0+cpu", "helper": "1.0", "numpy": "1.0"}
    assert ["other sources alone" in each for each in install.said] == [True]


def provide(workspace, name, release, *requires):
    host, sdk = Host(workspace.root), load_sdk(ROOT / "containers" / name / "sdk.yaml")
    return host.store.provide(sdk, *host.catalogue.select(sdk, release), requires=requires)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "jaxlib"), [("0.4.29", "0.4.29"), ("0.5.2", "0.5.1"), ("0.12.2", "0.12.2")]
)
def test_jax_gets_its_own_jaxlib_and_a_python_that_it_supports(workspace, release, jaxlib):
    assert provide(workspace, "jax", release).packages["jaxlib"] == jaxlib
    workspace.script("import jax", row=f"sdk: jax, releases: {release}")
    assert workspace.run().cell["verdict"] == "pass"


@pytest.mark.slow
def test_requirements_go_on_top_of_the_cpu_build(workspace):
    requires = [
        "timm",
        "pandas",
        "numpy<2",
        "sympy==1.13.2",
        "nvidia-cublas-cu12==12.4.5.8",
        "torch==2.5.1+cu121",
    ]
    code = """
        import numpy, pandas, sympy, timm, torch, torchvision

        assert torch.version.cuda is None and numpy.__version__ < "2" and sympy.__version__ == "1.13.2"
        boxes = torch.tensor(pandas.DataFrame([[0.0, 0, 2, 2]] * 2).values)
        assert torchvision.ops.nms(boxes, boxes[:, 2], 0.5).tolist() == [0]
    """
    workspace.script(code, top=f"requires: {requires}", row="sdk: torch, releases: 2.5.1")
    cell = workspace.run().cell
    assert cell["verdict"] == "pass", cell["summary"]
    packages = provide(workspace, "torch", "2.5.1", *requires).packages
    assert "cpu" in packages["torchvision"] and packages["timm"].endswith(overlay.BUILD)
    assert not [name for name in packages if name.startswith(("nvidia", "triton", "cuda")) or name == "torch"]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.1.2", "2.14.1"])
def test_torch_compiles_in_an_image_that_has_no_compiler(workspace, debian_12, release):
    workspace.script(COMPILES.format(factor=5), row=f"sdk: torch, releases: {release}, images: debian:12")
    cell = workspace.run().cell
    assert cell["verdict"] == "pass", cell["summary"]


@pytest.mark.slow
def test_a_second_attempt_compiles_nothing_and_other_code_is_compiled_anew(workspace):
    store = Path(provide(workspace, "torch", "2.3.1").env["CXX"]).with_name("objects")
    kept = []
    for factor in (7, 7, 8):
        workspace.script(
            COMPILES.format(factor=factor) + TELLS.format(file=str(workspace.root / "hashes")),
            row="sdk: torch, releases: 2.3.1",
        )
        assert workspace.run().cell["verdict"] == "pass"
        hashes = (workspace.root / "hashes").read_text().split()
        # Other runs may be adding to the store, so only the files that this attempt used count.
        kept.append({(file.name, file.stat().st_ino) for each in hashes for file in store.glob(f"*-{each}")})
    assert kept[0] and kept[0] == kept[1] != kept[2]


@pytest.mark.slow
def test_a_compile_that_can_never_work_is_not_the_bug(workspace):
    recipe = (ROOT / "containers/torch/sdk.yaml").read_text().partition("switches:")[0]
    workspace.write("containers/torch/sdk.yaml", f"{recipe}env: {{CXX: /bin/false}}\n")
    for name in ("smoke.py", "smoke_compile.py", "snippet.py"):
        workspace.write(f"containers/torch/{name}", (ROOT / "containers/torch" / name).read_text())
    failure, row = "{kind: exception, log: Error}", "sdk: torch, releases: 2.3.1"
    workspace.script(COMPILES.format(factor=2), failure, name="compiles", row=row)
    workspace.script("import torch", failure, name="eager", row=row)
    assert workspace.run("-j", "1").verdicts("scenario") == {"compiles": "error", "eager": "pass"}
