"""A sign-off, which is also the object of `--json`. Fields are added, never changed."""

from typing import Literal

from msgspec import Struct

from reprogrid.ledger.record import Hardware, Installed
from reprogrid.verdict.verdicts import Verdict

Decision = Literal["go", "no-go", "incomplete"]
Outcome = Literal[
    "unusable", "regression", "changed", "not-measured", "fixed", "still-failing", "flaky", "passing"
]

NO_GO: tuple[Outcome, ...] = ("unusable", "regression", "changed")
WAIVABLE: tuple[Outcome, ...] = ("regression", "changed", "not-measured")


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


class Finding(Struct, frozen=True, kw_only=True):
    """One pair of cells, on one runner and one model of device."""

    outcome: Outcome
    waived: bool = False
    scenario: str
    row: int
    label: str
    title: str = ""
    source: str = ""
    hash: str = ""
    detail: str = ""
    reported: str | None = None  # claims, given only where the pair was not measured
    candidate: Side = Side()
    baseline: Side = Side()
    repro: str | None = None
    rerun: str = ""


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
    tested: tuple[Tested, ...] = ()


class Signoff(Struct, frozen=True, kw_only=True):
    format: int = 1
    decision: Decision
    reasons: tuple[str, ...]
    sdk: str
    candidate: Build
    baseline: Build
    time: str
    waivers: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    problems: tuple[str, ...] = ()  # bad files; their pairs are absent
    notes: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else {"go": 0, "no-go": 1, "incomplete": 3}[self.decision]
