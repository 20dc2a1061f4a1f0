"""Files that are not in the repository: weights, vendors' archives. None is used without its checksum."""

from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from reprogrid.scenario.lab import Lab
from reprogrid.scenario.model import Download
from reprogrid.support import cache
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


def fetch(file: Download, lab: Lab) -> Path:
    place, sha256 = locate(file, lab)
    parts = urlsplit(place)
    name = PurePosixPath(unquote(parts.path)).name or "file"
    if parts.scheme in ("", "file"):
        path = Path(unquote(parts.path) if parts.scheme else place)
        if not path.is_file():
            raise Blocked(f"{name} is missing", "Put it where the scenario says.")
        if cache.file_sha256(path) != sha256:
            raise _mismatch(name)
        return path
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        with cache.locked(f"download-{sha256}"):
            return Path(
                pooch.retrieve(place, f"sha256:{sha256}", name, cache.area("downloads") / sha256[:16])
            )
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
