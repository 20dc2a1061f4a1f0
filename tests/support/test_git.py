"""Each part that calls git, with a git that hangs or is killed, and from within a hook."""

import os
from pathlib import Path

import pytest

from histories import History
from reprogrid.environments import editable, project_build
from reprogrid.environments.indexes import Indexes
from reprogrid.environments.repository import Repository
from reprogrid.scenario.revisions import locate
from reprogrid.signoff.signer import signer
from reprogrid.support.errors import Broken
from reprogrid.support.git import git


@pytest.fixture
def repo(tmp_path, own_cache, monkeypatch):
    (repo := History(tmp_path / "project")).commit({"list.txt": "a==1\n"})
    monkeypatch.chdir(repo.root)
    return repo


@pytest.fixture
def replace_git(repo, tmp_path, monkeypatch):
    def replace(code):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/git").write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / "bin/git").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    return replace


@pytest.mark.parametrize(
    "call",
    [
        lambda root: locate("HEAD:list.txt"),
        lambda root: Repository(str(root)),
        lambda root: project_build.copy(root, root.parent / "copy"),
        lambda root: editable.wheel_of(root, root, Path("python"), Indexes(default=None)),
        lambda root: signer(root, []),
    ],
    ids=["revision", "repository", "copy", "editable", "signer"],
)
def test_a_git_that_was_killed_is_not_taken_for_an_answer(repo, replace_git, call):
    replace_git("kill -9 $$")
    with pytest.raises(Broken, match="git was stopped"):
        call(repo.root)


def test_a_git_that_hangs_is_ended_with_all_that_it_started(repo, replace_git, tmp_path):
    replace_git(f"setsid sleep 600 & echo $! > {tmp_path}/pid; wait")
    with pytest.raises(Broken, match="no result after 2 s"):
        git(repo.root, "status", timeout=2)
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_a_committed_file_comes_back_byte_for_byte_also_through_a_link(repo):
    (repo.root / "100% é\\n.whl").write_bytes(content := b"\r\n" + bytes(range(256)) + b"\xed\xb2\x80\n")
    (repo.root / "link.whl").symlink_to("100% é\\n.whl")
    repo.commit()
    for name in ("100% é\\n.whl", "link.whl"):
        (repo.root / name).unlink()
        revision, path = locate(f"HEAD:{name}")
        assert revision.on_disk(path).read_bytes() == content


def test_a_partial_clone_fetches_the_list_that_it_lacks(repo, tmp_path, monkeypatch):
    repo.commit({"list.txt": "a==2\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", repo.root.as_uri(), tmp_path / "partial")
    monkeypatch.chdir(tmp_path / "partial")
    revision, path = locate("HEAD~:list.txt")
    assert revision.text(path, 100, "") == "a==1\n"


def test_within_a_hook_a_builds_copy_has_the_tags_and_the_users_index_stays(repo, tmp_path, monkeypatch):
    repo.git("tag", "v1.2")
    repo.write({"staged.txt": "kept"})
    repo.git("add", "staged.txt")
    monkeypatch.setenv("GIT_DIR", str(repo.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.root / ".git/index"))
    before = repo.state()
    project_build.copy(repo.root, tmp_path / "copy")
    assert git(tmp_path / "copy", "describe", "--tags", "--dirty").stdout == "v1.2\n"
    assert repo.state() == before
