"""A sign-off, which is also the object of `--json`. Fields are added, never changed."""

from typing import Literal

from msgspec import Struct, field

from reprogrid.ledger.comparison import Phase
from reprogrid.ledger.comparison import Thresholds as Thresholds
from reprogrid.ledger.decision import CheckedWaiver, Decision, Signer
from reprogrid.ledger.record import Hardware, Installed
from reprogrid.verdict.behaviour import PartKind
from reprogrid.verdict.verdicts import OutputComparison, Verdict

Outcome = Literal[
    "unusable",
    "regression",
    "changed",
    "drifted",
    "slower",
    "more-memory",
    "not-measured",
    "not-compared",
    "fixed",
    "still-failing",
    "flaky",
    "passing",
]

NO_GO: tuple[Outcome, ...] = ("unusable", "regression", "changed", "drifted", "slower", "more-memory")
WAIVABLE: tuple[Outcome, ...] = (*NO_GO[1:], "not-measured")


class Side(Struct, frozen=True, kw_only=True):
    """What one build did, over all of its records that count."""

    verdict: Verdict | None = None  # None if there is no record
    attempts: int = 0
    failed: int = 0
    signatures: tuple[str, ...] = ()
    summary: str = ""
    excerpt: str = ""
    log: str | None = None
    runs: tuple[str, ...] = ()


class Figures(Struct, frozen=True, kw_only=True):
    """One phase's time in seconds, or memory in MiB, with a value of each build for each round."""

    phase: Phase
    threads: int
    baseline: tuple[float, ...]
    candidate: tuple[float, ...]
    ratio: float | None
    interval: tuple[float, float] | None = None  # holds the true ratio with 99% confidence
    limit: float  # the threshold, or more where the floor calls for that
    change: Literal["worse", "no worse", "unclear", "not compared"]


class ComparisonSummary(Struct, frozen=True, kw_only=True):
    """The two builds side by side."""

    run: str
    inputs: str
    synthetic: bool = field(name="made_up")
    outputs: tuple[OutputComparison, ...]
    figures: tuple[Figures, ...]
    screened: bool = False


class Finding(Struct, frozen=True, kw_only=True):
    """One pair of cells, on one runner and one model of device. It has one for each way that it got worse."""

    outcome: Outcome
    waived: bool = False
    scenario: str
    row: int
    label: str
    title: str = ""
    source: str = ""
    is_regression_test: bool = field(default=False, name="guard")  # its scenario describes no failure
    hash: str = ""
    detail: str = ""
    reported: str | None = None  # expectations, given only where the pair was not measured
    candidate: Side = Side()
    baseline: Side = Side()
    repro: str | None = None
    rerun: str = ""
    triage: str | None = None  # the command that looks into a no-go
    phase: Phase | None = None  # what is slower, or "memory" or "gpu-memory"
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    comparison: ComparisonSummary | None = None
    # Of a command or a script, each part has a finding: a test, a printed line, a column, a model's output.
    part: str | None = None
    kind: PartKind | None = None
    before: str = ""
    after: str = ""


class Omission(Struct, frozen=True, kw_only=True):
    """What was left uncompared in some checks, which `labels` name."""

    cause: str
    labels: tuple[str, ...]


class ChangedPackage(Struct, frozen=True, kw_only=True):
    """A version is None where that build lacks the package."""

    package: str
    baseline: str | None
    candidate: str | None
    loaded: bool | None = None  # by the command, on either build. None if that was not seen


class PackageCause(Struct, frozen=True, kw_only=True):
    """`last_good` is None for an added package, and `first_bad` for a removed one."""

    package: str
    last_good: str | None
    first_bad: str | None
    parts: tuple[str, ...]
    detail: str = ""


class Tested(Struct, frozen=True, kw_only=True):
    """One place where a build ran."""

    build: str
    host: str
    runner: str
    hardware: Hardware | None
    environment: Installed | None


class Build(Struct, frozen=True, kw_only=True):
    release: str
    wheel: str | None = None
    sha256: str | None = None
    digest: str = ""  # of all its files, or of its list of packages
    tested: tuple[Tested, ...] = ()


class Signoff(Struct, frozen=True, kw_only=True):
    format: int = 1
    decision: Decision
    reasons: tuple[str, ...]
    sdk: str | None  # None if the builds are lists of packages
    candidate: Build
    baseline: Build
    time: str
    waivers: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    problems: tuple[str, ...] = ()  # bad files; their pairs are absent
    notes: tuple[str, ...] = ()
    not_compared: tuple[str, ...] = ()
    omissions: tuple[Omission, ...] = ()  # of models and scripts: the same, as data
    thresholds: Thresholds = Thresholds()
    shard: str | None = None  # as I/N, if the decision is about that part alone
    command: tuple[str, ...] = ()
    changes: tuple[ChangedPackage, ...] = ()
    causes: tuple[PackageCause, ...] = ()
    pins: tuple[str, ...] = ()  # requirements with which the candidate was seen to be no worse
    signer: Signer | None = None
    run: str | None = None  # of the ledger, which has this decision
    waivers_on_file: tuple[CheckedWaiver, ...] = ()
    last: str | None = None  # the sign-off that `since_last` compares with
    since_last: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else {"go": 0, "no-go": 1, "incomplete": 3}[self.decision]
