"""What is taken for a secret in the files that leave the machine, and what is not. All keys are made up."""

import base64
import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import string
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
import yaml

from reprogrid.bundle import archives, privacy
from reprogrid.bundle.privacy import Masker
from reprogrid.support import secrets

pytestmark = pytest.mark.unit


def drawn(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


PLAIN, HUB, GITHUB = drawn(23), "hf_" + drawn(34), "ghp_" + drawn(36)
PEM = f"-----BEGIN {'PRIVATE'} KEY-----\n{drawn(64)}\n{drawn(63)}=\n-----END {'PRIVATE'} KEY-----"


@pytest.fixture(autouse=True)
def nothing_found_yet(monkeypatch):
    monkeypatch.setattr(secrets, "_found", set())


def masked(tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    names, warnings = Masker(tmp_path).files(tmp_path, [file])
    return file.read_bytes(), names, warnings


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        ("f('{}')", HUB),
        ("f('{}')", GITHUB),
        ("f('{}')", "nvapi-" + drawn(64)),
        ("f('{}')", "sk-proj-" + drawn(100)),
        ("f('''{}''')", PEM),
        ("# ask Sam ({}), who made it", GITHUB),
        ("login('{}')", PLAIN),
        ("wandb.login(key='{}', relogin=True)", drawn(40, "0123456789abcdef")),
        ("get(url, auth=('reporter1234', '{}'))", PLAIN),
        ("load('encoder', token='{}')", PLAIN),
        ("load(\n    use_auth_token=(\n        '{}'\n    )\n)", PLAIN),
        ("API_KEY: str = '{}'", PLAIN),
        ("os.environ.setdefault('HF_TOKEN', '{}')", PLAIN),
        ("get(url, headers={{'X-Api-Key': '{}'}})", PLAIN),
        ("headers['Authorization'] = 'Bearer {}'", PLAIN),
        ("get('https://host.invalid/m?access_token={}&v=1')", PLAIN),
        ("run(['hub', '--token', '{}'])", PLAIN),
        ("system('hub login --token {} && ls')", PLAIN),
        ("system('HUB_TOKEN={} hub')", PLAIN),
    ],
    ids=lambda each: each[:20],
)
def test_a_secret_in_code_is_masked_and_nothing_else(tmp_path, code, secret):
    assert masked(tmp_path, "a.py", code.format(secret)) == (code.format("***").encode(), ["a.py"], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.py",
            f"fetch(url, sha256='{drawn(64, '0123456789abcdef')}', revision='{drawn(40, 'abcdef012')}')",
        ),
        ("a.py", "token = 'running'\nnext_token = 'tokenizer'\nimage_token = '<image_soft_1>'"),
        ("a.py", "f(password='', user='')\nprint('password: ', x, 'and more')\ny = 'token='+t+'12345678a'"),
        ("a.py", "names = ['HF_TOKEN', 'OPENAI_API_KEY', 'password', 'username']"),
        ("a.py", "token = args.token2024\nlogin(token)\nkey = 'encoder.layer.0.attention.q1'"),
        ("a.py", "task = 'task-specific-distillation-of-bert-base-12-layers'"),
        ("vocab.json", '{\n  "password": 104523,\n  "secret": 204523,\n  "token": 304523\n}'),
        ("a.yaml", "api_key: ${API_KEY}\ntoken: English\n"),
        ("requirements.txt", f"toy==1.0 --hash=sha256:{drawn(64, '0123456789abcdef')}\n"),
    ],
    ids=lambda each: each[:20],
)
def test_what_only_looks_like_one_stays(tmp_path, name, text):
    assert masked(tmp_path, name, text) == (text.encode(), [], [])


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_a_model_in_base64_stays(tmp_path, encode):
    code = b'MODEL = """' + encode(random.Random(1).randbytes(300_000)) + b'"""\n'
    assert masked(tmp_path, "a.py", code)[1] == []


@pytest.mark.parametrize(
    ("least", "most", "dtype"), [(40, 120, "uint8"), (45, 66, "uint8"), (32, 127, "int32")]
)
def test_pixels_that_happen_to_be_printable_stay(tmp_path, least, most, dtype):
    pixels = np.random.default_rng(0).integers(least, most, 500_000, dtype)
    assert masked(tmp_path, "a.bin", b"\1" + pixels.tobytes())[1] == []


def test_settings_can_still_be_read(tmp_path):
    text = f"hub:\n  token: {PLAIN}  # ours\n  mirrors:\n  - {GITHUB}\n"
    assert yaml.safe_load(masked(tmp_path, "a.yaml", text)[0]) == {
        "hub": {"token": "***", "mirrors": ["***"]}
    }


