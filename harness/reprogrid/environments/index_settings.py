"""The Python indexes that the user's uv or pip is set up with. uv's settings come first."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reprogrid.support.errors import BadInput


@dataclass(frozen=True)
class Indexes:
    default: str | None = None  # None is the libraries' own default
    extra: tuple[str, ...] = ()
    merged: bool = False  # pip takes releases from all indexes, uv from the first that has the package
    certificates: str | None = None
    trusted: tuple[str, ...] = ()

    def for_uv(self) -> dict[str, str]:
        """As variables, which keep a password in an address off the command line."""
        settings = {
            "UV_DEFAULT_INDEX": self.default,
            "UV_INDEX": " ".join(self.extra),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if self.merged and self.extra else None,
            "SSL_CERT_FILE": self.certificates,
            "UV_INSECURE_HOST": " ".join(self.trusted),
        }
        return {name: value for name, value in settings.items() if value}


def configured(project: Path) -> Indexes:
    env, pip = os.environ, _pip_settings()
    default = env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL")
    named = f"{env.get('UV_INDEX', '')} {env.get('UV_EXTRA_INDEX_URL', '')}".split()
    extra = [
        each if each.find("://") < each.find("=") or "=" not in each else each.partition("=")[2]
        for each in named
    ]
    # A variable set for pip is a more deliberate choice than a file left for uv.
    for settings in () if "PIP_INDEX_URL" in env else _uv_settings(project):
        indexes = [each for each in settings.get("index", []) if not each.get("explicit")]
        marked = next((each["url"] for each in indexes if each.get("default")), None)
        default = default or marked or settings.get("index-url")
        extra += [each["url"] for each in indexes if not each.get("default")] + settings.get(
            "extra-index-url", []
        )
    from_pip = not default and not extra
    return Indexes(
        default=default or pip.get("index-url"),
        extra=tuple(pip.get("extra-index-url", "").split() if from_pip else extra),
        merged=from_pip,
        certificates=env.get("SSL_CERT_FILE") or pip.get("cert") or env.get("REQUESTS_CA_BUNDLE"),
        trusted=tuple(f"{env.get('UV_INSECURE_HOST', '')} {pip.get('trusted-host', '')}".split()),
    )


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_settings(project: Path) -> Iterator[dict[str, Any]]:
    files = [
        project / "uv.toml",
        project / "pyproject.toml",
        _config_home() / "uv/uv.toml",
        Path("/etc/uv/uv.toml"),
    ]
    chosen = os.environ.get("UV_CONFIG_FILE")
    for file in filter(Path.is_file, [Path(chosen)] if chosen else files):
        try:
            settings = tomllib.loads(file.read_text(encoding="utf-8"))
        except ValueError as error:
            raise BadInput(f"{file}: {error}", "Correct uv's settings there.") from None
        settings = settings.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else settings
        yield settings | settings.get("pip", {})


def _pip_settings() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    folders = [
        Path("/etc/xdg/pip"),
        Path("/etc"),
        Path.home() / ".pip",
        _config_home() / "pip",
        Path(sys.prefix),
    ]
    parser = configparser.RawConfigParser()
    try:
        parser.read(
            [] if chosen == os.devnull else [*(folder / "pip.conf" for folder in folders), Path(chosen)]
        )
    except (configparser.Error, ValueError) as error:
        raise BadInput(f"pip's settings cannot be read: {error}", "Correct that file.") from None
    found = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    found += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.replace("_", "-"): value for name, value in found}
