"""The format of sdk.yaml: how to obtain and drive each release of an SDK."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from reprogrid.scenario.model import Format, Subject, Text, Texts, many
from reprogrid.scenario.switches import Switch, check_switches
from reprogrid.support import cache as caches
from reprogrid.support import versions, yaml_file
from reprogrid.support.errors import Blocked, Broken, ReprogridError, Uninstallable, Unstartable, did_you_mean

PACKAGE = Path(__file__).resolve().parent.parent
PROBES = PACKAGE / "probes"
ORIGINS = ("index", "conda", "interpreter", "toolkit", "image", "dockerfile")
_UNLISTED = {kind.__name__: kind for kind in (Blocked, Uninstallable, Unstartable)}

Part = Literal["symptom", "snippet", "values", "log", "window", "model", "steps", "environment"]
Form = Mapping[str, tuple[Part, ...]]  # a bug report's headings in order, and what goes under each
DEFAULT_FORM: Form = {
    "Symptom": ("symptom", "snippet", "values", "log"),
    "Releases": ("window",),
    "To reproduce": ("steps", "model"),
    "Environment": ("environment",),
}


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
    cpu_only: bool = False  # leaves out a conda package's builds for GPUs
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


class Companions(Format, frozen=True, kw_only=True):
    """The packages that go with an SDK, by their names on the index."""

    parts: Texts | None = None  # of the SDK itself, with version numbers of their own
    brought: Texts | None = None  # every release installs them
    in_step: Texts | None = None  # each release of these is built for one release of the SDK
    built_on: Text | None = None  # a pattern for those that work only with the releases of their own time
    reported: Texts | None = None  # a bug report gives their versions


class InReports(Format, frozen=True, kw_only=True):
    """The patterns by which `new` knows the SDK in a pasted report."""

    names: Text  # what people and package lists call it, in lower case
    prints: Texts  # what only its own output holds
    form: Text | None = None  # a line that only its bug form has
    outranks: Texts | None = None  # SDKs whose `prints` its own output may hold too


class SdkFile(Format, frozen=True, kw_only=True):
    """An SDK: its sources, in order of preference, and the probe that drives it."""

    format: Annotated[int, Meta(ge=1, le=1)] = 1
    title: Text = ""
    aliases: Texts | None = None  # other names that `new --sdk` takes
    module: str | None = None
    precompile: Texts | None = None  # modules that the SDK imports only once it is used
    compiler: Text | None = None  # a version of GCC, for an SDK that compiles C++ as it runs
    probe: str | None = None
    suffixes: Texts | None = None  # of the models that the probe loads
    must_hold: dict[str, Texts] = {}  # a member's name -> suffixes of zip files that are no model without it
    snippet: str | None = None  # a file beside sdk.yaml that writes the SDK's calls for minimal.py
    cuda_libraries: str | None = None  # a file beside sdk.yaml that names those that the SDK opens on a GPU
    smoke: Literal["onnx"] | Subject | None = None
    smoke_for: dict[str, str] = {}  # a pattern -> one more script, for rows whose code or options have it
    unoptimised: dict[str, Any] = {}  # the probe's options that turn optimisations off
    env: dict[str, Text] = {}
    sources: Annotated[tuple[Source, ...], Meta(min_length=1)]
    switches: tuple[Switch, ...] = ()  # for `explain`, from broad to narrow
    companions: Companions | None = None
    bug_form: dict[str, tuple[Part, ...]] = {}
    in_reports: InReports | None = None

    def deciding(self) -> "SdkFile":
        """Without the keys that have no part in a verdict."""
        idle = ("aliases", "suffixes", "snippet", "companions", "in_reports")
        return replace(self, title="", switches=(), must_hold={}, bug_form={}, **dict.fromkeys(idle))


class Sdk(Struct, frozen=True):
    name: str
    folder: Path
    recipe: SdkFile
    is_package: bool = False  # it has no sdk.yaml, so it may not exist, and its module is a guess
    like: str | None = None  # a recipe whose name is near the package's, and was perhaps meant

    @property
    def file_name(self) -> str:
        """A colon would split PATH, and a container's mounts."""
        return self.name.replace(":", "-")

    @property
    def probe(self) -> Path | None:
        """A file beside sdk.yaml, or a built-in probe by name."""
        probe = self.recipe.probe
        if probe is None:
            return None
        return self.folder / probe if probe.endswith(".py") else PROBES / "sdks" / f"{probe}.py"

    @property
    def is_built_in(self) -> bool:
        return self.folder.parent == built_in_folder()

    @property
    def suffixes(self) -> dict[str, str | None]:
        """Those that its probe loads, each with the member that such a file must hold. Empty if not told."""
        recipe = self._giving("suffixes", lambda each: each.probe).recipe
        members = {each.lower(): member for member, some in recipe.must_hold.items() for each in many(some)}
        return {each.lower(): members.get(each.lower()) for each in many(recipe.suffixes)}

    @property
    def snippet(self) -> Path | None:
        sdk = self._giving("snippet", lambda each: each.probe)
        return sdk.folder / sdk.recipe.snippet if sdk.recipe.snippet else None

    @property
    def companions(self) -> Companions:
        return self._giving("companions", lambda each: each.package).recipe.companions or Companions()

    @property
    def bug_form(self) -> Form:
        return self._giving("bug_form", lambda each: each.package).recipe.bug_form or DEFAULT_FORM

    @property
    def package(self) -> str:
        """Its top-level module."""
        return (self.recipe.module or "").partition(".")[0]

    def _giving(self, key: str, shared: Callable[["Sdk"], object]) -> "Sdk":
        """A project's recipe that leaves the key out takes it from the built-in one that it is like."""
        if getattr(self.recipe, key) or not shared(self) or self.is_built_in:
            return self
        return next((each for each in built_in_sdks() if shared(each) == shared(self)), self)


