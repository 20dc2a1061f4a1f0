"""Files that are not in the repository: weights, vendors' archives. None is used without its checksum."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download
from reprogrid.support import cache, digests
from reprogrid.support.errors import BadInput, Blocked


def locate(file: Download, lab: Lab) -> tuple[str, str]:
    """Where the file is and what its SHA-256 must be. Raises Blocked if the lab has not said."""
    if file.url:
        return file.url, str(file.sha256).lower()
    name = str(file.vendor)
    if not lab.vendor:
        raise Blocked(
            f"the vendor's file {name} is missing",
            "Name its folder or URL in REPROGRID_VENDOR, or as 'vendor' in the lab file.",
        )
    remote = "://" in lab.vendor
    place = f"{lab.vendor.rstrip('/')}/{quote(name)}" if remote else str(Path(lab.vendor, name).absolute())
    if not remote and not Path(place).is_file():
        raise Blocked(f"the vendor's file {name} is missing", "Put it in the lab's vendor folder.")
    if not (
        sha256 := file.sha256
        or lab.checksums.get(name)
        or (not remote and _listed_checksum(lab.vendor, name))
    ):
        raise Blocked(
            f"no checksum is known for {name}",
            "Give its SHA-256 under 'checksums' in the lab file, or in the vendor folder's SHA256SUMS.",
        )
    return place, sha256.lower()


def on_disk(file: Download, lab: Lab) -> Path | None:
    """Where a file lies that is used in place and not downloaded. It may be missing."""
    if not (place := file.url or lab.vendor):
        return None
    folder = local_path(place)
    return folder / str(file.vendor) if folder and not file.url else folder


def local_path(place: str) -> Path | None:
    if place.startswith("file:"):
        return Path(unquote(urlsplit(place).path))
    return None if "://" in place else Path(place).absolute()


def known_sha256(file: Download, lab: Lab) -> str | None:
    """Of the file that a run would get, as far as this machine can tell without downloading it."""
    if not file.sha256 and (path := on_disk(file, lab)) and path.is_file():
        return digests.sha256(path)
    return (file.sha256 or lab.checksums.get(str(file.vendor), "")).lower() or None


def fetch(file: Download, lab: Lab) -> Path:
    place, sha256 = locate(file, lab)
    if path := on_disk(file, lab):
        if not path.is_file():
            raise Blocked(f"{path.name} is missing", "Put it where the scenario says.")
        if digests.sha256(path) != sha256:
            raise _mismatch(path.name)
        return path
    name = PurePosixPath(unquote(urlsplit(place).path)).name or "file"
    import pooch

    pooch.get_logger().setLevel("ERROR")
    cache.hold(folder := cache.area("downloads") / sha256[:16])
    try:
        with cache.locked(f"download-{sha256}"):
            if not (folder / name).exists():
                cache.note_growth()
                with suppress(StopIteration, OSError):  # the same file under another name; it is checked too
                    os.link(next(folder.iterdir()), folder / name)
            return Path(pooch.retrieve(place, f"sha256:{sha256}", name, folder))
    except OSError as error:
        raise Blocked(
            f"cannot download {name} ({type(error).__name__})", "Check its URL and the network."
        ) from None
    except ValueError as error:
        raise (_mismatch(name) if "hash" in str(error) else BadInput(f"{name}: {error}")) from None


def _listed_checksum(folder: str, name: str) -> str | None:
    sums = Path(folder, "SHA256SUMS")
    lines = sums.read_text(errors="replace").splitlines() if sums.is_file() else []
    return next((line[:64] for line in lines if line[64:].strip(" *").removeprefix("./") == name), None)


def _mismatch(name: str) -> BadInput:
    return BadInput(
        f"{name} does not have the SHA-256 given for it", "Get the file again, or correct the checksum."
    )
