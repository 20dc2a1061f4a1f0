"""One line of the ledger, which is also one line of `--json`. Fields are added, never changed."""

from functools import cache
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from reprogrid.scenario.axes import AXES, Coordinates
from reprogrid.scenario.expectations import Expectation
from reprogrid.scenario.model import Role, Row
from reprogrid.support.secrets import without_credentials
from reprogrid.verdict.matching import RecordedSymptom
from reprogrid.verdict.verdicts import MEASURED, Cause, Verdict

FORMAT = 1
JUDGE = 1  # goes up when the judge finds failures that it used to miss; earlier passes then prove nothing
_GPU_AHEAD = 2  # it once took a GPU row's pass on trust, and then still missed a fallback to the CPU

Identity = tuple[Any, ...]  # scenario, row, SDK, release, and the rest
_shown = cache(without_credentials)  # a report asks once for each record
_COORDINATES = attrgetter(*(axis.name for axis in AXES))


class Hardware(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    id: str
    model: str
    name: str | None = None
    driver: str | None = None
    memory_mib: int | None = None
    compute_capability: str | None = None
    cuda_version: str | None = None  # the highest that the driver supports
    instruction_sets: str = ""


class Installed(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The environment that ran."""

    python: str | None = None
    packages: dict[str, str] = {}
    as_of: str | None = None
    content: str = ""  # a digest of all that is installed
    undated: tuple[str, ...] = ()  # dependencies to which `as_of` could not be applied
    image_id: str | None = None
    wheel: str | None = None


class GpuRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What one attempt did on an NVIDIA GPU."""

    evidence: str | None = None  # process, context, totals or report
    peak_mib: float | None = None
    growth_mib: float | None = None
    pool_mib: float = 0  # reserved at the start; it is in neither figure
    neighbour: str = ""
    sanitized: bool = False


class AttemptRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What one process did."""

    verdict: Verdict
    signature: str | None = None
    summary: str = ""
    phase: str = ""
    exit_code: int | None = None
    signal: str | None = None
    seconds: float = 0
    peak_mib: float = 0
    growth_mib: float = 0  # on the host or on the GPU, whichever is more
    gpu: GpuRecord | None = None
    precision: str | None = None  # of a float32 model's products: single, tf32 or half
    nodes: dict[str, int] = {}  # how many of the model's ran on each kind of device
    sdk_version: str | None = None
    device_id: str | None = None
    log: str | None = None  # relative to the run's folder
    excerpt: str = ""
    python_stack: str = ""
    native_stack: str = ""
    stack_skipped: bool = False  # gdb was spared; a native stack is then an earlier attempt's
    symptoms: tuple[RecordedSymptom, ...] = ()
    outputs: str = ""  # a digest of the arrays that it gave, if it ran to its end and gave any
    notes: tuple[str, ...] = ()
    started: Literal["fresh", "forked", "screened"] | None = (
        None  # None in older ledgers, where all were fresh
    )
    heap: dict[str, str] = {}  # the variables with which a repeat varied the heap


class Record(Struct, frozen=True, kw_only=True, gc=False):
    """The outcome of one cell."""

    format: int = FORMAT
    scenario: str
    row: int
    row_name: str | None = None
    role: Role = "report"
    guard: bool = False  # its scenario describes no failure
    sdk: str
    release: str
    device: str = "cpu"
    device_model: str | None = None
    image: str | None = None
    python: str | None = None
    compiled_with: str | None = None
    params: dict[str, Any] = {}
    verdict: Verdict
    attempts: int = 0
    matched: int = 0
    signature: str | None = None
    summary: str = ""
    error_cause: Cause | None = None
    uncompared: str | None = None  # why the outputs were compared with nothing
    judge: int = 0
    claim: Expectation | None = None
    surprise: str | None = None
    reported: str = ""
    title: str = ""
    source: str = ""
    hash: str = ""
    outside: dict[str, str] = {}  # digests of the files that its script opened, besides those in its hash
    build: str = ""
    built: str | None = None  # when, as far as the build tells. It orders the builds of one version
    previous_release: str | None = None  # so that a report can tell whether releases were left out
    reference: str | None = None
    bundle: str | None = None  # a minimal repro's folder, relative to the run's
    run: str = ""
    time: str = ""
    host: str = ""
    clock: str = ""  # only times from one clock are ever compared
    follows: tuple[str, ...] = ()  # runs on other clocks that had this cell in the ledger when it began
    runner: str = "local"
    hardware: Hardware | None = None
    environment: Installed | None = None
    limits: dict[str, Any] = {}
    observations: tuple[AttemptRecord, ...] = ()

    @property
    def measured(self) -> bool:
        """Whether the verdict says something about the SDK."""
        return self.verdict in MEASURED

    @property
    def has_todays_judge(self) -> bool:
        return self.judge >= judge_for(self.device)

    @property
    def is_forked(self) -> bool:
        return any(each.started == "forked" for each in self.observations)

    @property
    def is_screened(self) -> bool:
        """It ran in a process that had other models before or after it."""
        return any(each.started == "screened" for each in self.observations)

    def is_after(self, other: "Record") -> bool:
        """Whether it is known to be the later one. Of two hosts' records, often neither is."""
        one_clock = (self.host, self.clock) == (other.host, other.clock)
        return other.run in self.follows or (one_clock and self.time > other.time)

    @property
    def flaky(self) -> bool:
        return 0 < self.matched < self.attempts

    @property
    def deciding(self) -> AttemptRecord | None:
        """The first attempt that has the cell's verdict."""
        return next((each for each in self.observations if each.verdict == self.verdict), None)

    @property
    def identity(self) -> Identity:
        """The same for every record of one cell."""
        scenario, row, sdk, *rest = self.line
        return (scenario, row, sdk, self.release, *rest)

    @property
    def coordinates(self) -> Coordinates:
        return dict(zip(AXES, _COORDINATES(self), strict=True))

    @property
    def line(self) -> Identity:
        """The same for cells that differ only in release: one line of a grid."""
        params = msgspec.json.encode(self.params, order="sorted")
        return (self.scenario, self.row, self.sdk, self.device, *_COORDINATES(self), params)


def judge_for(device: str) -> int:
    return JUDGE + _GPU_AHEAD * (device == "cuda")


def with_expectation(record: Record, row: Row, claim: Expectation | None, reported: str) -> Record:
    """Add what the scenario says today. This is the only place where an expectation meets a verdict."""
    return msgspec.structs.replace(
        record,
        row_name=row.name,
        role=row.role,
        guard=row.is_regression_test,
        title=_shown(row.title),
        source=_shown(row.source),
        claim=claim,
        surprise=surprise(claim, record.verdict, row.is_regression_test),
        reported=reported,
    )


def surprise(claim: Expectation | None, verdict: Verdict, guard: bool = False) -> str | None:
    if claim and verdict == "different":
        return "failure" if guard else "different failure"
    return {("passes", "reproduced"): "regression", ("fails", "pass"): "unexpected fix"}.get(
        (claim or "", verdict)
    )
