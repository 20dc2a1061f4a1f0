"""The format of sdk.yaml: how to obtain and drive each release of an SDK."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from reprogrid.scenario.model import Format, Subject, Text, Texts, many
from reprogrid.scenario.switches import Switch, check_switches
from reprogrid.support import versions, yaml_file
from reprogrid.support.errors import Blocked, Broken, Uninstallable, Unstartable, did_you_mean

PACKAGE = Path(__file__).resolve().parent.parent
PROBES = PACKAGE / "probes"
ORIGINS = ("index", "conda", "interpreter", "toolkit", "image", "dockerfile")
_UNLISTED = {kind.__name__: kind for kind in (Blocked, Uninstallable, Unstartable)}


class Source(Format, frozen=True, kw_only=True, omit_defaults=True):
    """Where some releases come from. Give one of index, conda, interpreter, toolkit, image, dockerfile."""

    index: str | None = None
    conda: str | None = None
    interpreter: str | None = None
    toolkit: str | None = None  # a CUDA toolkit's folder, or `installed` for each that the machine has
    image: str | None = None
    dockerfile: str | None = None
    releases: Texts | None = None
    devices: Texts | None = None
    python: Text | None = None
    variant: str | None = None  # a wheel's local label, or the start of a conda package's build string
    requires: Texts | None = None
    exclude: Texts | None = None
    # Index name -> conda name. With these, a row's `requires` is for pip, and only these come from conda.
    channel_names: dict[str, str] = {}
    libraries: Texts | None = None  # conda packages, installed apart and without their dependencies
    libpython: bool = False  # the wheel links its Python's shared library
    nvidia_wheels: bool = False  # the libraries in NVIDIA's wheels go on the library path
    base: str | None = None
    archive: str | None = None
    supplement: str | None = None  # a second archive, which the build gets if the lab has it
    env: dict[str, Text] = {}

    def serves(self, device_kind: str) -> bool:
        return self.devices is None or device_kind in [kind.lower() for kind in many(self.devices)]


class SdkFile(Format, frozen=True, kw_only=True):
    """An SDK: its sources, in order of preference, and the probe that drives it."""

    format: Annotated[int, Meta(ge=1, le=1)] = 1
    title: Text = ""
    module: str | None = None
    precompile: Texts | None = None  # modules that the SDK imports only once it is used
    compiler: Text | None = None  # a version of GCC, for an SDK that compiles C++ as it runs
    probe: str | None = None
    cuda_libraries: str | None = None  # a file beside sdk.yaml that names those that the SDK opens on a GPU
    smoke: Literal["onnx"] | Subject | None = None
    smoke_for: dict[str, str] = {}  # a pattern -> one more script, for rows whose code or options have it
    unoptimised: dict[str, Any] = {}  # the probe's options that turn optimisations off
    env: dict[str, Text] = {}
    sources: Annotated[tuple[Source, ...], Meta(min_length=1)]
    switches: tuple[Switch, ...] = ()  # for `explain`, from broad to narrow


class Sdk(Struct, frozen=True):
    name: str
    folder: Path
    recipe: SdkFile

    @property
    def probe(self) -> Path | None:
        """A file beside sdk.yaml, or a built-in probe by name."""
        probe = self.recipe.probe
        if probe is None:
            return None
        return self.folder / probe if probe.endswith(".py") else PROBES / "sdks" / f"{probe}.py"


class Release(Struct, frozen=True, kw_only=True):
    """One build of an SDK that a source offers."""

    version: str
    source: Source
    pythons: tuple[str, ...] = ()  # those with a wheel for this machine
    published: str | None = None
    digest: str = ""  # tells apart two builds with one version
    by_name_only: bool = False  # yanked, a pre-release or without a wheel: ranges leave it out
    wheel: str | None = None
    pins: tuple[str, ...] | None = None  # of an exact environment: all that it holds, as requirements
    previous: str | None = None  # the release before it, of those that ranges take in
    unlisted: tuple[str, str, str] | None = None  # why its source gave no answer: class, cause, remedy

    def require_listed(self) -> None:
        """Raises the error that this release stands for, if it does."""
        if self.unlisted:
            kind, cause, remedy = self.unlisted
            raise _UNLISTED.get(kind, Broken)(cause, remedy)


def built_in_folder() -> Path:
    """containers/ is inside the package in a wheel, and two levels up in a checkout."""
    installed = PACKAGE / "containers"
    return installed if installed.is_dir() else PACKAGE.parent.parent / "containers"


def load_sdk(path: Path) -> Sdk:
    document = yaml_file.read(path, SdkFile)
    sdk = Sdk(path.parent.name.lower(), path.parent.resolve(), msgspec.convert(document.data, SdkFile))
    if sdk.probe and not sdk.probe.is_file():
        built_in = [probe.stem for probe in (PROBES / "sdks").glob("[!_]*.py")]
        document.fail(("probe",), "no such probe", did_you_mean(sdk.probe.stem, built_in))
    if isinstance(smoke := sdk.recipe.smoke, Subject) and not (smoke.model or smoke.script):
        document.fail(("smoke",), "names nothing to run", "Give 'model' or 'script'.")
    if (listing := sdk.recipe.cuda_libraries) and not (sdk.folder / listing).is_file():
        document.fail(("cuda_libraries",), f"'{listing}' is not in {sdk.folder}", "Add the file.")
    for pattern, script in sdk.recipe.smoke_for.items():
        try:
            re.compile(pattern)
        except re.error as error:
            document.fail(("smoke_for", pattern), f"not a regular expression: {error}", "Correct it.")
        if not (sdk.folder / script).is_file():
            document.fail(("smoke_for", pattern), f"'{script}' is not in {sdk.folder}", "Add the file.")
    for number, source in enumerate(sdk.recipe.sources):
        _check_source(source, sdk.folder, document, ("sources", number))
    check_switches(sdk.recipe.switches, sdk.folder, document)
    return sdk


def _check_source(source: Source, folder: Path, document: yaml_file.Document, key: yaml_file.KeyPath) -> None:
    if sum(getattr(source, origin) is not None for origin in ORIGINS) != 1:
        document.fail(key, "a source has one origin", f"Give exactly one of: {', '.join(ORIGINS)}.")
    try:
        named = [versions.named_version(each) for each in many(source.releases)]
    except ValueError as error:
        document.fail((*key, "releases"), str(error))
    if (source.image or source.dockerfile) and not (named and all(named)):
        document.fail((*key, "releases"), "an image has no index to ask", "List its releases one by one.")
    for name in ("libraries", "variant"):
        if getattr(source, name) and not (source.index or source.conda):
            document.fail((*key, name), "applies to index and conda sources", "Remove it.")
    if source.channel_names and source.conda not in source.channel_names.values():
        remedy = "Use it on a conda source, and include that package, as in {torch: pytorch}."
        document.fail((*key, "channel_names"), "does not name the source's own conda package", remedy)
    for name in ("libpython", "nvidia_wheels"):
        if getattr(source, name) and not source.index:
            document.fail((*key, name), "applies to index sources", "Remove it.")
    env = source.env | document.data.get("env", {})
    if (source.libraries or source.libpython or source.nvidia_wheels) and "LD_LIBRARY_PATH" in env:
        document.fail(key, "LD_LIBRARY_PATH in 'env' would hide the source's libraries", "Remove it.")
    if source.dockerfile and not (folder / source.dockerfile).is_file():
        document.fail((*key, "dockerfile"), f"'{source.dockerfile}' is not in {folder}", "Add the file.")
