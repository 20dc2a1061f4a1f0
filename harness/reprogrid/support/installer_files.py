"""Where uv and pip keep their settings."""

import os
import sys
from pathlib import Path


def uv_files(project: Path) -> list[Path]:
    """Those that exist, the one that wins first."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return _existing([Path(chosen)])
    if is_true(os.environ.get("UV_NO_CONFIG", "")):
        return []
    nearby = [each / name for each in (project, *project.parents) for name in ("uv.toml", "pyproject.toml")]
    nearest = next((file for file in _existing(nearby) if _is_for_uv(file)), None)
    system = _existing([folder / "uv/uv.toml" for folder in (*_system_folders(), Path("/etc"))])
    return _existing([*filter(None, [nearest]), _user_folder() / "uv/uv.toml", *system[:1]])


def pip_files() -> list[Path]:
    """Those that exist, the one that wins last."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    system = [*(folder / "pip" for folder in _system_folders()), Path("/etc")]
    user = [] if os.path.exists(chosen) else [Path(os.path.expanduser("~/.pip")), _user_folder() / "pip"]
    folders = [*system, *user, Path(sys.prefix)]
    return _existing([*(folder / "pip.conf" for folder in folders), Path(chosen)])


def is_true(setting: str) -> bool:
    return setting.strip().lower() in ("1", "true", "yes", "on", "y", "t")


def _is_for_uv(file: Path) -> bool:
    return file.name == "uv.toml" or b"tool.uv" in file.read_bytes()


def _existing(files: list[Path]) -> list[Path]:
    return [file for file in files if os.path.isfile(file) and os.access(file, os.R_OK)]


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path(os.path.expanduser("~/.config")))


def _system_folders() -> list[Path]:
    return [Path(each) for each in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":") if each]
