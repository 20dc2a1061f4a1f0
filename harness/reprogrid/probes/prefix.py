"""Tells an environment from a system's own Python."""

import os


def is_an_environment(prefix: str) -> bool:
    return any(os.path.exists(os.path.join(prefix, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
