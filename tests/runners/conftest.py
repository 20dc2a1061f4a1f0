import pytest


@pytest.fixture(params=["local", "docker"])
def runner(request):
    if request.param == "docker":
        request.getfixturevalue("debian_12")
    return request.param


@pytest.fixture
def own_tmp(tmp_path, monkeypatch):
    """Tells this test's scratch folders, processes and containers from those of other tests."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return str(tmp_path / "tmp")
