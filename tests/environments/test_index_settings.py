"""Reading pip's and uv's settings."""

import os
import tomllib

import pytest

from reprogrid.environments.index_settings import configured
from reprogrid.support.errors import BadInput

pytestmark = pytest.mark.unit


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "pip").mkdir()


def urls(found):
    return [each.url for each in found.searched]


def test_uvs_settings_come_before_pips(tmp_path, monkeypatch):
    text = "[global]\nindex_url = http://a.test/%20\nextra-index-url =\n  http://b.test"
    (tmp_path / "pip/pip.conf").write_text(text)
    found = configured(tmp_path)
    assert (urls(found), found.strategy) == (["http://b.test", "http://a.test/%20"], "unsafe-best-match")
    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "http://c.test"\ndefault = true')
    assert urls(configured(tmp_path)) == ["http://c.test"]
    monkeypatch.setenv("UV_DEFAULT_INDEX", "main=http://d.test")
    monkeypatch.setenv("UV_INDEX", "named=http://e.test http://f.test/?a=b")
    found = configured(tmp_path)
    assert urls(found) == ["http://e.test", "http://f.test/?a=b", "http://d.test"]
    assert found.strategy == "first-index"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.toml", 'no-index = true\nfind-links = ["wheels"]'),
        ("pyproject.toml", '[tool.uv.pip]\nno-index = true\nfind-links = ["./wheels"]'),
        ("pip/pip.conf", "[install]\nno-index = yes\nfind-links =\n  {}/wheels\n  {}/absent"),
    ],
)
def test_no_index_and_find_links_in_files(tmp_path, file, text):
    (tmp_path / "wheels").mkdir()
    (tmp_path / file).write_text(text.replace("{}", str(tmp_path)))
    found = configured(tmp_path)
    assert (found.searched, [each.path for each in found.links]) == ([], [tmp_path / "wheels"])


def test_an_explicit_default_leaves_no_public_index(tmp_path):
    text = (
        '[[index]]\nurl = "http://a.test"\ndefault = true\nexplicit = true\n[[index]]\nurl = "http://b.test"'
    )
    (tmp_path / "uv.toml").write_text(text)
    assert urls(configured(tmp_path)) == ["http://b.test"]


def test_uv_gets_passwords_in_variables_only(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:plum%2Ftree@a.test/simple")
    (tmp_path / "uv.toml").write_text('system-certs = true\nresolution = "lowest"')
    found = configured(tmp_path)
    env = found.for_uv(tmp_path)
    assert "plum/tree" in env.values() and "plum" not in repr(found)
    assert tomllib.loads((tmp_path / "indexes.toml").read_text()) == {
        "system-certs": True,
        "index": [{"name": "reprogrid0", "url": "http://a.test/simple", "default": True}],
    }


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pip/pip.conf", "[global]\nplumtree"),
        ("pip/pip.conf", "[global]\nindex-url = http://me:[plumtree]@a.test"),
        ("uv.toml", 'index = "plumtree"'),
        ("uv.toml", '[[index]]\nname = "plumtree"'),
        ("uv.toml", 'find-links = ["plumtree"]'),
    ],
)
def test_bad_settings_are_refused_and_not_quoted(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    with pytest.raises(BadInput) as refused:
        configured(tmp_path)
    assert "plumtree" not in str(refused.value)