class BuildCommand(Struct, frozen=True):
    """Runs once in each environment, in a copy of the project."""

    command: str
    root: str
    state: str  # of the project's files
    env: dict[str, str] = {}


class Checkout(Struct, frozen=True):
    """The commit that a release is. Its environment gets its files, and what `command` builds there."""

    repository: str
    commit: str
    package: str
    command: str | None = None
    scripts: dict[str, str] = {}  # the user's files that the command runs, by their names in it


class Release(Struct, frozen=True, kw_only=True):
    """One build of an SDK that a source offers."""

    version: str
    source: Source
    pythons: tuple[str, ...] = ()  # those with a wheel for this machine
    published: str | None = None
    digest: str = ""  # tells apart two builds with one version
    hashes: tuple[str, ...] = ()  # the SHA-256 of each wheel for this machine, if the index gives them
    wheel_names: tuple[str, ...] = ()  # of those
    by_name_only: bool = False  # yanked, a pre-release or without a wheel: ranges leave it out
    wheel: str | None = None
    pins: tuple[str, ...] | None = None  # of an exact environment: all that it holds, as requirements
    build: BuildCommand | None = None
    checkout: Checkout | None = None
    built: str | None = None  # the time of its commit, or at which its wheel was packed
    previous: str | None = None  # the release before it, of those that ranges take in
    unlisted: tuple[str, str, str] | None = None  # why its source gave no answer: class, cause, remedy

    def with_build(self, build: BuildCommand | None) -> "Release":
        """What a build command has written into is no other project's environment."""
        return replace(self, build=build, digest=caches.digest(self.digest, build)) if build else self

    def failing_with(self, error: ReprogridError | None) -> "Release":
        return replace(self, unlisted=error and (type(error).__name__, error.cause, error.remedy))

    def require_listed(self) -> None:
        """Raises the error that this release stands for, if it does."""
        if self.unlisted:
            kind, cause, remedy = self.unlisted
            raise _UNLISTED.get(kind, Broken)(cause, remedy)


