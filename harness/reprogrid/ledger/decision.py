"""One line of decisions.jsonl: a sign-off, as an auditor needs it. Fields are added, never changed."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from reprogrid.ledger.record import FORMAT
from reprogrid.ledger.waivers import Fault, Waiver
from reprogrid.support import cache

DECISIONS = "decisions.jsonl"
PLOTTED = {"inference": "time", "run": "time", "memory": "memory", "gpu-memory": "GPU memory"}
PLOTTED_INSTEAD = {"inference on all cores": "time on all cores"}  # where one thread was not timed
Decision = Literal["go", "no-go", "incomplete"]
# Its failure lasts, before or after its date; another has taken its place; it is gone; that cannot be told.
WaiverState = Literal["active", "expired", "another-failure", "removable", "unchecked"]


class Signer(Struct, frozen=True, kw_only=True):
    """Who asked for a decision, and how."""

    by: str = ""
    host: str = ""
    version: str = ""  # reprogrid's
    command: str = ""
    commit: str | None = None  # the project's
    uncommitted: bool = False  # its tracked files differ from that commit


class DecidedBuild(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str  # unlike any other build's
    digest: str = ""
    sha256: str | None = None
    installed: tuple[str, ...] = ()  # a digest of each environment that ran


class CheckedWaiver(Struct, frozen=True, kw_only=True):
    name: str
    state: WaiverState
    detail: str = ""
    reason: str
    until: str
    by: str = ""
    broke_in: str = ""
    last_good: str = ""
    failure: str = ""
    id: str = ""  # a digest of its name and of what it covers


class OpenFinding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A check that did not pass. `name` is its scenario, or its part of a command."""

    name: str
    outcome: str
    waived: bool = False
    broke_in: str = ""  # the package at fault, if one was found
    last_good: str = ""
    faults: tuple[Fault, ...] = ()


class Ratio(Struct, frozen=True, array_like=True, gc=False):
    """The candidate's cost over the baseline's, from one run."""

    value: float
    error: float = 0  # the standard error of its logarithm


class DecisionRecord(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    run: str = ""
    time: str
    decision: Decision
    reasons: tuple[str, ...] = ()
    signer: Signer = Signer()
    sdk: str = ""  # empty for a project's command
    subject: str = ""  # the SDK and the paths, or the command
    devices: tuple[str, ...] = ()
    baseline: DecidedBuild
    candidate: DecidedBuild
    limits: dict[str, float] = {}
    workloads: dict[str, str] = {}  # the hash of each scenario, model, script or test
    waived: tuple[str, ...] = ()  # by --waive
    waivers: tuple[CheckedWaiver, ...] = ()
    since_last: tuple[str, ...] = ()
    findings: tuple[OpenFinding, ...] = ()
    ratios: dict[str, dict[str, Ratio]] = {}  # by check and cost


class Level(Struct, frozen=True, gc=False):
    """A build's cost as a multiple of `origin`'s. It was measured beside `beside`."""

    ratio: float
    error: float  # each step adds its own, so a long chain wanders even where nothing changes
    origin: str
    beside: str

    @property
    def doubt(self) -> float:
        """The factor by which chance may have moved it. It is strict, since a thousand models are asked."""
        return math.exp(min(4 * self.error, 100))

    def then(self, step: Ratio, beside: str) -> "Level":
        return Level(self.ratio * step.value, math.hypot(self.error, step.error), self.origin, beside)


def as_checked(waiver: Waiver, state: WaiverState, detail: str = "") -> CheckedWaiver:
    return CheckedWaiver(
        name=waiver.name,
        state=state,
        detail=detail,
        reason=waiver.reason,
        until=waiver.until,
        by=waiver.by,
        broke_in=waiver.broke_in,
        last_good=waiver.last_good,
        failure="; ".join(dict.fromkeys(each.seen for each in waiver.covers[:3])),
        id=cache.digest(waiver.name, waiver.sdk, waiver.covers),
    )


def chained(ratios: Mapping[tuple[str, str], Ratio]) -> dict[str, Level]:
    """From ratios by baseline and candidate, oldest first. Each came from one run, so no machine shows."""
    neighbours = defaultdict(list)
    for (baseline, candidate), ratio in ratios.items():
        if ratio.value > 0:
            neighbours[baseline].append((candidate, ratio))
            neighbours[candidate].append((baseline, Ratio(1 / ratio.value, ratio.error)))
    levels: dict[str, Level] = {}
    for origin in neighbours:
        if origin not in levels:
            levels[origin] = Level(1, 0, origin, origin)
            reached = [origin]
            for build in reached:  # which grows. The shortest chain has the least error
                for other, ratio in neighbours[build]:
                    if other not in levels:
                        levels[other] = levels[build].then(ratio, build)
                        reached.append(other)
    return levels


def ratios_of(decisions: Iterable[DecisionRecord], check: str, cost: str) -> dict[tuple[str, str], Ratio]:
    return {
        (each.baseline.name, each.candidate.name): ratio
        for each in decisions
        if (ratio := each.ratios.get(check, {}).get(cost))
    }


def kept_ledger(root: Path) -> Path:
    """For a command's decisions, which must not change its project. A cache would lose them."""
    import platformdirs

    name = f"{root.name[:60]}-{cache.digest(os.fsencode(root))}"
    return platformdirs.user_state_path("reprogrid") / "ledgers" / name
