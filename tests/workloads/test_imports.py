import textwrap

import pytest

from helpers import ROOT
from reprogrid.scenario.sdk import load_sdk
from reprogrid.workloads.imports import Needs, needs_in, needs_of
from reprogrid.workloads.staging import code_of

pytestmark = pytest.mark.unit


def sdk(name):
    return load_sdk(ROOT / "containers" / name / "sdk.yaml")


def needs(code, name="torch", local=()):
    return needs_of([textwrap.dedent(code)], sdk(name), local)


@pytest.mark.parametrize(
    ("code", "package"),
    [
        ("import cv2", "opencv-python-headless"),
        ("from sklearn.metrics import f1_score", "scikit-learn"),
        ("from PIL import Image", "pillow"),
        ("def load():\n    import yaml", "pyyaml"),
        ("from google import protobuf", "protobuf"),
        ("import more_itertools as more, os", "more-itertools"),
        ("from torch.utils.tensorboard import SummaryWriter", "tensorboard"),
        ("importlib.import_module('einops')", "einops"),
        ("try:\n    import tqdm\nexcept ImportError:\n    sys.exit('pip install tqdm')", "tqdm"),
        ("try:\n    import tqdm\nexcept KeyError:\n    pass", "tqdm"),
        ("import pandas as pd\ntype Row = dict[str, int]\nnot python", "pandas"),
    ],
)
def test_a_module_is_mapped_to_its_package(code, package):
    assert needs(code) == Needs(requires=(package,))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import json, numpy, torch.nn, functorch", "torch"),
        ("import jax.numpy, jaxlib, scipy", "jax"),
        ("import cv2", "opencv"),
        ("from . import yaml\nfrom .pandas import x", "torch"),
        ("if typing.TYPE_CHECKING:\n    import pandas", "torch"),
    ],
)
def test_what_is_there_anyway_is_not_asked_for(code, name):
    assert needs(code, name) == Needs()


def test_an_optional_import_is_left_out_and_its_fallback_is_not():
    code = """
        try:
            import ujson as json
        except (ImportError, OSError):
            import simplejson as json
        with contextlib.suppress(ImportError):
            import apex
    """
    assert needs(code) == Needs(requires=("simplejson",), optional=("apex", "ujson"))


def test_no_package_is_guessed_for_a_module_that_may_be_the_users_own():
    assert needs("import utils\nfrom helpers.io import load") == Needs(unknown=("helpers", "utils"))


def test_a_local_module_hides_the_package_of_its_name_and_brings_its_own_imports(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/images.py").write_bytes(b"\xef\xbb\xbfimport PIL.Image\r\n")
    (tmp_path / "train.py").write_text("from datasets import images")
    assert needs_in(tmp_path, sdk("torch")) == Needs(requires=("pillow",))


def test_the_modules_that_are_staged_are_those_that_count_as_imported(tmp_path, own_cache):
    code = "importlib.import_module('by_name')\nfrom . import *\nif TYPE_CHECKING:\n    import hints\n"
    (tmp_path / "train.py").write_bytes(f"# coding: latin-1\n{code}import café\n".encode("latin-1"))
    for name, imported in (("by_name", "yaml"), ("hints", "pandas"), ("café", "PIL")):
        (tmp_path / f"{name}.py").write_text(f"import {imported}")
    folder, _ = code_of(tmp_path / "train.py", tmp_path.resolve())
    assert needs_in(folder, sdk("torch")) == Needs(requires=("pillow", "pyyaml"))
