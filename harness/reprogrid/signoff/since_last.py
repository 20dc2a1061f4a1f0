"""What is different about a sign-off from the last one, apart from its builds."""

from collections.abc import Iterator, Sequence

from reprogrid.ledger.decision import DecisionRecord
from reprogrid.reports.markup import some
from reprogrid.signoff.result import NO_GO

_MOST_NAMES = 20


def last_like(now: DecisionRecord, earlier: Sequence[DecisionRecord]) -> DecisionRecord | None:
    """One that ran nothing, as when a build does not install, is nothing to compare with."""
    ran = [each for each in earlier if each.workloads]
    alike = [each for each in ran if (each.subject, each.devices) == (now.subject, now.devices)]
    return (alike or ran)[-1] if ran else None


def since_last(now: DecisionRecord, earlier: Sequence[DecisionRecord]) -> Iterator[str]:
    if not (last := last_like(now, earlier)):
        return
    if last.subject != now.subject:
        yield f"The last one was of: {last.subject}"
    if now.workloads:
        yield from _workloads(now, last, earlier)
    for name in {**last.limits, **now.limits}:
        old, new = (f"{it.limits[name]:g}" if name in it.limits else "the default" for it in (last, now))
        if old != new:
            yield f"--{name} was {old}, and is now {new}."
    before, after = ({each.id: each for each in it.waivers} for it in (last, now))
    yield from _listed("Waivers added", [each.name for key, each in after.items() if key not in before])
    yield from _listed("Waivers removed", [each.name for key, each in before.items() if key not in after])
    edits = [
        f"{each.name} ({field} was '{getattr(before[key], field)}')"
        for key, each in after.items()
        for field in ("until", "reason", "by")
        if key in before and getattr(before[key], field) != getattr(each, field)
    ]
    yield from _listed("Waivers edited", edits)
    yield from _listed("Newly given to --waive", [name for name in now.waived if name not in last.waived])
    yield from _listed("No longer given to --waive", [name for name in last.waived if name not in now.waived])


def _workloads(now: DecisionRecord, last: DecisionRecord, earlier: Sequence[DecisionRecord]) -> Iterator[str]:
    """What failed on this candidate is named for as long as it is missing, so a second go hides nothing."""
    failed = {
        finding.name
        for each in earlier
        if each is last or (each.candidate.name, each.subject) == (now.candidate.name, now.subject)
        for finding in each.findings
        if finding.outcome != "not-measured" and (each is last or finding.outcome in NO_GO)
        if finding.name in each.workloads
    }
    edited = [name for name, its in now.workloads.items() if last.workloads.get(name, its) != its]
    removed = [name for name in last.workloads if name not in now.workloads]
    yield from _listed("Removed, after it failed", sorted(failed - now.workloads.keys()))
    yield from _listed(
        "It or its inputs changed, after it failed", [name for name in edited if name in failed]
    )
    yield from _listed("Removed", [name for name in removed if name not in failed])
    yield from _listed("It or its inputs changed", [name for name in edited if name not in failed])
    yield from _listed("Added", [name for name in now.workloads if name not in last.workloads])


def _listed(what: str, names: Sequence[str]) -> Iterator[str]:
    if names:
        yield f"{what}: {some(names, _MOST_NAMES)}."
