"""The Python indexes that the user's uv or pip is set up with. uv's settings come first."""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reprogrid.environments.indexes import Index, Indexes
from reprogrid.support.errors import BadInput
from reprogrid.support.installer_files import is_true, pip_files, uv_files

# uv's settings on how to reach an index. Those on what to choose from it would make builds differ by host.
_NETWORK = (
    *("native-tls", "system-certs", "keyring-provider", "http-proxy", "https-proxy", "no-proxy"),
    *("offline", "concurrent-downloads"),
)
# Where Linux distributions keep theirs. A Python that brings its own OpenSSL does not know.
_SYSTEM_AUTHORITIES = ("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem")
_LACKS_IT = (403,)  # how a storage bucket answers for a package that it does not have


class _UvIndex(Struct, rename="kebab"):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    format: str = "simple"
    authenticate: str | None = None
    ignore_error_codes: tuple[int, ...] | None = None


class _Uv(Struct, rename="kebab"):
    index: list[_UvIndex] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool | None = None
    index_strategy: str | None = None
    allow_insecure_host: list[str] = []


def configured(project: Path) -> Indexes:
    try:
        return _configured(project)
    except ValueError:  # its message may quote a password
        raise BadInput(
            "an index's address in pip's or uv's settings is malformed",
            "Percent-encode the special characters of its password.",
        ) from None


def _configured(project: Path) -> Indexes:
    env, pip, files = os.environ, _pip_settings(), list(_uv_settings(project))
    layers = [(_uv_variables(), Path.cwd())]
    # A variable set for pip is a more deliberate choice than a file left for uv.
    layers += [(_without_indexes(each) if env.get("PIP_INDEX_URL") else each, at) for each, at, _ in files]
    default, extra, uv_chose = _uv_indexes(layers, pip.get("index-url"))
    if not uv_chose:
        extra = [Index.at(each, passed_over=_LACKS_IT) for each in pip.get("extra-index-url", "").split()]
    no_index = next((each.no_index for each, _ in layers if each.no_index is not None), False)
    if no_index or (is_true(pip.get("no-index", "")) and ("PIP_NO_INDEX" in env or not uv_chose)):
        default, extra = None, []
    links = [Index.at(link, at, flat=True) for each, at in layers for link in each.find_links]
    if any(each.path and not each.path.exists() for each in links):
        raise BadInput("a folder in uv's find-links does not exist", "Create it, or correct the setting.")
    # pip passes over a folder that is not there.
    pip_links = [Index.at(link, flat=True) for link in pip.get("find-links", "").split()]
    links += [each for each in pip_links if not each.path or each.path.exists()]
    strategy = next((each.index_strategy for each, _ in layers if each.index_strategy), "first-index")
    trusted = [host for each, _ in layers for host in each.allow_insecure_host]
    network = {key: raw[key] for *_, raw in reversed(files) for key in _NETWORK if key in raw}
    network = _pips_proxy(pip) | network
    for key in ("native-tls", "system-certs", "keyring-provider"):
        if value := env.get("UV_" + key.upper().replace("-", "_")):
            network[key] = value if key == "keyring-provider" else is_true(value)
    client = env.get("SSL_CLIENT_CERT") or pip.get("client-cert")
    return Indexes(
        default=default,
        extra=tuple(extra),
        links=tuple(dict.fromkeys(links)),
        strategy="unsafe-best-match" if extra and not uv_chose else strategy,
        certificates=_authorities(pip, system=bool(network.get("native-tls") or network.get("system-certs"))),
        client_certificate=client and os.path.abspath(os.path.expanduser(client)),
        trusted=(*trusted, *pip.get("trusted-host", "").split()),
        network=network | ({"offline": True} if is_true(env.get("UV_OFFLINE", "")) else {}),
    )


def _pips_proxy(pip: dict[str, str]) -> dict[str, Any]:
    """As uv's settings, for the schemes that have no proxy in the variables which uv reads."""
    if not (proxy := pip.get("proxy")):
        return {}
    env = {name.lower(): value for name, value in os.environ.items() if value}
    schemes = [each for each in ("http", "https") if not {f"{each}_proxy", "all_proxy"} & env.keys()]
    found = {f"{each}-proxy": proxy if "://" in proxy else f"http://{proxy}" for each in schemes}
    return found | {"no-proxy": env.get("no_proxy", "").replace(",", " ").split()}