def built_in_folder() -> Path:
    """containers/ is inside the package in a wheel, and two levels up in a checkout."""
    installed = PACKAGE / "containers"
    return installed if installed.is_dir() else PACKAGE.parent.parent / "containers"


@cache
def built_in_sdks() -> list[Sdk]:
    return [load_sdk(folder / "sdk.yaml") for folder in sorted(built_in_folder().glob("[!_.]*/"))]


def load_sdk(path: Path) -> Sdk:
    document = yaml_file.read(path, SdkFile)
    sdk = Sdk(path.parent.name.lower(), path.parent.resolve(), msgspec.convert(document.data, SdkFile))
    if sdk.probe and not sdk.probe.is_file():
        built_in = [probe.stem for probe in (PROBES / "sdks").glob("[!_]*.py")]
        document.fail(("probe",), "no such probe", did_you_mean(sdk.probe.stem, built_in))
    if isinstance(smoke := sdk.recipe.smoke, Subject) and not (smoke.model or smoke.script):
        document.fail(("smoke",), "names nothing to run", "Give 'model' or 'script'.")
    for key in ("cuda_libraries", "snippet"):
        document.require_file((key,), getattr(sdk.recipe, key))
    for pattern, script in sdk.recipe.smoke_for.items():
        document.require_pattern(("smoke_for", pattern), pattern)
        document.require_file(("smoke_for", pattern), script)
    for number, source in enumerate(sdk.recipe.sources):
        _check_source(source, document, ("sources", number))
    check_switches(sdk.recipe.switches, document)
    if not sdk.is_built_in:  # their patterns are compiled only when they are needed
        _check_descriptions(sdk.recipe, document)
    return sdk


def _check_descriptions(recipe: SdkFile, document: yaml_file.Document) -> None:
    for suffix in many(recipe.suffixes):
        if not re.fullmatch(r"\.[\w+-]+", suffix):
            document.fail(("suffixes",), f"'{suffix}' is no suffix", "Write one dot and a name, as in .onnx.")
    for member, some in recipe.must_hold.items():
        if unknown := sorted(set(many(some)) - set(many(recipe.suffixes))):
            document.fail(("must_hold", member), f"'{unknown[0]}' is not in 'suffixes'", "Add it there.")
    given = [part for parts in recipe.bug_form.values() for part in parts]
    if recipe.bug_form and (wrong := [part for part in get_args(Part) if given.count(part) != 1]):
        document.fail(("bug_form",), f"lacks or repeats {', '.join(wrong)}", "Put each under one heading.")
    for section, keys in (("companions", ["built_on"]), ("in_reports", ["names", "prints", "form"])):
        for key in keys:
            for pattern in many(getattr(getattr(recipe, section), key, None)):
                document.require_pattern((section, key), f"(?:{pattern})")


def _check_source(source: Source, document: yaml_file.Document, key: yaml_file.KeyPath) -> None:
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
    if source.cpu_only and (source.variant or not source.conda):
        document.fail((*key, "cpu_only"), "applies to conda sources without a variant", "Remove it.")
    if source.channel_names and source.conda not in source.channel_names.values():
        remedy = "Use it on a conda source, and include that package, as in {torch: pytorch}."
        document.fail((*key, "channel_names"), "does not name the source's own conda package", remedy)
    for name in ("libpython", "nvidia_wheels"):
        if getattr(source, name) and not source.index:
            document.fail((*key, name), "applies to index sources", "Remove it.")
    env = source.env | document.data.get("env", {})
    if (source.libraries or source.libpython or source.nvidia_wheels) and "LD_LIBRARY_PATH" in env:
        document.fail(key, "LD_LIBRARY_PATH in 'env' would hide the source's libraries", "Remove it.")
    document.require_file((*key, "dockerfile"), source.dockerfile)
