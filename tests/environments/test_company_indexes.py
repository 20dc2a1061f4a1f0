"""Indexes as companies run them: behind passwords, in buckets and folders, and without dates."""

import shutil

import pytest

from reprogrid.support.errors import Broken, Uninstallable


@pytest.mark.slow
def test_a_pin_and_what_it_needs_beat_the_cutoff_and_nothing_else_does(index, install):
    index.add("helper", "1.0", "2020-01-01")
    index.add("helper", "2.0", "2022-06-01", requires=["base>=2"])
    for version, day in (("1.0", "2020-01-01"), ("2.0", "2022-05-01"), ("3.0", "2024-01-01")):
        index.add("base", version, day)
    built = install("1.0", "helper==2.0")
    assert built.packages == {"acme": "1.0", "numpy": "1.0", "helper": "2.0", "base": "2.0"}
    assert built.undated == ("base",) and "base 2.0" in install.said[0]
    with pytest.raises(Uninstallable):
        install("1.0", "helper==9")


def test_an_index_without_upload_times_is_named_in_every_run_until_all_is_pinned(index, install):
    index.withheld = ("upload-time",)
    for _ in range(2):
        built = install()
        assert (built.as_of, built.undated) == (None, ("numpy",))
        assert "numpy 2.0" in install.said.pop()
    assert install("1.0", "numpy==1.0").undated == () and not install.said


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "UV_INDEX"])
@pytest.mark.slow
def test_an_undated_bucket_that_answers_403_serves_what_it_has(index, extra, install, monkeypatch, variable):
    extra.lacking, extra.withheld = 403, ("upload-time",)
    extra.add("plugin", "1.0", "2020-01-01")
    monkeypatch.setenv(variable, extra.url)
    built = install("1.0", "plugin")
    assert (built.packages, built.undated) == ({"acme": "1.0", "numpy": "1.0", "plugin": "1.0"}, ("plugin",))


def test_other_refusals_stop_the_run(index, extra, install, monkeypatch):
    extra.lacking = 403
    monkeypatch.setenv("PIP_INDEX_URL", extra.url)
    with pytest.raises(Broken, match="answered 403"):
        install()
    extra.lacking = 401
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)
    with pytest.raises(Broken, match="answered 401"):
        install()


def test_a_named_index_gets_its_password_and_the_cache_keeps_none(
    workspace, index, install, own_cache, monkeypatch
):
    index.password = "builder:plum/tree@9"
    monkeypatch.delenv("PIP_INDEX_URL")
    workspace.write("uv.toml", f'[[index]]\nname = "our-proxy.2"\nurl = "{index.url}"\ndefault = true')
    with pytest.raises(Broken, match="answered 401"):
        install()
    monkeypatch.setenv("UV_INDEX_OUR_PROXY_2_USERNAME", "builder")
    monkeypatch.setenv("UV_INDEX_OUR_PROXY_2_PASSWORD", "plum/tree@9")
    assert install().packages == {"acme": "1.0", "numpy": "1.0"}
    files = [file for file in own_cache.rglob("*") if file.is_file() and not file.is_symlink()]
    assert not [file for file in files if b"plum" in file.read_bytes()]


@pytest.mark.slow
def test_no_index_takes_a_folder_alone_and_sees_it_change(index, install, tmp_path, monkeypatch):
    (house := tmp_path / "wheel,house").mkdir()
    for name in ("numpy-1.0", "acme-1.0"):
        shutil.copy(tmp_path / f"{name}-py3-none-any.whl", house)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'absent'} {house}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    first = install()
    assert first.packages == {"acme": "1.0", "numpy": "1.0"} and not index.downloading.is_set()
    shutil.copy(index.add("numpy", "1.0", "2020-01-01", "REBUILT = True"), house)
    assert install().content != first.content


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.slow
def test_find_links_add_to_the_index(index, extra, install, monkeypatch, served):
    extra.add("acme", "2.5", "2023-06-01")
    extra.password = "me:plum"
    page = extra.url.replace("//", "//me:plum@") + "/links.html"
    monkeypatch.setenv("UV_FIND_LINKS", page if served else str(extra.folder))
    assert [install(release).packages["acme"] for release in ("1.0", "2.5")] == ["1.0", "2.5"]


@pytest.mark.slow
def test_a_version_is_not_its_local_build(index, install):
    for name in ("acme", "numpy"):
        index.add(name, "1.0+cu121", "2020-06-01")
    assert install("1.0", "numpy==1.0").packages == {"acme": "1.0", "numpy": "1.0"}
    assert install("1.0+cu121").packages["acme"] == "1.0+cu121" and not install.said
    index.add("acme", "3.0+cu121", "2024-01-01")
    assert install("3.0").label == "acme 3.0+cu121" and "no plain 3.0" in install.said[0]
