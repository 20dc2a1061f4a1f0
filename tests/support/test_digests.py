import os
import time

import pytest

from reprogrid.support import cache, digests

pytestmark = pytest.mark.unit
SIZE = 2 << 20


@pytest.fixture
def reads(own_cache, monkeypatch):
    files, read = [], cache.file_sha256
    monkeypatch.setattr(cache, "file_sha256", lambda path: files.append(path) or read(path))
    return files


def test_a_settled_file_is_read_again_only_after_a_write_however_well_hidden(tmp_path, reads, monkeypatch):
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    (file := tmp_path / "library").write_bytes(b"a" * SIZE)
    first, before = digests.sha256(file), file.stat()
    assert (digests.sha256(file), len(reads)) == (first, 1)
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(b"b" * SIZE)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.sha256(file) != first


def test_a_file_that_was_just_written_is_not_remembered(tmp_path, reads, monkeypatch):
    (file := tmp_path / "library").write_bytes(b"a" * SIZE)
    monkeypatch.setattr(time, "time", lambda: file.stat().st_ctime)
    assert digests.sha256(file) == digests.sha256(file) and len(reads) == 2
