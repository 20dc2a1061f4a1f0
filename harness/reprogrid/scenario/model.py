"""The scenario file's format. These types drive validation and the JSON Schema alike."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, structs

from reprogrid.support.yaml_file import Document

T = TypeVar("T")

Kind = Literal["crash", "hang", "exception", "wrong-result", "memory", "slow", "invalid-access"]
Role = Literal["report", "analogue", "control"]
# Read as text, though an editor sees a number where it is unquoted.
Text = Annotated[str, Meta(extra_json_schema={"type": ["string", "number", "boolean"]})]
Texts = Text | Annotated[tuple[Text, ...], Meta(min_length=1)]

DEVICE_KINDS = ("cpu", "cuda", "intel-gpu", "amd-gpu", "ncs", "ncs2", "coral")


class Format(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base of everything that is read from a YAML file."""


class Download(Format, frozen=True, kw_only=True):
    """A file that is fetched from `url`, or by the name `vendor` from the lab's vendor folder."""

    url: str | None = None
    vendor: str | None = None
    sha256: Text | None = None


class Failure(Format, frozen=True, kw_only=True):
    """The reported failure. Every key that is given must match."""

    kind: Kind
    signal: Text | None = None
    exit_status: Annotated[int, Meta(ge=1, le=255)] | None = None
    log: Texts | None = None
    frame: str | None = None
    phase: Text | None = None
    growth_mib: Annotated[float, Meta(gt=0)] | None = None
    than: Text | None = None
    ratio: Annotated[float, Meta(gt=1)] | None = None
    part: Texts | None = None
    lacks: Text | None = None
    leak_mib: Annotated[float, Meta(gt=0)] | None = None
    test: Text | None = None

    @property
    def is_changed_answer(self) -> bool:
        return self.kind == "wrong-result" and bool(self.than)

    @property
    def is_timed(self) -> bool:
        """Its time or its peak of memory is measured against another release's."""
        return bool(self.than) and not self.is_changed_answer


class OutputRule(Format, frozen=True, kw_only=True, omit_defaults=True):
    """How one output's values are compared. Every key that is given must hold."""

    tolerance: Annotated[float, Meta(ge=0)] | None = None
    cosine: Annotated[float, Meta(gt=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=1)] | None = None
    ignore: bool = False


class Limits(Format, frozen=True, kw_only=True):
    """Sizes such as 512MiB or 2GiB. A bare number is MiB."""

    memory: Text | None = None
    stack: Text | None = None


class DeviceNeed(Format, frozen=True, kw_only=True):
    """Constraints on the device. `each: model` asks for one cell per distinct model."""

    kind: str = "cpu"
    name: Text | None = None
    model: Text | None = None
    tags: Texts | None = None
    flags: Texts | None = None
    compute_capability: Texts | None = None
    driver: Texts | None = None
    memory: Text | None = None
    each: Literal["model"] | None = None

    @property
    def constraints(self) -> dict[str, tuple[str, ...]]:
        given = {key: many(value) for key, value in structs.asdict(self).items() if value}
        return {key: values for key, values in given.items() if key not in ("kind", "each")}


class Subject(Format, frozen=True, kw_only=True):
    """What an attempt runs: a model through the SDK's probe, a script, or a command."""

    model: str | Download | None = None
    weights: str | Download | None = None
    inputs: str | Download | None = None
    expected: str | Download | None = None
    script: str | None = None
    command: str | Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    build: str | None = None


class Settings(Subject, frozen=True, kw_only=True):
    """Keys that may stand at the top of a scenario, and that a row may override."""

    title: Text = ""
    source: Text = ""
    failure: Failure | Annotated[tuple[Failure, ...], Meta(min_length=1)] | None = None
    accept: Text | None = None
    tolerance: Annotated[float, Meta(ge=0)] | None = None
    outputs: dict[str, OutputRule] = {}
    timeout: Annotated[float, Meta(gt=0)] = 60
    watch: Annotated[float, Meta(gt=0)] | None = None
    repeat: Annotated[int, Meta(ge=1, le=10_000)] = 1
    iterations: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    threads: Annotated[int, Meta(ge=1, le=4096)] | None = None
    limits: Limits = Limits()
    options: dict[str, Any] = {}
    env: dict[str, Text] = {}
    params: dict[str, Any] = {}
    requires: Texts | None = None
    compile: str | None = None
    network: bool = False
    sandbox: bool = False
    sanitize: bool = False


class Row(Settings, frozen=True, kw_only=True):
    """One row of the matrix: an SDK, its releases, and further axes."""

    sdk: str
    name: Text | None = None
    role: Role = "report"
    releases: Texts = "*"
    device: str | DeviceNeed = "cpu"
    images: Texts | None = None
    python: Texts | None = None
    compiled_with: Texts | None = None
    fails: Texts | None = None
    passes: Texts | None = None

    @property
    def failures(self) -> tuple[Failure, ...]:
        return many(self.failure)

    @property
    def is_regression_test(self) -> bool:
        """It describes no failure: it must run, and be right."""
        return not self.failure

    @property
    def is_relative(self) -> bool:
        """Each of its failures is timed against another release."""
        return not self.is_regression_test and all(failure.is_timed for failure in self.failures)

    @property
    def is_about_parts(self) -> bool:
        """It takes all that a run did to see its failure, and not only how it ended."""
        return any(failure.is_changed_answer or failure.test for failure in self.failures)

    @property
    def is_sanitized(self) -> bool:
        """Only compute-sanitizer sees an invalid access, and only on a GPU."""
        is_asked = self.sanitize or any(failure.kind == "invalid-access" for failure in self.failures)
        return is_asked and self.need.kind == "cuda" and self.iterations != 0

    @property
    def cores(self) -> int:
        """To lease."""
        return self.threads or 1

    @property
    def sdk_threads(self) -> int:
        """On one thread an SDK takes other code paths than its users' do, and that hides bugs."""
        return self.threads or 2

    @property
    def need(self) -> DeviceNeed:
        return DeviceNeed(kind=self.device) if isinstance(self.device, str) else self.device


class ScenarioFile(Settings, frozen=True, kw_only=True):
    """A reported failure or a regression test, and the matrix over which to run it."""

    format: Annotated[int, Meta(ge=1, le=1)] = 1
    matrix: Annotated[tuple[Row, ...], Meta(min_length=1)]


class Scenario(Struct, frozen=True):
    """A validated scenario. Its rows already hold the top-level keys that they do not override."""

    name: str
    folder: Path
    title: str
    rows: tuple[Row, ...]
    document: Document
    project: Path | None = None  # of a named script: it runs in a copy of this, with `folder` laid over it


def many(value: T | tuple[T, ...] | None) -> tuple[T, ...]:
    """A key that takes one value or a list, as a tuple."""
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


def mebibytes(size: str) -> float:
    """Parse a size. Raises ValueError if it is not one."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(?:([kmgt])(?:i?b|i)?)?", size.strip().lower())
    if not found or not float(found[1]):
        raise ValueError(f"'{size}' is not a size such as 512MiB or 2GiB")
    return float(found[1]) * 1024.0 ** ("kmgt".index(found[2] or "m") - 1)
