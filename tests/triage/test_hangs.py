"""The decision between a hang and a slow run, on runs that are worked out and take no time."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from reprogrid.execution.observer import Observer
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Row
from reprogrid.scenario.sdk import Release, Source
from reprogrid.search.timeouts import FIRST_WAIT
from reprogrid.support.errors import Broken
from reprogrid.triage import hangs
from reprogrid.verdict.judge import Criteria, judge
from reprogrid.verdict.observation import Observation

pytestmark = pytest.mark.unit

FOR_EVER = 1e9


def settled(bad, others, *, logs_progress=False, timeout=None):
    """The timeout, whether it is a hang, and the seconds that were spent on finding out."""
    releases, spent = [Release(version=f"1.{n}", source=Source()) for n in range(10)], []

    def run(cell):
        needs = bad if cell.release == releases[7] else others
        spent.append(seconds := min(needs, cell.row.timeout))
        seen = Observation(
            script="a.py",
            ending="exit" if seconds == needs else "hang",
            seconds=seconds,
            log="step\n" * int(seconds if logs_progress else 1),
        )
        return AttemptResult(seen, judge(seen, Criteria()), None)

    host = SimpleNamespace(observer=Observer(), catalogue=SimpleNamespace(select=lambda *_: releases))
    row = Row(sdk="toy", timeout=timeout or FIRST_WAIT)
    cell = Cell(scenario="a", folder=Path(), number=1, row=row, sdk=None, release=releases[7])
    cell, result = hangs.waited_for(cell, run, host, is_final=bool(timeout))
    return cell.row.timeout, result.observation.ending == "hang", sum(spent)


def test_a_hang_is_waited_for_once_and_then_gets_a_short_timeout():
    assert settled(FOR_EVER, 0.4) == (4, True, pytest.approx(34.4))


@pytest.mark.parametrize(("bad", "others", "logs"), [(100, 90, False), (100, 20, False), (100, 1, True)])
def test_a_run_that_is_slow_everywhere_or_moves_on_is_no_hang(bad, others, logs):
    timeout, is_hang, _ = settled(bad, others, logs_progress=logs)
    assert not is_hang and timeout > 2 * bad


def test_a_long_script_that_hangs_gets_a_timeout_that_good_releases_meet():
    timeout, is_hang, _ = settled(FOR_EVER, 70)
    assert is_hang and timeout >= 140


def test_where_no_release_finishes_only_a_standstill_is_a_hang():
    assert settled(FOR_EVER, FOR_EVER)[:2] == (60, True)
    with pytest.raises(Broken, match="still making progress"):
        settled(FOR_EVER, FOR_EVER, logs_progress=True)


def test_a_timeout_that_the_user_gives_decides():
    assert settled(100, 90, timeout=8)[:2] == (8, True)
