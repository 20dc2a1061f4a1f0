"""A digest of all that an existing Python has installed: the same on any machine with the same files."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reprogrid.support import cache, digests
from reprogrid.support.folders import NEVER_CONTENT, is_ledger

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
# These belong to the machine, and differ between two that have the same build.
_PLATFORM = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|nsl|resolv|stdc\+\+|gcc_s|gomp|z|bz2|lzma|zstd|ffi|ssl|crypto"
    r"|crypt|uuid|expat|sqlite3|readline|tinfow?|ncursesw?|python3.*|cuda|nvidia-.*|nss_.*)(-[\d.]+)?)\.so[.\d]*"
)
_SYSTEM = re.compile(r"(/usr)?/lib(32|64)?(/[\w-]+-linux-\w+)?")
_ON_DISK = re.compile(r"/(?!/|proc/|sys/|dev/)")
_PREFIX_FOLDERS = ("bin", "lib", "libexec", "share", "etc", "opt")
# They say where and by what a package was installed.
RECEIPT = re.compile(r".*\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)")
_SHELL_HELPER = re.compile(r"(de)?activate.*|python[\d.]*", re.IGNORECASE)
_CHECKOUT = (".git", "pyproject.toml", "setup.py", "scenarios")


def digest(
    prefixes: tuple[str, str], paths: Sequence[str], module: Sequence[str], libraries: Sequence[str]
) -> str:
    """`paths` is its sys.path, `module` where the SDK's module lies, and `libraries` what that has loaded."""
    prefix, base = prefixes
    own = prefix != base or os.path.isdir(f"{prefix}/conda-meta")
    roots = [f"{prefix}/{name}" for name in _PREFIX_FOLDERS] if own else []
    stdlib = re.compile(rf"{re.escape(base)}/lib(64)?/python[\d.]+(zip|/lib-dynload)?")
    for path in [*(each for each in paths if not stdlib.fullmatch(each)), *module]:
        if not _is_under(path, (root for root in roots if not _is_checkout(root))):
            roots.append(path)
    parts = [of_path(root) for root in roots if os.path.exists(root)]
    whole = [root for root in roots if not _is_checkout(root)]
    outside = [each for each in libraries if not _is_under(each, whole) and "/lib-dynload/" not in each]
    outside = [each for each in outside if not _PLATFORM.fullmatch(os.path.basename(each))]
    folders = {os.path.dirname(each) for each in outside}
    # Outside the system's folders, a library's neighbours may be plugins that it loads later.
    private = {each for each in folders if not _SYSTEM.fullmatch(each)}
    loaded = [
        of_path(each) for each in outside if os.path.isfile(each) and os.path.dirname(each) not in private
    ]
    return cache.digest(parts, sorted(loaded), sorted(map(of_libraries, private)))


def named(settings: Iterable[Mapping[str, object]]) -> list[tuple[str, str]]:
    """The absolute paths in variables or options, each after the name that it is given under."""
    texts = [item for each in settings for item in sorted(each.items()) if isinstance(item[1], str)]
    return [(name, path) for name, text in texts for path in str(text).split(":") if _ON_DISK.match(path)]


def of_settings(settings: Iterable[Mapping[str, object]]) -> list[str]:
    """Of the files that they name, and of the folders in which they have code looked for."""
    found = []
    for name, path in named(settings):
        if os.path.isfile(path) or (name == "PYTHONPATH" and os.path.isdir(path)):
            found.append(of_path(path))
        elif name == "LD_LIBRARY_PATH" and not _SYSTEM.fullmatch(path.rstrip("/")):
            found.append(of_libraries(path))
    return found


def of_libraries(folder: str) -> str:
    files = {
        each.name: each.path for each in _entries(folder) if _LIBRARY.fullmatch(each.name) and each.is_file()
    }
    return digests.of_files(files, ("libraries", folder))


def of_path(path: str) -> str:
    if not os.path.isdir(path):
        return digests.sha256(Path(path)) if os.access(path, os.R_OK) else ""
    entries = _entries(path)
    if _is_checkout(path):
        entries = [each for each in entries if _is_importable(each.path)]
    files, texts = {}, {}
    for file in _files(entries, {os.stat(path).st_ino}):
        name = file[len(path) :].lstrip("/")
        if path.endswith("/bin") and _SHELL_HELPER.fullmatch(name):
            continue
        if (text := _without_own_paths(file)) is not None:
            texts[ascii(name)] = text
        elif not (".dist-info/" in name and RECEIPT.fullmatch(name)):
            files[name] = file
    return cache.digest(digests.of_files(files, path), texts)


def _files(entries: Iterable[os.DirEntry[str]], above: set[int]) -> Iterator[str]:
    """Follows links, but not back into a folder that it is in."""
    for entry in entries:
        if not os.access(entry, os.R_OK):
            continue
        if entry.is_file():
            yield entry.path
        elif entry.name not in NEVER_CONTENT and (inode := entry.stat().st_ino) not in above:
            inside = _entries(entry.path)
            if not is_ledger(each.name for each in inside):
                yield from _files(inside, above | {inode})


def _without_own_paths(file: str) -> bytes | None:
    """A launcher starts with its Python's path, and a .pth file lists folders that count by their content."""
    folder = file.rpartition("/")[0]
    if file.endswith(".pth") and folder.endswith("-packages"):
        return b"\n".join(line for line in Path(file).read_bytes().splitlines() if line.startswith(b"import"))
    if folder.endswith("/bin"):
        with open(file, "rb") as script:
            if script.read(2) == b"#!":
                return script.read().replace(os.fsencode(folder), b"")
    return None


def _is_checkout(folder: str) -> bool:
    """People work in one, so only what can be imported from it counts."""
    plain = folder.endswith("-packages") or os.path.isfile(f"{folder}/__init__.py")
    return not plain and any(os.path.exists(f"{folder}/{name}") for name in _CHECKOUT)


def _is_importable(path: str) -> bool:
    return path.endswith((".py", ".so", ".libs")) or os.path.isfile(f"{path}/__init__.py")


def _is_under(path: str, roots: Iterable[str]) -> bool:
    real = os.path.realpath(path)
    return any(f"{path}/".startswith(f"{root}/") or f"{real}/".startswith(f"{root}/") for root in roots)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []
