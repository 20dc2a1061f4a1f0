"""Going back after the quick test took a slow case for a hang."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from reprogrid.reduce.hangs import Haste
from reprogrid.reduce.shrink import Effort

pytestmark = pytest.mark.unit


@dataclass(frozen=True)
class Depth:
    key: int


def gone_back(depths, passes, least):
    history, haste = list(map(Depth, depths)), Haste()
    careful = SimpleNamespace(
        host=SimpleNamespace(jobs=2), test=lambda case: case if case.key >= least else None
    )
    effort = Effort(0, print, made_by=dict(zip(history[1:], passes, strict=True)))
    return haste.go_back(history, careful, effort), [each.key for each in history], haste.passes


def test_the_history_ends_at_the_last_hang_and_the_pass_after_it_is_blamed():
    assert gone_back([26, 25, 20, 18, 16], [0, 4, 5, 6], 19) == (True, [26, 25, 20], {5})
    assert gone_back([26, 18, 16], [4, 5], 19) == (True, [26], {4})


def test_nothing_is_dropped_if_the_newest_hangs_after_all():
    assert gone_back([26, 20], [4], 19) == (False, [26, 20], set())
    assert gone_back([26], [], 30) == (False, [26], set())


def test_the_whole_timeout_is_spent_only_far_from_the_edge():
    assert Haste({4}, longest=2).wants_care(60)
    assert not Haste({4}, longest=30).wants_care(60)
    assert not Haste().wants_care(60)
