"""Tell a hang from a slow run, and find the shortest timeout that still tells them apart.

The evidence is a release that finishes in a fraction of the time, and a run that stands still.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reprogrid.execution.host import Host
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import releases_around
from reprogrid.search import timeouts
from reprogrid.search.leaks import Run, with_watch
from reprogrid.search.timeouts import with_timeout
from reprogrid.support.errors import Blocked, Broken
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.site import site_of
from reprogrid.verdict.speed import figure

LONGEST_WAIT = 300
_WITHOUT_CONTROL = 60


def waited_for(
    cell: Cell,
    run: Run,
    host: Host,
    *,
    is_final: bool,
    first: AttemptResult | None = None,
    is_turning: bool = False,
) -> tuple[Cell, AttemptResult]:
    """A run that ended, or that is known to hang, and the cell with a timeout that suits it.

    With `is_final`, the cell's timeout is the user's word on what a hang is. `first` is a run that has been
    made. `is_turning` says that the script's own code was seen to go on: its loop may have no end.
    """
    first, limit = first or run(cell), cell.row.timeout
    if first.observation.ending != "hang" or first.observation.phase == "import":
        return _with_room(cell, first, is_final), first
    host.observer.tell(f"no result in {limit:g} s; looking for a release that finishes")
    control = _control(with_timeout(cell, limit if is_final else limit / 5), run, host)
    if control and (quick := _quick(cell, first, control, run, host)):
        return quick, first
    if is_final:
        return cell, first
    host.observer.tell(f"it may only be slow, so it now gets {LONGEST_WAIT} s")
    cell = with_timeout(cell, LONGEST_WAIT)
    last = run(cell)
    if last.observation.ending != "hang":
        return _with_room(cell, last, is_final), last
    if control := control or _control(with_timeout(cell, LONGEST_WAIT / 3), run, host):
        return _quick(cell, last, control, run, host) or cell, last
    if _standing(first.observation) != _standing(last.observation):
        raise Broken(
            f"{cell.scenario} is still making progress after {LONGEST_WAIT} s, and no release that was tried "
            "finishes it sooner",
            "Give it less work, or a --timeout past which it counts as hanging.",
        )
    cell = with_timeout(cell, max(limit, _WITHOUT_CONTROL))
    if is_turning and (watched := run(endless := with_watch(cell, timeouts.FIRST_WAIT))).observation.stopped:
        return endless, watched
    return cell, last


def controls(cell: Cell, host: Host) -> Iterator[Release]:
    """Other releases, of which one is likely to be free of the failure."""
    releases = releases_around(cell, host)
    here = [each.version for each in releases].index(cell.release.version)
    for index in dict.fromkeys([len(releases) - 1, max(0, here - 1), max(0, here - 6)]):
        if index != here:
            yield releases[index]


def _with_room(cell: Cell, ended: AttemptResult, is_final: bool) -> Cell:
    """A release that gets further than the failure, or is slower, must not run out of time."""
    room = max(_WITHOUT_CONTROL, timeouts.full(ended.observation.seconds))
    return cell if is_final else with_timeout(cell, room)


def _control(cell: Cell, run: Run, host: Host) -> tuple[str, float] | None:
    """A release that finishes within the cell's timeout, and its seconds of work."""
    for release in controls(cell, host):
        try:
            result = run(replace(cell, release=release))
        except (Blocked, Broken):
            continue
        if result.judgement.verdict == "pass":
            seen = result.observation
            return release.version, figure(seen.timings, "run", 0) or seen.seconds
    return None


def _quick(cell: Cell, hung: AttemptResult, control: tuple[str, float], run: Run, host: Host) -> Cell | None:
    """With a short timeout, if by then the script already stands where the long run was stopped."""
    version, seconds = control
    quick = with_timeout(cell, min(timeouts.full(seconds), cell.row.timeout / 2))
    if quick.row.timeout < 2 * seconds:
        return None
    short = run(quick).observation
    if short.ending != "hang" or _standing(short) != _standing(hung.observation):
        return None
    host.observer.tell(
        f"a hang: after {cell.row.timeout:g} s its stack is the same as after {quick.row.timeout:g} s, "
        f"and {version} finishes in {seconds:.1f} s"
    )
    return quick


def _standing(seen: Observation) -> tuple[object, ...]:
    """How far a run had come. A loop moves within the innermost of the script's functions, so not that."""
    calls = re.findall(
        rf'(?m)^  File "{re.escape(str(seen.script))}", line (\d+) in (.+)$', seen.python_stack
    )
    place = (calls[0][1], calls[1:]) if calls else site_of(seen).script_line
    return place, seen.log.count("\n"), normalise(seen.log.rstrip().rpartition("\n")[2])
