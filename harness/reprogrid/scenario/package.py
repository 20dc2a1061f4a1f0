"""One package of a requirements or freeze file, from a line in pip's syntax or in conda's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from reprogrid.support.errors import BadInput
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line

NAME = r"[A-Za-z0-9_][A-Za-z0-9._-]*"
_ARCHIVE = re.compile(r"([\w.-]+?)-(\d[\w.!+]*?)(?:(?:-[\w.]+){3,4}\.whl|\.tar\.gz|\.zip)")
_LOCATION = re.compile(r"[\w+]+://|git\+|file:|[./\\~]|[A-Za-z]:[\\/]|[^\s@]+\.(?:whl|tar\.gz|zip)(?:\s|$)")
# The options of pip, uv and conda whose value is the next word.
_TAKES_A_VALUE = re.compile(
    r"-[cefiprtCP]|--(?!no-(?!binary)).*-(?:url|links|dir|host|cert|binary|package|strategy|action|version)"
    r"|--(?:requirements?|constraints?|overrides?|editable|group|extra|file|name|channel|(?:default-)?index"
    r"|target|prefix|root|src|python|platform|implementation|abi|proxy|retries|timeout|cert|log|report|solver"
    r"|config-settings?|global-option|progress-bar|use-feature|use-deprecated|keyring-provider|prerelease"
    r"|resolution|exclude-newer|link-mode|torch-backend)"
)

# The conda packages that go by another name on an index.
_INDEX_NAMES = {
    "brotli-python": "brotli",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "numpy-base": "numpy",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pyqt": "pyqt5",
    "pytables": "tables",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "seaborn-base": "seaborn",
    "tensorflow-base": "tensorflow",
    "torchtriton": "triton",
}
# For a list without build strings, which would tell. An index may have a stranger's project of such a name.
_NATIVE = re.compile(
    r"_.*|lib(?!rosa$|cst$|sass$|tmux$|rt$).*|(?:cuda|xorg|ld_impl|aws|fonts?|gcc|gxx|ucrt|vs20\d\d)(?:[-_].*)?"
    r"|.*[-_](?:mutex|openmp|runtime)|python_abi|pytorch-cuda|cpuonly|cudatoolkit|cudnn|nccl|vc|blas|mkl|tbb"
    r"|bzip2|ca-certificates|expat|ffmpeg|freetype|giflib|gmp|hdf5|icu|jpeg|krb5|lcms2|lerc|lz4-c|mpc|mpfr"
    r"|ncurses|openblas|openjpeg|openssl|pthread-stubs|re2|readline|snappy|sqlite|tk|tzdata|xz|yaml|zlib|zstd"
)


@dataclass(frozen=True)
class LockedWheel:
    name: str
    address: str  # or a path. Empty if the lock gives none, as is `sha256`
    sha256: str


@dataclass(frozen=True)
class Package:
    name: str  # as an index spells it: lower case, with dashes
    version: str | None = None  # where the file gives exactly one, with its local part: 2.1.0+cu121
    specifier: str = ""  # all that the file allows: "==1.2", ">=1,<2", or "" for any version
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str | None = field(default=None, repr=False)  # or a path. It may hold a password: show `str(self)`
    editable: bool = False
    conda: bool = False  # conda built it, so an index's wheel of that version is a near match only
    where: str = field(default="", compare=False)  # file and line
    wheels: tuple[LockedWheel, ...] = field(default=(), repr=False, compare=False)
    hashes: tuple[str, ...] = field(default=(), repr=False)  # SHA-256, of any file that it allows. Sorted
    implied: bool = False  # a project that no line names
    own: bool = False  # the user's project

    @property
    def requirement(self) -> str:
        """What to ask an index for."""
        return self.name + (f"[{','.join(self.extras)}]" if self.extras else "") + self.specifier

    def __str__(self) -> str:
        return f"{self.name} @ {without_secrets(self.url)}" if self.url else self.requirement


def pinned(name: str, version: str) -> Package:
    """Linux distributions have versions that PEP 440 refuses, such as 0.1.43ubuntu1."""
    sign = "==" if _specifier(f"=={version}") else "==="
    return Package(canonicalize_name(name), version, sign + version)


def applies(package: Package, python: str | None, more: Mapping[str, str | frozenset[str]] = {}) -> bool:
    """Whether its marker holds on this machine, with that Python or else our own."""
    if not package.marker:
        return True
    parts = (python or "").split(".")
    given = {"python_version": ".".join(parts[:2]), "python_full_version": ".".join([*parts, "0"][:3])}
    try:
        return Marker(package.marker).evaluate({**(given if python else {}), **more})
    except (ValueError, KeyError):
        cause = f"{package.where}: the marker '{one_line(package.marker, 120)}' cannot be evaluated"
        raise BadInput(cause, "Correct it, or remove it.") from None


def is_location(text: str) -> bool:
    return _LOCATION.match(text) is not None


def path_in(address: str) -> str | None:
    """Of a `file:` address, or of one that is a path. None for an address on a network."""
    if address.startswith("file:"):
        return unquote(urlsplit(address).path)
    return None if "://" in address else address


def parse_requirement(line: str) -> Requirement | None:
    """With its canonical name. None for a path, or for a line that is not legal, as old packages have."""
    try:
        found = Requirement(line)
    except InvalidRequirement:
        return None
    found.name = canonicalize_name(found.name)
    return found


def to_install(command: Sequence[str]) -> list[str]:
    """The words after its `install`, `create` or `add`, without options and their values."""
    start = next((n for n, word in enumerate(command) if word in ("install", "create", "add")), len(command))
    has_names = not {"pip", "uv"} & {*command[:start]}  # conda's -n names an environment, and uv's is a flag
    return [
        word
        for before, word in pairwise(command[start:])
        if not (word.startswith("-") or _TAKES_A_VALUE.fullmatch(before) or (before == "-n" and has_names))
    ]


def from_pip(text: str) -> Package | None:
    """None if it is no requirement, or an address that does not tell its package's name."""
    if is_location(text):
        url, _, marker = text.partition("; ")
        return _at(None, url.strip(), (), marker.strip())
    if not (found := parse_requirement(text)):
        if odd := re.fullmatch(rf"({NAME})\s*==\s*(\d[\w.+~:-]*)", text):
            return pinned(odd[1], odd[2])
        spaced = re.fullmatch(rf"({NAME})\s*@\s*(file:.*)", text)
        return _at(spaced[1], spaced[2], (), "") if spaced else None
    extras, marker = tuple(sorted(found.extras)), str(found.marker or "")
    if found.url:
        return _at(found.name, found.url, extras, marker)
    return Package(found.name, pin(found.specifier), str(found.specifier), extras, marker)


