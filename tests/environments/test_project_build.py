"""The copy of a project that its build runs in."""

import pytest

from reprogrid.environments import project_build

pytestmark = pytest.mark.unit


@pytest.fixture
def root(tmp_path):
    for name in ("setup.py", "src/app.c", "small/table.csv", "data/prepare.py", "env/pyvenv.cfg"):
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    return tmp_path / "project"


def test_bulk_data_and_environments_are_left_out(root, tmp_path, monkeypatch):
    monkeypatch.setattr(project_build, "_MOST_FILES", 3)
    for number in range(4):
        (root / f"data/{number}.png").touch()
        (root / f"images/{number}").mkdir(parents=True)
        (root / f"images/{number}/a.png").touch()
    with (root / "weights.bin").open("wb") as file:
        file.truncate(50 << 30)
    copied = project_build.copy(root, tmp_path / "copy")
    assert sorted(copied) == ["data/prepare.py", "setup.py", "small/table.csv", "src/app.c"]


def test_nothing_that_a_build_writes_reaches_the_originals(root, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept.txt").write_text("kept")
    links = {"folder": outside, "file": outside / "kept.txt", "own": root / "setup.py", "up": tmp_path}
    for name, target in links.items():
        (root / name).symlink_to(target)
    state, before = project_build.state(root), project_build.copy(root, copy := tmp_path / "copy")
    for name in ("folder/kept.txt", "file", "own", "new.o"):
        (copy / name).write_text("written by the build")
    assert ((outside / "kept.txt").read_text(), (root / "setup.py").read_text()) == ("kept", "setup.py")
    assert sorted(project_build.made(copy, before)) == ["file", "folder/kept.txt", "new.o", "own", "setup.py"]
    assert project_build.state(root) == state
    (root / "src/app.c").write_text("edited")
    assert project_build.state(root) != state


def test_what_was_compiled_elsewhere_is_older_than_its_source(root, tmp_path):
    (root / "app").write_bytes(b"\x7fELF...")
    copied = project_build.copy(root, tmp_path / "copy")
    assert copied["app"][1] < copied["src/app.c"][1]
