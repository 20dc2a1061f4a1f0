"""The release record: the decisions in order, the open waivers, and costs from build to build."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.ledger.decision import (
    PLOTTED,
    PLOTTED_INSTEAD,
    CheckedWaiver,
    DecidedBuild,
    DecisionRecord,
    Ratio,
    WaiverState,
    as_checked,
    chained,
)
from reprogrid.ledger.read import read_decisions
from reprogrid.ledger.waivers import Waiver, read_waivers
from reprogrid.reports.markup import some
from reprogrid.support.cache import digest
from reprogrid.support.errors import BadInput
from reprogrid.support.text import count

# The most pressing first.
WAIVER_STATES: dict[WaiverState, str] = {
    "expired": "expired, and its failure lasts",
    "another-failure": "does not cover today's failure",
    "active": "active",
    "removable": "removable: its failure is gone",
    "unchecked": "not checked",
}
DECISION_COLUMNS = ("When (UTC)", "Decision", "Of", "Candidate", "Baseline", "By", "Waived")
WAIVER_COLUMNS = ("Waiver", "Until", "State", "Broke in", "By", "Reason")
_LEAST_CREEP = 1.1
_MOST_WAIVERS = 20  # of one decision


class TrendPoint(Struct, frozen=True, gc=False):
    build: str
    ratio: float  # to the first build of its chain
    doubt: float  # the factor by which chance may have moved that
    beside: str  # the build that it was timed with; itself, where a chain starts


class Trend(Struct, frozen=True, kw_only=True):
    sdk: str
    name: str
    cost: str
    points: tuple[TrendPoint, ...]  # in the order in which the builds were first signed off
    since: str  # the first build of the last one's chain
    steps: int  # sign-offs from there to the last

    @property
    def growth(self) -> float:
        """The least that the last build's ratio may truly be."""
        return self.points[-1].ratio / self.points[-1].doubt

    @property
    def has_grown(self) -> bool:
        return self.growth > 1 and self.points[-1].ratio >= _LEAST_CREEP


class History(Struct, frozen=True, kw_only=True):
    decisions: tuple[DecisionRecord, ...] = ()
    waivers: tuple[CheckedWaiver, ...] = ()
    trends: tuple[Trend, ...] = ()  # what has grown most comes first
    problems: tuple[str, ...] = ()


def load_history(root: Path, ledgers: Sequence[Path]) -> History:
    decisions, damaged = read_decisions(*ledgers)
    problems = [f"Sign-offs may be missing, since {count(len(damaged), 'line')} cannot be read."] * bool(
        damaged
    )
    try:
        waivers = read_waivers(root)
    except BadInput as error:
        waivers, problems = (), [*problems, f"Waivers are not shown: {error}"]
    order = list(WAIVER_STATES)
    return History(
        decisions=tuple(decisions),
        waivers=tuple(
            sorted(_open(waivers, decisions), key=lambda each: (order.index(each.state), each.until))
        ),
        trends=tuple(
            sorted(_trends(decisions), key=lambda each: (not each.has_grown, -each.growth, each.name))
        ),
        problems=tuple(problems),
    )


def _open(waivers: Sequence[Waiver], decisions: Sequence[DecisionRecord]) -> Iterator[CheckedWaiver]:
    """As the file has them today, and as the last sign-off of their kind found them."""
    found = {
        (each.id, decision.subject): (decision, each) for decision in decisions for each in decision.waivers
    }
    told = {each.id: (it, each) for it in decisions for each in it.waivers if each.state != "unchecked"}
    for waiver in waivers:
        now = as_checked(waiver, "unchecked", "no sign-off has used it yet")
        own = found.get((now.id, waiver.signoff))
        if known := [each for each in (own, told.get(now.id)) if each]:
            decision, then = max(known, key=lambda each: each[0].time)
            lasts: WaiverState = "expired" if waiver.has_expired else "active"
            state = lasts if then.state in ("active", "expired") else then.state
            now = replace(now, state=state, detail=f"as of {decision.candidate.name}")
        if waiver.has_expired and now.state != "expired":
            now = replace(now, detail=f"{now.detail}; it has expired")
        yield now