def pin(specifier: SpecifierSet) -> str | None:
    exact = [each.version for each in specifier if each.operator in ("==", "===") and "*" not in each.version]
    return max(exact, key=len, default=None)


def _at(name: str | None, url: str, extras: tuple[str, ...], marker: str) -> Package | None:
    archive = _ARCHIVE.fullmatch(re.split(r"[/\\]", unquote(re.split(r"[#?]", url)[0]))[-1])
    egg = re.search(rf"[#&]egg=({NAME})", url)
    name = name or (egg[1] if egg else archive[1] if archive else None)
    if name is None:
        return None
    is_its = archive and canonicalize_name(archive[1]) == canonicalize_name(name)
    package = pinned(name, archive[2]) if archive and is_its else Package(canonicalize_name(name))
    # pip shows a conda package by the folder that it was built in, which is on no user's machine.
    by_conda = bool(re.match(r"file:.*_\d{10,}[/\\]work(?:[/\\]|$)", url))
    kept = None if by_conda else url
    return Package(package.name, package.version, package.specifier, extras, marker, kept, conda=by_conda)


def split_conda(text: str) -> tuple[str, str, str] | None:
    """The name, version and build of a conda spec such as `numpy=1.26.4=py311_0`, or of a package's URL."""
    if file := re.fullmatch(rf".*/({NAME})-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#.*)?", text):
        return file[1], f"=={file[2]}", file[3]
    bound = r"[=<>!~]*\s*[\d*][\w.*+!]*"
    found = re.fullmatch(
        rf"(?:\S+::)?({NAME})\s*((?:{bound}(?:\s*[,|]\s*{bound})*)?)(?:[=\s]+([\w.*+]+))?", text
    )
    return (found[1], found[2].replace(" ", ""), found[3] or "") if found else None


def is_native(name: str, build: str) -> bool:
    """Whether a conda package is no Python package. Those have `py` in their build string."""
    if name in _INDEX_NAMES:
        return False
    return "py" not in build if build and "*" not in build else _NATIVE.fullmatch(name) is not None


def from_conda(name: str, version: str, build: str) -> Package | None:
    """`version` is as conda writes it: `==1.2` is exact, and `=1.2` takes in 1.2.5."""
    by_conda = not build.startswith("pypi")
    name = canonicalize_name(_INDEX_NAMES.get(name, name) if by_conda else name)
    plain = re.fullmatch(r"(=*)(\d[\w.+!]*?)(\.?\*)?", version)
    if not plain:
        allowed = "" if version.strip("=") in ("", "*") else _specifier(version)
        return None if allowed is None else Package(name, None, allowed, conda=by_conda)
    is_exact = plain[1] == "==" or (build and "*" not in build) or plain[2].count(".") >= 2
    # OpenCV's wheels add a fourth number to the library's version.
    if plain[3] or not is_exact or (by_conda and name == "opencv-python"):
        allowed = _specifier(f"=={plain[2]}.*")
        if allowed:
            return Package(name, None, allowed, conda=by_conda)
    return Package(name, plain[2], pinned(name, plain[2]).specifier, conda=by_conda)


def _specifier(text: str) -> str | None:
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        return None
