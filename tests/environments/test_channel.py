"""Against a conda channel of stand-in packages in a folder."""

import hashlib
import io
import json
import tarfile

import pytest

from reprogrid.environments import conda
from reprogrid.scenario.sdk import Source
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
