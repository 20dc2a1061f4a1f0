"""ONNX's layout for examples: test_data_set_N/ holds input_N.pb and output_N.pb. A warm run imports this."""

import os
import re
from pathlib import Path


def example_files(folder: Path, key: str) -> list[list[Path]]:
    """The files of each inference, for "inputs" or "expected". The folder is one set, or holds several."""
    stem = "input" if key == "inputs" else "output"
    found = [_numbered(each, rf"{stem}_(\d+)\.pb") for each in _sets(folder)]
    return found if any(found) else []


def has_outputs(folder: Path) -> bool:
    found = example_files(folder, "expected")
    return bool(found) and all(found)


def _sets(folder: Path) -> list[Path]:
    return [each for each in _numbered(folder, r"test_data_set_(\d+)") if each.is_dir()] or [folder]


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = [(int(match[1]), name) for name in os.listdir(folder) if (match := re.fullmatch(pattern, name))]
    return [folder / name for _, name in sorted(found)]
