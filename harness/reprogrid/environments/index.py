"""Ask a Python index which releases of a package exist, and for which Pythons they have a wheel."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging.utils import canonicalize_name
from pypi_simple import DistributionPackage, Link

from reprogrid.environments.indexes import Index, Indexes
from reprogrid.environments.wheel_tags import pythons_for
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, digests, versions
from reprogrid.support.errors import Broken, NotOnIndex
from reprogrid.support.tool import run_tool


def list_releases(source: Source, indexes: Indexes, warn: Callable[[str], None]) -> list[Release]:
    package = str(source.index)
    files: list[DistributionPackage] = []
    for index in indexes.searched:
        if not files or indexes.strategy != "first-index":
            files += _files(package, index, indexes, warn)
    files += [file for index in indexes.links for file in _files(package, index, indexes, warn)]
    if source.variant:  # few indexes have one, so to find none is no fault
        files = [file for file in files if (file.version or "").endswith(f"+{source.variant}")]
        files = [replace(file, version=str(file.version).partition("+")[0]) for file in files]
    elif not files:
        where = "the package index has" if indexes.searched else "no-index is set, and find-links has"
        raise NotOnIndex(f"{where} no '{package}'", "Check sdk.yaml, and pip's or uv's index setting.")
    by_version = defaultdict(list)
    for file in files:
        if file.version and versions.is_version(file.version):
            by_version[file.version].append(file)
    return [_release(version, its_files, source) for version, its_files in by_version.items()]


def _release(version: str, files: Iterable[DistributionPackage], source: Source) -> Release:
    usable = [
        (file, pythons) for file in files if (pythons := pythons_for(file.filename, file.requires_python))
    ]
    uploads = [file.upload_time for file, _ in usable if file.upload_time]
    return Release(
        version=version,
        source=source,
        pythons=tuple(sorted({python for _, pythons in usable for python in pythons}, key=versions.sort_key)),
        published=max(uploads).isoformat() if uploads else None,
        digest=cache.digest(sorted({_hash(file) for file, _ in usable})),
        hashes=tuple(file.digests["sha256"] for file, _ in usable if "sha256" in file.digests),
        wheel_names=tuple(file.filename for file, _ in usable if "sha256" in file.digests),
        by_name_only=versions.is_pre_release(version) or all(file.is_yanked for file, _ in usable),
    )


def _hash(file: DistributionPackage) -> str:
    return file.digests.get("sha256") or min(file.digests.values(), default=file.filename)


def _files(
    package: str, index: Index, indexes: Indexes, warn: Callable[[str], None]
) -> list[DistributionPackage]:
    if path := index.path:
        return _on_disk(package, path if index.flat else path / canonicalize_name(package))
    address = index.url or pypi_simple.PYPI_SIMPLE_ENDPOINT
    with (
        pypi_simple.PyPISimple(address, _credentials(index, indexes)) as client,
        tempfile.TemporaryDirectory(prefix="reprogrid-index-") as folder,
    ):
        # A session's own settings would give way to the environment's.
        get: Any = client.s.get
        client.s.get = partial(get, **_how_to_reach(address, indexes, Path(folder)))  # type: ignore[method-assign]
        try:
            if not index.flat:
                return client.get_project_page(package, timeout=(10, 60)).packages
            page = client.s.get(address, headers={"Accept": "text/html"})
            page.raise_for_status()
            return _linked(package, page.content)
        except pypi_simple.NoSuchProjectError:
            return []
        except requests.HTTPError as error:
            if (status := error.response.status_code) in index.passed_over:
                if index.auth:
                    warn(f"an index answered {status} for {package} and is passed over. Check its password.")
                return []
            cause = f"it answered {status}"
        except (
            OSError,
            ValueError,
            pypi_simple.UnsupportedRepoVersionError,
            pypi_simple.UnsupportedContentTypeError,
        ) as error:
            cause = type(error).__name__  # the message would hold the address
    raise Broken(
        f"cannot reach the package index to list {package} ({cause})",
        "Check the network, and the index, proxy and certificates that pip or uv is set up with.",
    )


def _how_to_reach(address: str, indexes: Indexes, folder: Path) -> dict[str, Any]:
    """The arguments with which requests goes about it as uv does."""
    parts, network = urlsplit(address), indexes.network
    trusted = {host.rpartition("://")[2].rstrip("/") for host in indexes.trusted}
    proxies = {each: network[f"{each}-proxy"] for each in ("http", "https") if f"{each}-proxy" in network}
    direct = ",".join(network.get("no-proxy", ()))
    return {
        "verify": not trusted & {parts.hostname, parts.netloc} and (indexes.authorities(folder) or True),
        "cert": indexes.client_certificate,
        "proxies": {} if direct and requests.utils.should_bypass_proxies(address, direct) else proxies,
        "timeout": (10, 60),
    }


def _credentials(index: Index, indexes: Indexes) -> tuple[str, str] | None:
    if index.username and not index.password and indexes.network.get("keyring-provider") == "subprocess":
        for service in (str(index.url), urlsplit(str(index.url)).netloc):
            if (found := run_tool(["keyring", "get", service, index.username], timeout=60)).ok:
                return index.username, found.stdout.rstrip("\r\n")
    return index.auth


def _on_disk(package: str, path: Path) -> list[DistributionPackage]:
    """From a page, or else from the files of a folder."""
    for page in (path, path / "index.html"):
        if page.is_file():
            return _linked(package, page.read_bytes())
    links = [Link(file.name, file.as_uri(), {}) for file in sorted(path.glob("*")) if file.is_file()]
    return [
        replace(each, digests={"sha256": digests.sha256(path / each.filename)})
        for each in _of_package(package, links)
    ]


def _linked(package: str, html: bytes) -> list[DistributionPackage]:
    # The text of a link on a hand-made page need not be the file's name.
    links = pypi_simple.RepositoryPage.from_html(html).links
    named = [replace(link, text=unquote(urlsplit(link.url).path).rpartition("/")[2]) for link in links]
    return _of_package(package, named)


def _of_package(package: str, links: Iterable[Link]) -> list[DistributionPackage]:
    files = [DistributionPackage.from_link(link, package) for link in links]
    return [each for each in files if canonicalize_name(each.project or "") == canonicalize_name(package)]
