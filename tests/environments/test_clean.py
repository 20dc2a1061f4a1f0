"""`clean` frees what reprogrid made, in a folder that may also hold the user's files."""

import pytest

from reprogrid.environments.housekeeping import contents, free
from reprogrid.support import cache, eviction, ownership
from reprogrid.support.errors import Broken

pytestmark = pytest.mark.unit

DIGEST = "0123456789abcdef"
OURS = [
    f"environments/acme-1.0-{DIGEST}/entry.json",
    f"environments/killed-1.0-{DIGEST}/venv/bin/python",
    "pythons/3.11/prefix/bin/python",
    "packages/uv/archive-v0/x/acme.py",
    "packages/conda/repodata/x.json",
    "packages/bytecode/12-34.cpython-311.pyc",
    f"listings/{DIGEST}.json",
    f"workloads/arrays-{DIGEST}/entry.json",
    f"workloads/transfer-{DIGEST}/scenarios/case/run.py",
    f"downloads/{DIGEST}/model.onnx",
    f"probes/{DIGEST}/entry.json",
    f"notes/smoke-{DIGEST}",
]
LOCKS = [f"locks/environments-killed-1.0-{DIGEST}", f"locks/download-{DIGEST * 4}", "locks/by-name"]
THEIRS = [
    *(f"{area}/{name}" for area in cache.AREAS for name in ("mine.txt", "mine/entry.json")),
    f"environments/experiment-{DIGEST}/pyvenv.cfg",
    f"downloads/{DIGEST[::-1]}/thesis.txt",
    "pythons/3.12/bin/python",
]


def lay_out(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@pytest.fixture(params=["clean", "limit"])
def empty(request, monkeypatch):
    """Each way of freeing all of the cache."""

    def by_limit():
        monkeypatch.setenv("REPROGRID_CACHE_LIMIT", "0")
        with eviction.command():
            cache.note_growth()

    return by_limit if request.param == "limit" else lambda: free(contents())


def test_only_what_reprogrid_made_is_freed(own_cache, empty):
    lay_out(own_cache, [*OURS, *LOCKS, *THEIRS])
    empty()
    assert files(own_cache) - {"locks/cache-size-total.json"} == {*LOCKS, *THEIRS}


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_no_link_is_followed(own_cache, tmp_path, depth, empty):
    lay_out(tmp_path / "elsewhere", OURS)
    lay_out(own_cache, LOCKS)
    for name in {"/".join(each.split("/")[:depth]) for each in OURS}:
        (own_cache / name).parent.mkdir(parents=True, exist_ok=True)
        (own_cache / name).symlink_to(tmp_path / "elsewhere" / name)
    empty()
    assert files(tmp_path / "elsewhere") == set(OURS)


@pytest.mark.parametrize("name", ["pythons/3.11", "packages/uv", "packages/conda", "packages/bytecode"])
def test_the_users_folder_with_one_of_our_names_is_neither_built_in_nor_freed(own_cache, name, empty):
    lay_out(own_cache, [f"{name}/README.md"])
    with pytest.raises(Broken, match="did not make"):
        ownership.claim(*name.split("/"))
    empty()
    assert (own_cache / name / "README.md").exists()