def _authorities(pip: dict[str, str], *, system: bool) -> tuple[str, ...]:
    """All that uv or pip is told to trust."""
    folders = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    uvs = [
        os.environ.get("SSL_CERT_FILE"),
        *(each for each in folders if os.path.isdir(each) and os.listdir(each)),
    ]
    if system and not any(uvs):
        uvs = [each for each in _SYSTEM_AUTHORITIES if os.path.exists(each)]
    named = filter(None, [*uvs, pip.get("cert"), os.environ.get("REQUESTS_CA_BUNDLE")])
    return tuple(dict.fromkeys(os.path.abspath(os.path.expanduser(each)) for each in named))


def _without_indexes(settings: _Uv) -> _Uv:
    return msgspec.structs.replace(settings, index=[], index_url=None, extra_index_url=[], no_index=None)


def _uv_indexes(layers: list[tuple[_Uv, Path]], pips: str | None) -> tuple[Index | None, list[Index], bool]:
    """The default index, the others, and whether uv's settings name any."""
    given: dict[object, tuple[_UvIndex, Path]] = {}
    for settings, base in layers:
        plain = [_UvIndex(url) for url in settings.extra_index_url]
        plain += [_UvIndex(settings.index_url, default=True)] if settings.index_url else []
        for each in (*settings.index, *plain):
            given.setdefault(each.name or (each.url, each.default), (each, base))
    extra = [_index(each, base) for each, base in given.values() if not (each.default or each.explicit)]
    for each, base in given.values():
        if each.default and each.explicit:  # it serves no package of ours, and yet it displaces the default
            return extra.pop() if extra else None, extra, True
        if each.default:
            return _index(each, base), extra, True
    return Index.at(pips) if pips else Index(), extra, bool(extra)


def _index(given: _UvIndex, base: Path) -> Index:
    codes = given.ignore_error_codes
    passed_over = (() if given.default else _LACKS_IT) if codes is None else codes
    index = Index.at(
        given.url, base, flat=given.format == "flat", passed_over=passed_over, authenticate=given.authenticate
    )
    prefix = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", given.name.upper())
    username, password = (os.environ.get(f"{prefix}_{part}") for part in ("USERNAME", "PASSWORD"))
    return (
        replace(index, username=username, password=password)
        if given.name and (username or password)
        else index
    )


def _uv_variables() -> _Uv:
    def named(text: str, *, default: bool = False) -> _UvIndex:
        found = re.fullmatch(r"([\w.-]+)=(.+)", text)
        return _UvIndex(found[2], found[1], default) if found else _UvIndex(text, default=default)

    env = os.environ
    default = env.get("UV_DEFAULT_INDEX", "").strip()
    return _Uv(
        index=[
            *map(named, env.get("UV_INDEX", "").split()),
            *([named(default, default=True)] if default else []),
        ],
        index_url=env.get("UV_INDEX_URL"),
        extra_index_url=env.get("UV_EXTRA_INDEX_URL", "").split(),
        find_links=[each.strip() for each in env.get("UV_FIND_LINKS", "").split(",") if each.strip()],
        no_index=is_true(env.get("UV_NO_INDEX", "")) or None,
        index_strategy=env.get("UV_INDEX_STRATEGY"),
        allow_insecure_host=env.get("UV_INSECURE_HOST", "").split(),
    )


def _uv_settings(project: Path) -> Iterator[tuple[_Uv, Path, dict[str, Any]]]:
    """Each file's settings, its folder, and all that it says."""
    for file in uv_files(project):
        try:
            raw = tomllib.loads(file.read_text(encoding="utf-8"))
            raw = raw.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else raw
            raw |= raw.get("pip", {})
            yield msgspec.convert(raw, _Uv), file.parent, raw
        except (ValueError, TypeError, msgspec.ValidationError) as error:
            raise BadInput(f"{file}: {error}", "Correct uv's settings there.") from None


def _pip_settings() -> dict[str, str]:
    found: list[tuple[str, str]] = []
    parser = configparser.RawConfigParser()
    for file in pip_files():
        try:
            parser.read(file, encoding="utf-8")
        except (configparser.Error, ValueError) as error:  # its message quotes the line, password and all
            raise BadInput(
                f"{file}: pip's settings cannot be read ({type(error).__name__})", "Correct that file."
            ) from None
    found += [
        item for section in ("global", "install") if section in parser for item in parser.items(section)
    ]
    found += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.replace("_", "-"): value for name, value in found if value}
