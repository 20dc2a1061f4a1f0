"""Where Python packages come from. The list of releases and the installer both go by this."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache as remember
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from reprogrid.environments.downloads import local_path
from reprogrid.support import cache, digests


@dataclass(frozen=True)
class Index:
    url: str | None = field(default=None, repr=False)  # None is the libraries' own default
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    flat: bool = False  # one folder or page with the files of all packages
    passed_over: tuple[int, ...] = ()  # answers that mean, like 404, that it lacks a package
    authenticate: str | None = None

    @classmethod
    def at(cls, address: str, base: Path | None = None, **settings: Any) -> "Index":
        """From a URL, which may hold credentials, or from a path relative to `base`."""
        if "://" not in address and not address.startswith("file:"):
            return cls(Path(base or "", os.path.expanduser(address)).absolute().as_uri(), **settings)
        parts = urlsplit(address)
        user, password = (each and unquote(each) for each in (parts.username, parts.password))
        url = address.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
        return cls(url, user, password, **settings)

    @property
    def path(self) -> Path | None:
        return local_path(self.url) if self.url else None

    @property
    def auth(self) -> tuple[str, str] | None:
        return (self.username or "", self.password or "") if self.username or self.password else None


@dataclass(frozen=True)
class Indexes:
    default: Index | None = Index()  # None under no-index
    extra: tuple[Index, ...] = ()
    links: tuple[Index, ...] = ()  # find-links, whose files add to those of the indexes
    strategy: str = "first-index"  # as uv calls it; pip's way is unsafe-best-match
    certificates: tuple[str, ...] = ()  # files and folders of authorities; none means the libraries' own
    client_certificate: str | None = None
    trusted: tuple[str, ...] = ()
    network: dict[str, Any] = field(default_factory=dict, repr=False)  # further settings of uv, as given
    cache_keys: tuple[str, ...] = field(default=(), repr=False)  # indexes in name only; see wheels.add

    @property
    def searched(self) -> list[Index]:
        return [*self.extra, *filter(None, [self.default])]

    def state(self) -> str:
        """Changes with the settings, and with the files of a source on this machine."""
        stamps = []
        for index in (*self.searched, *self.links):
            if path := index.path:
                files = [path, *path.glob("*"), *([] if index.flat else path.glob("*/*"))]
                stamps += [digests.stamp(file.stat()) for file in sorted(files) if file.exists()]
        return cache.digest([each.url for each in (*self.searched, *self.links)], repr(self), stamps)

    def authorities(self, folder: Path) -> str | None:
        """One file with all the certificates that are trusted. It is written to the folder if need be."""
        places = list(map(Path, self.certificates))
        if len(places) < 2 and not any(each.is_dir() for each in places):
            return next(iter(self.certificates), None)
        (folder / "authorities.pem").write_bytes(_certificates_in(self.certificates))
        return str(folder / "authorities.pem")

    def for_uv(self, folder: Path) -> dict[str, str]:
        """Variables for uv, one of which names a file written to the folder. Only they hold passwords."""
        env = {
            "UV_CONFIG_FILE": str(folder / "indexes.toml"),
            "UV_FIND_LINKS": ",".join(map(_with_credentials, self.links)),
            "UV_INDEX_STRATEGY": self.strategy,
            "SSL_CERT_FILE": self.authorities(folder),
            "SSL_CLIENT_CERT": self.client_certificate,
            "UV_INSECURE_HOST": " ".join(self.trusted),
        }
        text = _toml(self.network | {"no-index": not self.searched and not self.cache_keys})
        for number, url in enumerate(self.cache_keys):
            # no-index would hide them. An explicit default index has its other effects.
            only = not self.searched and number == 0
            text += "[[index]]\n" + _toml(
                {"name": f"key{number}", "url": url, "explicit": True, "default": only}
            )
        for number, index in enumerate(each for each in self.searched if each.url):
            env[f"UV_INDEX_REPROGRID{number}_USERNAME"] = index.username
            env[f"UV_INDEX_REPROGRID{number}_PASSWORD"] = index.password
            text += "[[index]]\n" + _toml(
                {
                    "name": f"reprogrid{number}",
                    "url": index.url,
                    "default": index is self.default,
                    "format": "flat" if index.flat else None,
                    "ignore-error-codes": index.passed_over,
                    "authenticate": index.authenticate,
                }
            )
        (folder / "indexes.toml").write_text(text, encoding="utf-8")
        return {name: value for name, value in env.items() if value}


@remember
def _certificates_in(places: tuple[str, ...]) -> bytes:
    found = []
    for file in (file for each in map(Path, places) for file in (each, *each.glob("*"))):
        with suppress(OSError):
            found += re.findall(
                rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", file.read_bytes()
            )
    return b"\n".join(dict.fromkeys(found)) + b"\n"


def _with_credentials(index: Index) -> str:
    user = ":".join(quote(each, safe="") for each in index.auth) + "@" if index.auth else ""
    return str(index.url).replace(",", "%2C").replace("://", f"://{user}", 1)


def _toml(settings: dict[str, Any]) -> str:
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items() if value
    )
