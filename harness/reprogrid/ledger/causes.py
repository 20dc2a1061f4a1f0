"""One line of causes.jsonl: what `explain` found for one failed cell. Fields are added, never changed."""

from typing import Literal

from msgspec import Struct, field

from reprogrid.ledger.record import FORMAT

CAUSES = "causes.jsonl"

# What came of a setting. The last four say nothing of whether it would avoid it.
Effect = Literal["gone", "same", "changed", "came-back", "refused", "ignored", "unreached", "not-run"]


class Cost(Struct, frozen=True, kw_only=True):
    """Time with a workaround over time without, or on another release. Both were measured interleaved."""

    ratio: float
    phase: str
    threads: int
    seconds: float  # with the workaround
    baseline_seconds: float
    rounds: int
    clear: bool  # every round fell on the same side of 1, by more than noise
    against: str | None = None  # the other release
    interval: tuple[float, float] | None = None  # holds the true ratio with 99% confidence


class Workaround(Struct, frozen=True, kw_only=True):
    setting: str
    value: str
    how: str  # the lines that were run, under a comment that says where
    cause: str = ""  # what the failure needs
    note: str = ""
    passes: int = 0  # in fresh processes, with no failure among them
    compared_with: str | None = None
    doubt: str | None = None  # why it is not called a workaround
    costs: tuple[Cost, ...] = ()
    unmeasured: str | None = None  # why a cost is missing


class Tried(Struct, frozen=True, kw_only=True):
    setting: str
    value: str
    effect: Effect
    detail: str = ""


class Explanation(Struct, frozen=True, kw_only=True):
    """Also the last line of `explain --json`. `run` and `time` are those of the record that it explains."""

    format: int = FORMAT
    scenario: str
    row: int
    sdk: str
    release: str
    signature: str | None = None
    run: str = ""
    time: str = ""
    workarounds: tuple[Workaround, ...] = field(default=(), name="cures")  # the narrowest first
    unconfirmed: tuple[Workaround, ...] = ()  # the failure went away, and each has its `doubt`
    tried: int = 0  # settings, each half of a list of names among them
    settings: tuple[Tried, ...] = ()  # without those halves
    failed: int = 0  # attempts with no setting changed
    passed: int = 0
    stopped: str | None = None  # why the search did not finish
