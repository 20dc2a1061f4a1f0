"""Builds that share a version."""

import hashlib

import pytest
from msgspec.structs import replace

from reprogrid.environments import provenance
from reprogrid.ledger.record import AttemptRecord, Installed, Record
from reprogrid.reports.grid import grids
from reprogrid.reports.ranges import bad_ranges, story
from reprogrid.reports.terminal import summary
from reprogrid.verdict.matching import RecordedSymptom
from wheelhouse import wheel

pytestmark = pytest.mark.unit
CRASH = AttemptRecord(
    verdict="reproduced", signature="x", symptoms=(RecordedSymptom(kind="crash", signature="x"),)
)


def night(number, ran=None, own="2.0.dev0", **fields):
    """The fifth and later ones fail."""
    digest = hashlib.sha256(bytes([number])).hexdigest()[:12]
    given = {
        "release": f"2.0.dev0+wheel.{digest}",
        "verdict": "reproduced" if number > 4 else "pass",
        "observations": (CRASH,) * (number > 4),
        "time": f"{ran or number:02}",
        "run": f"run-{ran or number}",
        "environment": Installed(wheel=f"toy-{own}-py3-none-any.whl"),
    }
    return Record(scenario="case", row=1, sdk="toy", **given | fields)


def windows(records, history=()):
    (grid,) = grids(records, history)
    ranges = bad_ranges(grid.lines[0].records, grid.order)
    return [(each.last_good, each.first_bad, each.next_good) for each in ranges]


@pytest.mark.parametrize(
    "made",
    [
        night,
        lambda n: night(n, 9 - n, built=f"2026-01-0{n}T00:00:00"),
        lambda n: night(n, built="2026-01-01T00:00:00"),
        lambda n: night(n, 9 - n, f"2.0.dev0+{n * 4}.g{9 - n}abcdef", built=f"2026-01-0{9 - n}"),
        lambda n: night(n, 9 - n, f"2.0.dev0-{n * 4}"),
        lambda n: night(n, 1, release=f"1.1+{n * 4}-g{9 - n}abcdef012", environment=None),
        lambda n: night(n, release=f"2.0+g{9 - n}abcdef", environment=None),
    ],
    ids=["first run", "date", "one date", "commits", "build tag", "git", "index"],
)
def test_they_keep_their_order_and_get_short_labels(made):
    nights = [made(n) for n in range(1, 7)]
    (grid,) = grids(nights[::-1])
    assert grid.lines[0].records == tuple(nights) and windows(nights) == [(nights[3], nights[4], None)]
    labels = [grid.order.label(each.release) for each in nights]
    assert len(set(labels)) == 6 and max(map(len, labels)) <= 21
    assert f"broke in {labels[4]}," in story(nights, grid.order) and labels[0] in summary(nights)


def test_running_an_old_build_again_does_not_make_it_a_fix():
    nights = [night(n) for n in range(3, 6)]
    again = night(3, 7)
    assert windows([again, *nights[1:]], [*nights, again]) == [(nights[1], nights[2], None)]


@pytest.mark.parametrize(
    "made",
    [
        lambda n: night(n, run="one"),
        lambda n: night(n, clock=str(n)),
        lambda n: night(n, release=f"2.0+freeze.{n}"),
    ],
    ids=["one run", "two clocks", "lists of packages"],
)
def test_an_unknown_order_gives_no_window(made):
    nights = [made(n) for n in range(1, 7)]
    assert [(good, fixed) for good, _, fixed in windows(nights)] == [(None, None)]
    assert "order of these builds is not known" in " ".join(summary(nights).split())
    older = replace(nights[0], release="1.0", environment=None)
    (grid,) = grids([older, *nights])
    assert story(grid.lines[0].records, grid.order).startswith("broke between 1.0 and")


def test_they_stay_between_their_releases():
    names = ["1.9", "2.0.dev0", night(1).release, night(2).release, "2.0rc1", "2.0", "2.0+cu121"]
    records = [night(n, release=name) for n, name in enumerate(names, 1)]
    assert grids(records[::-1])[0].order.releases == tuple(names)


def test_a_wheels_date(tmp_path):
    assert provenance.built_at(wheel(tmp_path / "a", "toy", "1.0", day=(2024, 3, 1))) == "2024-03-01T00:00:00"
    assert provenance.built_at(wheel(tmp_path / "2024-03-02", "toy", "1.0")) == "2024-03-02T00:00:00"
    assert provenance.built_at(wheel(tmp_path / "b", "toy", "1.0")) is None
