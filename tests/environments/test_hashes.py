"""A list's hashes hold for a file at an address, as they do for one of an index."""

import hashlib
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from reprogrid.environments.catalogue import Catalogue
from reprogrid.environments.customer import release_of
from reprogrid.environments.pins import Pinner
from reprogrid.environments.project_lists import ProjectLists
from reprogrid.environments.store import Store
from reprogrid.scenario.any_package import package_sdk
from reprogrid.scenario.lab import Lab
from reprogrid.support.errors import BadInput, Broken

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
OTHER = hashlib.sha256(b"another wheel").hexdigest()
LINE = "acme @ {url} --hash=sha256:{sha256}\n"
LISTS = {
    "line": LINE,
    "several": "acme @ {url} --hash=sha256:" + "0" * 64 + " --hash=sha256:{sha256}\n",
    "fragment": "{url}#egg=acme --hash=sha256:{sha256}\n",
    "twice": "acme @ {url}\nacme==2.0 --hash=sha256:{sha256}\n",
    "pylock": 'lock-version = "1.0"\n[[packages]]\nname = "acme"\n'
    'archive = {{ url = "{url}", hashes = {{ sha256 = "{sha256}" }} }}\n',
    "poetry": '[[package]]\nname = "acme"\nversion = "2.0"\nsource = {{ type = "url", url = "{url}" }}\n'
    'files = [{{ file = "acme-2.0-py3-none-any.whl", hash = "sha256:{sha256}" }}]\n[metadata]\n',
    "uv": 'version = 1\nrequires-python = ">=3.8"\n[[package]]\nname = "app"\nversion = "1"\n'
    'source = {{ virtual = "." }}\ndependencies = [{{ name = "acme" }}]\n'
    '[[package]]\nname = "acme"\nversion = "2.0"\nsource = {{ url = "{url}" }}\n'
    'wheels = [{{ url = "{url}", hash = "sha256:{sha256}" }}]\n',
}


@pytest.fixture
def publish(extra):
    """On a server that is no index of the user's."""

    def publish(code):
        wheel = extra.add("acme", "2.0", "2023-01-01", code)
        url = f"http://127.0.0.1:{extra.server_port}/{wheel.name}"
        return {"url": url, "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}

    return publish


@pytest.fixture
def store(workspace, index):
    return Store(Catalogue(workspace.root), Lab(), lambda _: nullcontext())


@pytest.fixture
def read(workspace, store):
    def read(*texts):
        for number, text in enumerate(texts):
            workspace.write(f"{number}.txt", text)
        lists = ProjectLists(workspace.root, Pinner(Catalogue(workspace.root)), store.python)
        return lists.of_files([str(workspace.root / f"{n}.txt") for n in range(len(texts))], PYTHON)

    return read


def installed_code(listed, store):
    sdk = package_sdk("acme")
    folder = store.provide(sdk, release_of(listed.pins, sdk)).folders[0]
    return next(Path(folder).rglob("acme.py")).read_text()


@pytest.mark.parametrize("form", LISTS)
def test_only_the_file_with_that_hash_is_installed(publish, read, store, form):
    file = publish("private = 1")
    right, wrong = read(LISTS[form].format(**file), LISTS[form].format(**file | {"sha256": OTHER}))
    assert (right.problem, installed_code(right, store)) == (None, "private = 1")
    assert "does not have the hash that the list gives" in wrong.problem.cause


def test_a_file_that_is_replaced_after_the_check_is_not_installed(publish, read, store, own_cache):
    [listed] = read(LINE.format(**publish("private = 1")))
    publish("private = 22")
    shutil.rmtree(own_cache / "packages/uv")  # which still has the right one
    with pytest.raises(Broken, match=r"(?i)hash"):
        installed_code(listed, store)


def test_a_new_file_at_the_same_address_gets_a_new_environment(publish, read, store):
    for code in ("private = 1", "private = 22"):
        [listed] = read(LINE.format(**publish(code)))
        assert (listed.problem, installed_code(listed, store)) == (None, code)


def test_the_indexs_package_does_not_stand_in_for_one_with_another_hash(publish, read, index):
    index.add("user", "1.0", "2024-01-01", requires=["acme"])
    [listed] = read(LINE.format(**publish("private = 1") | {"sha256": OTHER}) + "user==1.0\n")
    assert set(listed.pins) == {"python", "user"} and "does not have the hash" in listed.notes[0]


def test_a_plain_release_does_not_stand_in_for_a_build_with_a_hash(read, index):
    index.add("acme", "2.0", "2024-01-01")
    [listed] = read(f"acme==2.0+private --hash=sha256:{OTHER}\n")
    assert set(listed.pins) == {"python"} and "does not have the hash" in listed.notes[0]


@pytest.mark.parametrize(
    ("lines", "installed"),
    [
        (("acme==1.0+cu121", "acme==2.0+cu121"), ["1.0", "2.0"]),
        (("acme==2.0+cu118", "acme==2.0+cu121"), [None, None]),
        (("acme==2.0", "acme==2.0+patched"), ["2.0", None]),
        (("acme==1.0", "acme==2.0+patched"), ["1.0", None]),
        (("acme==2.0", "acme @ file:///gone/acme-2.0-py3-none-any.whl"), ["2.0", None]),
    ],
)
def test_a_plain_release_does_not_hide_the_change_of_a_build(read, index, lines, installed):
    for version in ("1.0", "2.0"):
        index.add("acme", version, "2024-01-01")
    assert [None if each.problem else each.pins["acme"].version for each in read(*lines)] == installed


def test_two_lines_that_allow_no_one_file_are_refused(read):
    with pytest.raises(BadInput, match=r"0.txt:2: acme==2.0 has other hashes at .*0.txt:1"):
        read("acme==2.0 --hash=sha256:aa\nacme==2.0 --hash=sha256:bb\n")
