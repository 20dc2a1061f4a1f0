"""Python code as people expect to read it."""

import subprocess

from ruff.__main__ import find_ruff_bin

LINE = 120  # characters


def formatted(code: str) -> str:
    command = [find_ruff_bin(), "format", "--isolated", "--no-cache", f"--line-length={LINE}"]
    command += ["--target-version=py37", "-"]
    return subprocess.run(command, input=code, capture_output=True, encoding="utf-8").stdout or code
