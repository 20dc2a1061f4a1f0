"""Against a conda channel of stand-in packages in a folder."""

import hashlib
import io
import json
import shutil
import tarfile
from types import SimpleNamespace

import pytest

from reprogrid.environments import conda
from reprogrid.scenario.sdk import Source
from reprogrid.support import cache, eviction
from reprogrid.support.errors import Broken


def upload(channel, text):
    about = {"name": "acme", "version": "1.0", "build": "0", "build_number": 0, "subdir": "noarch"}
    paths = {"paths_version": 1, "paths": [{"_path": "lib/libacme.so", "path_type": "hardlink"}]}
    files = {
        "info/index.json": json.dumps(about),
        "info/paths.json": json.dumps(paths),
        "lib/libacme.so": text,
    }
    (channel / "noarch").mkdir(parents=True, exist_ok=True)
    with tarfile.open(archive := channel / "noarch/acme-1.0-0.tar.bz2", "w:bz2") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content.encode()))
    about["size"] = archive.stat().st_size
    about |= {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest(), "depends": []}
    (channel / "noarch/repodata.json").write_text(json.dumps({"packages": {archive.name: about}}))


def test_a_package_that_was_uploaded_again_is_another_build(tmp_path, own_cache, monkeypatch):
    monkeypatch.setenv("REPROGRID_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    digests, solutions = set(), []
    for text in ("first", "second"):
        upload(tmp_path / "channel", text)
        digests |= {each.digest for each in conda.list_releases(Source(conda="acme"), fresh=True)}
        solutions.append(conda.solve(["acme"]))
        assert conda.link(solutions[-1], tmp_path / text) == {"acme": "1.0 0"}
        assert (tmp_path / text / "lib/libacme.so").read_text() == text
    assert len(digests) == 2
    with pytest.raises(Broken, match="changed on the channel"):
        conda.link(solutions[0], tmp_path / "late")


def test_rattlers_copy_of_a_package_goes_with_the_last_environment_that_has_it(
    tmp_path, own_cache, monkeypatch
):
    monkeypatch.setenv("REPROGRID_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    upload(tmp_path / "channel", "text")
    packages = conda.solve(["acme"])
    folders = [cache.area("environments") / f"{name}-{cache.digest(name)}" for name in "ab"]
    for _ in range(2):  # the second time, rattler must notice that its copy is gone
        for folder in folders:
            cache.entry(folder, dict[str, str], lambda folder: conda.link(packages, folder / "prefix"))
        for folder in folders:
            assert (folder / "prefix/lib/libacme.so").read_text() == "text"
            assert list(own_cache.glob("packages/**/libacme.so"))
            eviction.free([folder])
        assert not list(own_cache.rglob("libacme.so"))


def test_idle_environments_make_room_before_conda_packages_are_unpacked(tmp_path, own_cache, monkeypatch):
    monkeypatch.setenv("REPROGRID_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    upload(tmp_path / "channel", "text")
    cache.entry(idle := cache.area("environments") / f"idle-{cache.digest()}", bool, lambda _: True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=eviction.KEPT_FREE + 10))
    with cache.in_use():
        assert conda.install(["acme"], tmp_path / "prefix") == {"acme": "1.0 0"} and not idle.exists()
