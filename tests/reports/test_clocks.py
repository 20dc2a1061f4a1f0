"""What a report shows never depends on how the clocks of two hosts compare."""

import random

import pytest
from msgspec.structs import replace

from reprogrid.ledger.record import Record
from reprogrid.reports.cell_status import entries
from reprogrid.reports.current import CurrentScenarios
from reprogrid.reports.recency import unsuperseded

pytestmark = pytest.mark.unit

VERDICTS = ["pass", "reproduced", "different", "error", "blocked"]


def record(number, verdict, host, **fields):
    fields = {"release": "1.0", "build": "first", "time": f"{number:02}", "run": f"run-{number}"} | fields
    return Record(scenario="case", row=1, sdk="toy", verdict=verdict, host=host, clock=host, **fields)


def shown(*records):
    return list(entries(sorted(records, key=lambda each: each.time), CurrentScenarios({}, {})))


def history(seed):
    choose = random.Random(seed).choice
    return [
        record(
            number,
            choose(VERDICTS),
            choose("abc"),
            build=choose(["first", "second"]),
            hash=choose("xxy"),
            follows=choose([(), (), (f"run-{number - 1}",)]),
        )
        for number in range(choose(range(1, 8)))
    ]


def test_skewing_the_clocks_changes_nothing():
    for seed in range(500):
        records = history(seed)
        found = set()
        for order in ("abc", "cba", "bac"):
            (entry,) = shown(*(replace(r, time=f"{order.index(r.host)}{r.time}") for r in records))
            found.add((entry.record.run, entry.flaky, len(entry.notes)))
        assert len(found) == 1, seed


def test_the_latest_are_those_that_none_is_after():
    for seed in range(500):
        records = history(seed)
        latest = {each.run for each in records if not any(other.is_after(each) for other in records)}
        assert {each.run for each in unsuperseded(records)} == latest, seed


def test_of_two_hosts_builds_the_worse_is_shown_until_one_follows_the_other():
    failed = record(0, "reproduced", "a")
    (entry,) = shown(failed, record(1, "pass", "b", build="second"))
    assert entry.record.verdict == "reproduced" and "Which is newer is not known" in entry.notes[0]
    (entry,) = shown(failed, record(1, "pass", "b", build="second", follows=("run-0",)))
    assert entry.record.verdict == "pass"


@pytest.mark.parametrize(("host", "releases"), [("a", {"1.0"}), ("b", {"1.0", ">=1"})])
def test_only_a_run_known_to_be_later_clears_releases_that_could_not_be_listed(host, releases):
    found = shown(record(0, "blocked", "a", release=">=1"), record(1, "pass", host))
    assert {each.record.release for each in found} == releases
