"""What is masked in a bundle's files, and how its reader installs an SDK that links libraries."""

import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from reprogrid.bundle import packaging
from reprogrid.bundle.privacy import Masker
from reprogrid.environments.environment import Environment
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release, Source

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", "password = 'hunter22'  # x", "password = '***'  # x"),
        ("a.py", 'os.environ["HUB_TOKEN"] = "hunter22"', 'os.environ["HUB_TOKEN"] = "***"'),
        ("a.py", 'é = {"api_key": b"hunter22"}', 'é = {"api_key": b"***"}'),
        ("a.py", "# see https://me:hunter22@host/\r\nx = 1\r\n", "# see https://***@host/\r\nx = 1\r\n"),
        ("a.py", "log_in(password=given, api_key=args.key)", None),
        ("a.py", "max_tokens = 'plenty of them'", None),
        ("a.py", "Tokenizer(eos_token='</s-end>', pad_token='padding')", None),
        ("pip.conf", "index-url = https://me:hunter22@host/", "index-url = https://***@host/"),
        ("a.yaml", "db:\n  password: hunter22\n", "db:\n  password: '***'\n"),
        ("a.sh", "export HUB_TOKEN='hunter22'", "export HUB_TOKEN='***'"),
        ("tokenizer.json", '{\n  "pad_token": "<padding>",\n  "unk_token": "unknown"\n}', None),
        ("a.txt", "it is swordfish", "it is ***"),
        ("a.onnx", "\x08\x08\x12https://me:hunter22@host/\x00", "\x08\x08\x12https://***********@host/\x00"),
        ("a.bin", "\x00swordfish\x00", "\x00*********\x00"),
    ],
)
def test_a_file_loses_its_secrets_and_nothing_else(tmp_path, name, before, after):
    (file := tmp_path / name).write_bytes(before.encode())
    assert Masker(tmp_path, ("swordfish",)).file(file) == (after is not None)
    assert file.read_bytes().decode() == (after or before)


def test_weights_are_not_taken_for_secrets(tmp_path):
    rng = random.Random(0)
    (file := tmp_path / "weights.bin").write_bytes(b"".join(rng.randbytes(999) + b"://" for _ in range(2000)))
    assert not Masker(tmp_path).file(file)


def test_libraries_are_listed_apart_from_what_pip_installs():
    release = Release(version="2021.4", source=Source(index="openvino"))
    packages = {"openvino": "2021.4", "libraries/libusb": "1.0.27 h52_100"}
    environment = Environment(id="", label="", python="", python_version="3.9.1", packages=packages)
    cell = SimpleNamespace(image=None, row=Row(sdk="openvino"), folder=Path())
    files = packaging.files(cell, {"bad": (release, environment)})
    assert files["requirements.txt"] == "openvino==2021.4\n"
    assert files["libraries.txt"] == "libusb=1.0.27=h52_100\n"
    assert "--file libraries.txt" in files["Dockerfile"]


def test_the_reader_is_pointed_at_their_own_copy_of_nvidias_wheels():
    ours = "/my cache/venv/lib/python3.11/site-packages/nvidia"
    env = {
        "LD_LIBRARY_PATH": f"/my cache/libraries/lib:{ours}/cublas/lib:{ours}/cudnn/lib:/driver",
        "XLA_FLAGS": f'--xla_gpu_cuda_data_dir="{ours}/cuda_nvcc"',
    }
    environment = Environment(id="", label="", python="", python_version="3.11.9", env=env)
    cell = SimpleNamespace(image=None, row=Row(sdk="tensorflow", device="cuda"), folder=Path())
    release = Release(version="2.16.2", source=Source(index="tensorflow"))
    files = packaging.files(cell, {"bad": (release, environment)})
    theirs = "/usr/local/lib/python3.11/site-packages/nvidia"
    assert (
        f"ENV LD_LIBRARY_PATH={theirs}/cublas/lib:{theirs}/cudnn/lib:$LD_LIBRARY_PATH" in files["Dockerfile"]
    )
    assert f"ENV XLA_FLAGS=--xla_gpu_cuda_data_dir={theirs}/cuda_nvcc\n" in files["Dockerfile"]
    assert "    LD_LIBRARY_PATH = {envsitepackagesdir}/nvidia/cublas/lib:" in files["tox.ini"]
    exports = packaging.nvidia_exports(environment, "env")
    assert exports[0].startswith(
        'export LD_LIBRARY_PATH="$PWD/env/lib/python3.11/site-packages/nvidia/cublas'
    )
    assert not any("my cache" in text for text in [*files.values(), *exports])