def _trends(decisions: Sequence[DecisionRecord]) -> Iterator[Trend]:
    series: dict[tuple[str, str, str], dict[tuple[str, str], Ratio]] = defaultdict(dict)
    plotted = PLOTTED | PLOTTED_INSTEAD
    for each in decisions:
        for name, ratios in each.ratios.items():
            # A ratio that was rounded to nothing joins no two builds.
            for cost in (it for it in ratios if it in plotted and ratios[it].value > 0):
                series[each.sdk, name, plotted[cost]][each.baseline.name, each.candidate.name] = ratios[cost]
    for (sdk, name, cost), pairs in series.items():
        levels = chained(pairs)
        builds = list(dict.fromkeys(build for pair in pairs for build in pair))
        points = tuple(
            TrendPoint(it, round(levels[it].ratio, 3), round(levels[it].doubt, 3), levels[it].beside)
            for it in builds
        )
        steps, build = 0, builds[-1]
        while build != levels[build].origin:
            steps, build = steps + 1, levels[build].beside
        yield Trend(sdk=sdk, name=name, cost=cost, points=points, since=build, steps=steps)


def creeps(history: History) -> list[str]:
    """What has grown over several sign-offs."""
    return [
        f"{each.name}: {each.points[-1].ratio:.3g} times the {each.cost} on {each.points[-1].build} "
        f"as on {each.since}, over {count(each.steps, 'sign-off')}"
        for each in history.trends
        if each.steps > 1 and each.has_grown
    ]


def decision_row(decision: DecisionRecord) -> list[str]:
    """Under DECISION_COLUMNS."""
    waived = [each.name for each in decision.waivers if each.state == "active"]
    waived += [f"{name} (--waive)" for name in decision.waived]
    return [
        decision.time[:16].replace("T", " "),
        decision.decision.upper(),
        " ".join(
            [decision.subject, *(f"({each})" for each in decision.devices if each not in decision.subject)]
        ),
        decision.candidate.name,
        decision.baseline.name,
        decision.signer.by,
        some(list(dict.fromkeys(waived)), 3),
    ]


def decision_facts(decision: DecisionRecord) -> list[tuple[str, str]]:
    """All else that an auditor asks of it."""
    signer = decision.signer

    def hashes(build: DecidedBuild) -> str:
        return ", ".join(
            f"{name} {value}"
            for name, value in [("SHA-256", build.sha256), ("digest", build.digest)]
            + [("environment", each) for each in build.installed]
            if value
        )

    waivers = (
        f"{each.name}: {WAIVER_STATES[each.state]}; until {each.until}, by {each.by}: {each.reason}"
        for each in decision.waivers[:_MOST_WAIVERS]
    )
    return [
        ("Reasons", "\n".join(decision.reasons)),
        ("Since the last", "\n".join(decision.since_last)),
        ("Waivers", "\n".join([*waivers, *["..."] * (len(decision.waivers) > _MOST_WAIVERS)])),
        ("Command", signer.command),
        ("Limits", ", ".join(f"{name} {value:g}" for name, value in decision.limits.items())),
        ("Candidate", hashes(decision.candidate)),
        ("Baseline", hashes(decision.baseline)),
        ("Workloads", f"{len(decision.workloads)}, with the digest {digest(decision.workloads)}"),
        ("Commit", (signer.commit or "") + ", with uncommitted changes" * signer.uncommitted),
        ("Recorded", f"in run {decision.run}, on {signer.host}, by reprogrid {signer.version}"),
    ]


def waiver_row(waiver: CheckedWaiver) -> list[str]:
    """Under WAIVER_COLUMNS."""
    state = f"{WAIVER_STATES[waiver.state]} ({waiver.detail})"
    return [waiver.name, waiver.until, state, waiver.broke_in, waiver.by, waiver.reason]
