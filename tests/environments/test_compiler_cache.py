"""What attempts may share of a compiler's work, and what they may not."""

import pytest

from reprogrid.probes import compiler_cache
from reprogrid.runners.progress import Progress

pytestmark = pytest.mark.unit


@pytest.fixture
def key(tmp_path):
    """Of a kernel and its header, as torch.compile would write them in the attempt of that name."""

    def key(attempt, *arguments, kernel="int f();", header="int g();"):
        generated = tmp_path / attempt / "torchinductor_user"
        generated.mkdir(parents=True, exist_ok=True)
        (generated / "prefix.h").write_text(header)
        source = generated / f"{attempt}.cpp"  # its name differs with the folder
        source.write_text(f'#include "{generated}/prefix.h"\n#include <cmath>\n{kernel}')
        command = [f"{tmp_path}/cache/g++", str(source), f"-I{tmp_path}/cache/include", *arguments]
        command += ["-o", str(source.with_suffix(".so"))]
        return compiler_cache.key_of(command, str(tmp_path / attempt), str(tmp_path / "cache"))

    (tmp_path / "cache/include").mkdir(parents=True)
    return key


@pytest.fixture(autouse=True)
def no_search_paths(monkeypatch):
    monkeypatch.setattr("os.environ", {})


def test_two_attempts_share_the_same_code_and_nothing_else(key):
    assert key("one") is not None and key("one") == key("two")
    others = [key("a", kernel="int h();"), key("b", header="int h();"), key("c", "-O0")]
    assert None not in others and len({key("one"), *others}) == 4


def test_another_processor_gets_its_own(key, monkeypatch):
    here = key("one")
    monkeypatch.setattr(compiler_cache, "_processor", lambda: "flags: sse2")
    assert key("one") != here


def test_nothing_is_kept_that_reads_or_writes_a_file_outside_the_key(key, tmp_path, monkeypatch):
    (own := tmp_path / "own.h").write_text("")
    for argument in (f"-I{tmp_path}", str(own), f"-include{own}", f"--sysroot={tmp_path}", "-MMD", "@flags"):
        assert key("one", argument) is None, argument
    assert key("one", header=f'#include "{own}"') is None
    monkeypatch.setattr("os.environ", {"CPLUS_INCLUDE_PATH": str(tmp_path)})
    assert key("one") is None


def test_a_damaged_file_is_never_handed_out(tmp_path):
    store, made, copy = tmp_path / "store", tmp_path / "made.so", tmp_path / "copy.so"
    made.write_bytes(b"a library")
    compiler_cache.keep(str(store), "key", str(made))
    assert compiler_cache.fetch(str(store), "key", str(copy)) and copy.read_bytes() == b"a library"
    assert not compiler_cache.fetch(str(store), "other", str(copy))
    next(store.iterdir()).write_bytes(b"a lib")
    assert not compiler_cache.fetch(str(store), "key", str(copy)) and not copy.exists()


def test_the_store_stays_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler_cache, "LIMIT", 25)
    (made := tmp_path / "made.so").write_bytes(b"0123456789")
    for name in "abcd":
        compiler_cache.keep(str(tmp_path / "store"), name, str(made))
    assert len(list((tmp_path / "store").iterdir())) == 2


def test_the_time_of_a_compiler_is_not_the_attempts():
    progress = Progress()
    progress.note({"event": "phase", "name": "run"})
    for active, seconds in ((True, 1), (True, 2), (False, 4), (False, 8)):
        progress.note({"event": "compiler", "active": active})
        progress._spend(seconds)
    assert progress.working == 8
