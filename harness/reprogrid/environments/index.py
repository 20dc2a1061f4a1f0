"""Ask a Python index which releases of a package exist, and for which Pythons they have a wheel."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache as remember
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pypi_simple
import requests
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from pypi_simple import DistributionPackage, ProjectPage

from reprogrid.environments.index_settings import Indexes
from reprogrid.scenario.sdk import Release, Source
from reprogrid.support import cache, versions
from reprogrid.support.errors import Broken

_MINORS = range(6, 16)  # of Python 3; uv installs for none older


def list_releases(source: Source, indexes: Indexes) -> list[Release]:
    package = str(source.index)
    files: list[DistributionPackage] = []
    for address in (*indexes.extra, indexes.default or pypi_simple.PYPI_SIMPLE_ENDPOINT):
        if not files or indexes.merged:
            files += _files(package, address, indexes)
    if not files:
        raise Broken(
            f"the package index has no '{package}'", "Check sdk.yaml, and pip's or uv's index setting."
        )
    by_version = defaultdict(list)
    for file in files:
        if file.version and versions.is_version(file.version):
            by_version[file.version].append(file)
    return [_release(version, its_files, source) for version, its_files in by_version.items()]


def pythons_for(wheel_name: str, requires_python: str | None = None) -> set[str]:
    """The Pythons on this machine's platform that can install a wheel."""
    try:
        offered = parse_wheel_filename(wheel_name)[3]
    except InvalidWheelFilename:
        return set()
    try:
        allowed = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        allowed = SpecifierSet()
    minors: set[int] = set()
    for tag in offered:
        found = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
        if found and tag.platform in _platforms() and not tag.abi.endswith("t"):
            first = int(found[2] or 0)
            minors |= {n for n in _MINORS if n >= first} if found[1] == "py" or tag.abi == "abi3" else {first}
    return {f"3.{minor}" for minor in minors if minor >= _MINORS[0] and f"3.{minor}.99" in allowed}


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
        digest=cache.digest(sorted(file.digests.get("sha256", file.filename) for file, _ in usable)),
        by_name_only=versions.is_pre_release(version) or all(file.is_yanked for file, _ in usable),
    )


def _files(package: str, address: str, indexes: Indexes) -> list[DistributionPackage]:
    parts = urlsplit(address)
    if parts.scheme in ("file", ""):
        page = Path(unquote(parts.path), canonicalize_name(package), "index.html")
        return ProjectPage.from_html(package, page.read_bytes()).packages if page.is_file() else []
    with pypi_simple.PyPISimple(address) as client:
        trusted = parts.hostname in indexes.trusted or parts.netloc in indexes.trusted
        client.s.verify = False if trusted else indexes.certificates or True
        try:
            return client.get_project_page(package, timeout=(10, 60)).packages
        except pypi_simple.NoSuchProjectError:
            return []
        except requests.HTTPError as error:
            cause = f"it answered {error.response.status_code}"
        except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            cause = type(error).__name__  # the message would hold the address
    raise Broken(
        f"cannot reach the package index to list {package} ({cause})",
        "Check the network, and the index that pip or uv is set up with.",
    )


@remember
def _platforms() -> frozenset[str]:
    return frozenset({"any", *tags.platform_tags()})
