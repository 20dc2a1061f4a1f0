"""Two sides that take turns, as plain functions."""

import pytest

from reprogrid.runners.turns import in_turns

pytestmark = pytest.mark.unit


def play(wishes, first=0):
    log = []

    def run(side, turn):
        for wish in wishes[side]:
            if wish is None:
                raise ValueError("it broke")
            log.append((side, turn(wish)))
        return side

    assert in_turns(run, first=first) == (0, 1)
    return log


def test_the_sides_alternate_in_going_first_and_do_the_lesser_wish():
    assert play([[5, 2, 0], [3, 4, 1]]) == [(0, 3), (1, 3), (1, 2), (0, 2), (0, 0), (1, 0)]
    assert play([[1], [1]], first=1) == [(1, 1), (0, 1)]


def test_a_side_that_has_ended_holds_nobody_up():
    assert play([[2], [3, 4, 5]]) == [(0, 2), (1, 2), (1, 4), (1, 5)]
    with pytest.raises(ValueError, match="it broke"):
        play([[1, 1, 1], [1, None]])
