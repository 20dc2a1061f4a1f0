"""The search for a window where attempts are dear, as a script's are. Only a flaky failure gets them all."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from reprogrid.bisect import edges
from reprogrid.bisect.edges import Measure, Step, Tally

LEAST_PASSES = 2  # at each edge, however long they take


class _Enough(Exception):
    pass


def search(
    bad: int,
    tallies: Sequence[Tally],
    measure: Measure,
    seconds: float,
    clock: Callable[[], float],
) -> None:
    """`bad` must have failed. Repeats stop after those seconds, unless a bad release has ever passed.

    `clock` adds up the attempts' own time, so that a busy machine gives no weaker answer.
    """
    edges.narrow(bad, tallies, measure)
    if (lacking := edges.ATTEMPTS_FOR_RATE - edges.on_bad_releases(tallies).made) > 0:
        measure([(bad, 1)] * lacking)
    deadline = clock() + seconds

    def sparingly(steps: Sequence[Step]) -> None:
        if edges.on_bad_releases(tallies).passed or not all(tallies[n].tested for n, _ in steps):
            measure(steps)
        elif clock() < deadline:
            measure([(n, 1) for n, _ in steps])
        elif doubtful := [(n, 1) for n, _ in steps if tallies[n].good and tallies[n].passed < LEAST_PASSES]:
            measure(doubtful)
        else:
            raise _Enough

    with suppress(_Enough):
        edges.search(bad, tallies, sparingly)
