"""Python code: parsed without a word, and laid out as people expect to read it."""

import ast
import subprocess
import warnings

from ruff.__main__ import find_ruff_bin

LINE = 120  # characters


def parsed(code: str | bytes) -> ast.Module | None:
    """None if it is wrong, or too new for this Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return None


def formatted(code: str) -> str:
    command = [find_ruff_bin(), "format", "--isolated", "--no-cache", f"--line-length={LINE}"]
    command += ["--target-version=py37", "-"]
    return subprocess.run(command, input=code, capture_output=True, encoding="utf-8").stdout or code
