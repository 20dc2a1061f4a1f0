"""A stand-in SDK, whose models are one word. Like a real one, it is no part of any record's hash."""

import os
from pathlib import Path

__version__ = os.environ["TOY_RELEASE"]
# A file named `repaired` cures every release, so that only the ledger knows of the failures.
_faults_of = None if Path(__file__).with_name("repaired").exists() else __version__


def load(word):
    if _faults_of == "3.0":
        raise RuntimeError("no kernel is registered")
    if word == "negate" and _faults_of == "1.0":
        raise RuntimeError("negate is not supported")
    if word == "negate" and _faults_of == "2.0":
        raise RuntimeError("the kernel table is corrupt")
    if word == "double" and _faults_of == "2.0":
        return lambda x: x * 3
    return {"copy": lambda x: x, "double": lambda x: x * 2, "negate": lambda x: -x}[word]


def open_session():
    """In 2.0, every second call fails."""
    lock = Path(__file__).with_name("lock")
    if _faults_of != "2.0":
        return
    if lock.exists():
        lock.unlink()
        raise RuntimeError("the session is locked")
    lock.touch()
