"""Going back after the quick test took a slow case for a hang."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from reprogrid.reduce.hangs import FalseHangs
from reprogrid.reduce.shrink import SearchState

pytestmark = pytest.mark.unit


@dataclass(frozen=True)
class Depth:
    key: int


def gone_back(depths, passes, least):
    history, false_hangs = list(map(Depth, depths)), FalseHangs()
    careful = SimpleNamespace(
        oracle=SimpleNamespace(runs=SimpleNamespace(host=SimpleNamespace(jobs=2))),
        test=lambda case: case if case.key >= least else None,
    )
    effort = SearchState(0, print, made_by=dict(zip(history[1:], passes, strict=True)))
    return false_hangs.go_back(history, careful, effort), [each.key for each in history], false_hangs.passes


def test_the_history_ends_at_the_last_hang_and_the_pass_after_it_is_blamed():
    assert gone_back([26, 25, 20, 18, 16], [0, 4, 5, 6], 19) == (True, [26, 25, 20], {5})
    assert gone_back([26, 18, 16], [4, 5], 19) == (True, [26], {4})


def test_nothing_is_dropped_if_the_newest_hangs_after_all():
    assert gone_back([26, 20], [4], 19) == (False, [26, 20], set())
    assert gone_back([26], [], 30) == (False, [26], set())


def test_the_whole_timeout_is_spent_only_far_from_the_edge():
    assert FalseHangs({4}, longest=2).wants_whole_timeout(60)
    assert not FalseHangs({4}, longest=30).wants_whole_timeout(60)
    assert not FalseHangs().wants_whole_timeout(60)