def test_a_notebook_loses_them_in_cells_and_outputs(tmp_path):
    source = ["token = args.token\n", f'login("{PLAIN}")\n', f"%env MY_TOKEN={drawn(15)}"]
    cell = {"cell_type": "code", "source": source, "outputs": [{"text": [f"using {GITHUB}, as asked\n"]}]}
    (after,) = json.loads(masked(tmp_path, "a.ipynb", json.dumps({"cells": [cell]}))[0])["cells"]
    assert after["source"] == ["token = args.token\n", 'login("***")\n', "%env MY_TOKEN=***"]
    assert after["outputs"] == [{"text": ["using ***, as asked\n"]}]


def test_a_secret_of_one_file_is_masked_in_the_others_and_in_logs(tmp_path):
    (first := tmp_path / "a.py").write_text(f"connect('{PLAIN}')")
    (second := tmp_path / "b.json").write_text(f'{{"api_key": "{PLAIN}"}}')
    assert Masker(tmp_path).files(tmp_path, [first, second]) == (["a.py", "b.json"], [])
    assert first.read_text() == secrets.without_secrets(f"connect('{PLAIN}')") == "connect('***')"


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("other", "stays")
        archive.writestr("inner", content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("inner")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def untarred(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return archive.extractfile("inner").read()


PACKINGS = [
    (gzip.compress, gzip.decompress),
    (bz2.compress, bz2.decompress),
    (lzma.compress, lzma.decompress),
    (zlib.compress, zlib.decompress),
    (zipped, lambda content: zipfile.ZipFile(io.BytesIO(content)).read("inner")),
    (tarred, untarred),
]


@pytest.mark.parametrize("seed", range(12))
def test_any_nest_of_archives_is_searched_and_still_opens(tmp_path, seed):
    rng = random.Random(seed)
    layers = [PACKINGS[seed % len(PACKINGS)], *rng.choices(PACKINGS, k=rng.randrange(4))]
    held, clean = f"size = 7\napi_key = {PLAIN}\n".encode(), b"size = 7\n"
    for pack, _ in layers:
        held, clean = pack(held), pack(clean)
    assert masked(tmp_path, "clean", clean) == (clean, [], [])
    content, *told = masked(tmp_path, "data", held)
    for _, unpack in reversed(layers):
        content = unpack(content)
    assert (content, *told) == (b"size = 7\napi_key = ***\n", ["data"], [])


def test_arrays_pickles_and_wide_text_keep_their_layout(tmp_path):
    stars = "*" * len(GITHUB)
    np.savez_compressed(buffer := io.BytesIO(), x=np.arange(5), note=np.array(["a", GITHUB]))
    arrays = np.load(io.BytesIO(masked(tmp_path, "a.npz", buffer.getvalue())[0]))
    assert (arrays["x"].tolist(), arrays["note"].tolist()) == ([0, 1, 2, 3, 4], ["a", stars])
    assert pickle.loads(masked(tmp_path, "a.pkl", pickle.dumps({"a": HUB}))[0]) == {"a": "*" * len(HUB)}
    wide = masked(tmp_path, "a.ini", f"password = {PLAIN}\r\n".encode("utf-16"))[0]
    assert wide.decode("utf-16") == f"password = {'*' * len(PLAIN)}\r\n"


def test_a_large_file_is_searched_across_its_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MOST_UNPACKED", 1000)
    monkeypatch.setattr(privacy, "_WINDOW", 1000)
    around = bytes(990), bytes(3000)
    assert masked(tmp_path, "a.bin", GITHUB.encode().join(around))[0] == (b"*" * len(GITHUB)).join(around)


def test_a_file_that_cannot_be_searched_is_named(tmp_path):
    deep = b"x"
    for _ in range(9):
        deep = gzip.compress(deep)
    cases = {"zstd": b"\x28\xb5\x2f\xfd...", "damaged": gzip.compress(b"x" * 99)[:-9], "levels": deep}
    for why, content in cases.items():
        after, _, (warning,) = masked(tmp_path, "data.zip", before := zipped(content))
        assert after == before and warning.startswith("data.zip could not be searched") and why in warning


def test_a_bomb_is_not_unpacked():
    rewriter = archives.Rewriter(lambda *_: pytest.fail("it was unpacked"), room=1 << 20)
    assert rewriter.rewritten("a.gz", bomb := gzip.compress(bytes(4 << 20))) == bomb
    assert "unpacks to over" in rewriter.problems[0]
