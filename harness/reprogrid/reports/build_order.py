"""The order of an SDK's builds. Several may share a version, as nightlies do, and differ only in a hash."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reprogrid.environments import provenance
from reprogrid.ledger.record import Record
from reprogrid.support import versions

_HASHED = re.compile(r"\+(wheel|local|freeze)\.(\w+)")


@dataclass(frozen=True)
class BuildOrder:
    releases: tuple[str, ...] = ()  # oldest first
    tied: Mapping[str, int] = field(default_factory=dict)  # builds with one number have no known order
    labels: Mapping[str, str] = field(default_factory=dict)  # for those that share a version

    def label(self, release: str) -> str:
        return self.labels.get(release, release)

    def unplaced(self, records: Sequence[Record]) -> set[str]:
        """The builds that passed, and may be older or newer than one that failed."""
        failing = {
            self.tied.get(each.release) for each in records if each.measured and each.verdict != "pass"
        }
        failing.discard(None)
        return {it.release for it in records if it.verdict == "pass" and self.tied.get(it.release) in failing}


def build_order(records: Iterable[Record]) -> BuildOrder:
    """Takes every record of one SDK, oldest first."""
    first: dict[str, Record] = {}
    told: dict[str, Record] = {}  # a record of a build that could not be installed does not name its wheel
    for record in records:
        first.setdefault(record.release, record)
        if record.release not in told or record.environment:
            told[record.release] = record
    groups = defaultdict(list)
    for release in first:
        public, plus, local = release.partition("+")
        is_hashed = _HASHED.search(release) or provenance.commit_in_version(plus + local)
        groups[f"{public}+hashed" if is_hashed else release].append(release)
    releases, tied, labels = list[str](), dict[str, int](), dict[str, str]()
    for _, group in sorted(groups.items(), key=lambda item: versions.sort_key(item[0])):
        if len(group) == 1:
            releases += group
            continue
        labels |= _labels([told[each] for each in group])
        for tier in _tiers(group, first, told):
            tied |= dict.fromkeys(tier if tier[1:] else (), len(releases))
            releases += tier
    return BuildOrder(tuple(releases), tied, labels)


def _tiers(group: list[str], first: Mapping[str, Record], told: Mapping[str, Record]) -> list[list[str]]:
    """By the numbers in their own names, then by their dates, then by which ran first."""
    clocks: list[Callable[[Record], Any]] = [_numbers, lambda record: record.built]
    usable = [clock for clock in clocks if all(clock(told[each]) for each in group)]
    times = {each: [clock(told[each]) for clock in usable] for each in group}

    def is_after(later: str, earlier: str) -> bool:
        if times[later] != times[earlier]:
            return True
        # One run takes its builds in any order. Lists of packages are environments, and follow no other.
        one, other = first[later], first[earlier]
        return one.run != other.run and one.is_after(other) and "+freeze." not in later + earlier

    tiers: list[list[str]] = []
    for release in sorted(group, key=times.__getitem__):
        tier = [release]
        while tiers and not all(is_after(release, each) for each in tiers[-1]):
            tier = tiers.pop() + tier
        tiers.append(tier)
    return tiers


def _own_name(record: Record) -> list[str]:
    """Its version as it was built, and a wheel's build tag if it has one."""
    if record.environment and record.environment.wheel:
        return record.environment.wheel.split("-")[1:-3]
    return [_HASHED.sub("", record.release)]


def _numbers(record: Record) -> list[int]:
    version, *tag = _own_name(record) or [""]
    return [*map(int, re.findall(r"^\d{1,18}", "".join(tag))), *provenance.counters(version)]


def _labels(records: Sequence[Record]) -> dict[str, str]:
    """The first form that tells them all apart."""
    public = records[0].release.partition("+")[0]
    forms: list[Callable[[Record], str | None]] = [
        lambda record: re.sub(r"([0-9a-f]{7})[0-9a-f]+$", r"\1", "-".join(_own_name(record))),
        lambda record: record.built and f"{public} ({record.built[:10]})",
        lambda record: _HASHED.sub(lambda found: f"+{found[2][:6]}", record.release),
    ]
    for form in forms:
        labels = {each.release: label for each in records if (label := form(each)) and label != public}
        if len(set(labels.values())) == len(records):
            return labels
    return {}
