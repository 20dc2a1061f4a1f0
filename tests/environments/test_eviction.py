"""The cache's limit, the disk's reserve, and what is in use."""

import os
import random
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

import reprogrid
from helpers import finish, wait_for
from reprogrid.cluster.service import RemoteRun, Service
from reprogrid.environments.housekeeping import contents, free
from reprogrid.support import cache, cache_size, eviction
from reprogrid.support.errors import BadInput
from reprogrid.support.folders import size_on_disk

MIB = 2**20


def use(name, mib=1, area="environments", links=()):
    def build(folder):
        (folder / "data").write_bytes(os.urandom(mib * MIB))
        for number, file in enumerate(links):
            os.link(file, folder / str(number))
        return True

    cache.entry(folder := cache.area(area) / f"{name}-{cache.digest(name)}", bool, build)
    return folder


def left():
    return {each.name.rpartition("-")[0] for each in cache.root().glob("environments/*")}


def size():
    return sum(item.size for item in contents())


@pytest.fixture
def limit(own_cache, monkeypatch):
    return lambda text: monkeypatch.setenv("REPROGRID_CACHE_LIMIT", text)


@pytest.fixture
def disk(own_cache, monkeypatch):
    """Sets how much the cache can hold before under 2 GiB of the disk are free."""

    def disk(mib):
        def usage(_):
            return SimpleNamespace(free=eviction.KEPT_FREE + mib * MIB - size_on_disk(own_cache, set()))

        monkeypatch.setattr(shutil, "disk_usage", usage)

    return disk


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "mib"),
    [("", 20480), ("100M", 100), ("50g", 51200), (" 1.5 GiB", 1536), ("2097152", 2), ("0", 0)],
)
def test_a_limit_as_people_write_it(limit, text, mib):
    limit(text)
    assert eviction.limit() == mib * MIB


@pytest.mark.unit
@pytest.mark.parametrize("text", ["lots", "-1G", "50", "1,5G", "10%", "G", "infG", "5X"])
def test_a_bad_limit_is_refused_before_any_work(limit, text):
    limit(text)
    with pytest.raises(BadInput, match="REPROGRID_CACHE_LIMIT"):
        reprogrid.run()


@pytest.mark.unit
def test_what_was_used_least_recently_goes_first(limit):
    limit("3.5M")
    for name in "abcad":
        with eviction.command():
            use(name)
    assert left() == set("acd")


@pytest.mark.unit
@pytest.mark.parametrize("ending", [KeyboardInterrupt, RuntimeError])
def test_what_is_in_use_stays_until_its_command_ends_however_it_does(limit, ending):
    limit("1.5M")
    with pytest.raises(ending), eviction.command():
        use("a"), use("b")
        with eviction.command():
            use("c")
        assert left() == set("abc")
        raise ending
    assert left() == {"c"}


@pytest.mark.unit
def test_hard_links_count_once(limit):
    limit("2.5M")
    with eviction.command():
        data = use("a", 2) / "data"
        use("b", 0, links=[data]), use("c", 0, links=[data])
    assert left() == set("abc")


@pytest.mark.unit
@pytest.mark.parametrize("seed", range(5))
def test_any_history_ends_under_the_limit_and_keeps_what_was_used_last(limit, seed):
    chance = random.Random(seed)
    for _ in range(15):
        limit(f"{(cap := chance.randint(5, 9))}M")
        with eviction.command():
            files = sorted(cache.root().glob("environments/*/data"))
            use(
                name := chance.choice("abcdefgh"),
                chance.randint(0, 2),
                links=chance.sample(files, bool(files)),
            )
        assert size() <= cap * MIB and name in left()


@pytest.mark.unit
def test_a_warm_command_measures_nothing_and_another_only_what_it_used(own_cache, monkeypatch):
    with eviction.command():
        use("a"), use("b")
    measured, share = [], cache_size._share
    monkeypatch.setattr(cache_size, "_share", lambda path: measured.append(path) or share(path))
    with eviction.command():
        used = use("a")
    assert not measured
    with eviction.command():
        new = use("c")
    assert measured == [used, new]


@pytest.mark.unit
def test_room_is_made_before_an_install_and_while_something_else_fills_the_disk(disk):
    with eviction.command():
        for name in "abc":
            use(name, 2)
    disk(7)
    with eviction.command():
        mine = use("a", 2)
        with eviction.room_for(2 * MIB):
            assert left() == set("ac")
        (mine / "more").write_bytes(os.urandom(4 * MIB))
        wait_for(lambda: left() == {"a"}, 30)


@pytest.mark.unit
def test_a_worker_keeps_what_a_run_used_until_that_run_has_ended(limit, tmp_path):
    limit("0")
    service, run = Service(tmp_path, 1, reprogrid.Observer()), RemoteRun("1", "local")
    service.appraise(run, [])
    use("a")
    service.finish(RemoteRun("2", "local"))
    assert [item.name[0] for item in free(contents())[1]] == ["a"]
    service.finish(run)
    assert not left()


def heavy(index, *versions):
    for version in versions:
        index.add("acme", version, "2023-02-02", code="#" + os.urandom(2 * MIB).hex())


@pytest.mark.slow
def test_the_limit_covers_uvs_cache_and_spares_the_wheels_of_what_stays(index, install, limit):
    heavy(index, "3.0", "4.0", "5.0")
    limit("10M")
    for version in ("3.0", "4.0", "3.0", "5.0"):
        with eviction.command():
            install(version)
        assert size_on_disk(cache.root(), set()) <= cache_size.measure(10 * MIB) <= 10 * MIB
    assert left() == {"acme-3.0", "acme-5.0"}
    unpacked = cache.root().glob("packages/uv/archive-*/*/*.dist-info")
    assert {each.stem for each in unpacked} == {"acme-3.0", "acme-5.0", "numpy-2.0"}
    with eviction.command():
        assert install("4.0").packages["acme"] == "4.0"


@pytest.mark.parametrize("ending", ["interrupted", pytest.param("killed", marks=pytest.mark.slow)])
def test_clean_frees_what_is_idle_during_a_run(workspace, index, install, limit, tmp_path, ending):
    heavy(index, "3.0", "4.0")
    install("3.0")
    code = f"import acme, pathlib, time; pathlib.Path({str(tmp_path / 'began')!r}).touch(); time.sleep(600)"
    workspace.script(code, row="sdk: acme, releases: 4.0")
    running = workspace.start("run", env={"REPROGRID_CACHE_LIMIT": "1M", "TMPDIR": str(tmp_path)})
    try:
        wait_for((tmp_path / "began").exists)
        before, cleaned = size(), workspace.cli("clean", "acme")
        assert cleaned.status == 0 and "Kept what a run is using: acme 4.0" in cleaned.out
        assert left() == {"acme-4.0"} and size() <= before - 4 * MIB
        assert workspace.cli("clean", "acme-4.0").status == 3 and left() == {"acme-4.0"}
    finally:
        running.send_signal(signal.SIGINT if ending == "interrupted" else signal.SIGKILL)
        finish(running)
    if ending == "killed":
        workspace.cli("clean", env={"REPROGRID_CACHE_LIMIT": "1M"})
    assert size() <= MIB and not left()


@pytest.mark.slow
def test_a_pytest_session_ends_under_the_limit(workspace, limit):
    use("a", 3)
    limit("2M")
    workspace.script("pass")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "scenarios"], cwd=workspace.root, capture_output=True
    )
    assert b"1 passed" in done.stdout and size() <= 2 * MIB
