"""Nothing failed, and no good release was named. Where does the answer change?"""

import shlex

from msgspec.structs import replace

from reprogrid.bisect import edges
from reprogrid.execution.host import Host
from reprogrid.ledger.failures import said
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.schedule.search import NotShown, releases_around
from reprogrid.search.attempts import Tally
from reprogrid.search.runs import Runs
from reprogrid.support.concurrency import workers
from reprogrid.support.text import one_line
from reprogrid.triage.request import TriageRequest

_REACH = 16  # releases on each side. Each one that is tried is an install


def with_changes(nothing: NotShown, cell: Cell, request: TriageRequest, host: Host) -> NotShown:
    """The window search finds the releases around this one that answer as it does."""
    every, own = releases_around(cell, host), cell.release.version
    place = [each.version for each in every].index(own)
    releases, here = every[max(0, place - _REACH) : place + _REACH + 1], min(place, _REACH)
    unlike = replace(cell.row, failure=(Failure(kind="wrong-result", than=own),), repeat=1)
    tallies, changes = [Tally()] * len(releases), dict[int, str]()

    def test(index: int) -> Tally:
        record = Runs(host).cell(replace(cell, row=unlike, release=releases[index])).record
        if record.verdict == "reproduced":
            changes[index] = said(record.observations[0]).replace(f", against {own}", "")
        is_same = record.verdict == "pass"
        return Tally(is_same, index in changes, not (is_same or index in changes))

    with host.observer.doing("nothing failed; comparing with other releases"), workers(host.jobs) as pool:
        tallies[here] = test(here)
        if not tallies[here].failed:  # it has no steady answer, so no release is worth installing
            return nothing
        found = edges.narrow(here, tallies, test, pool.map)
    names = [each.version for each in releases]
    sides = [(found.last_good, found.first_bad), (found.first_fixed, found.last_bad)]
    told = [
        f"The answer changes between {names[min(other, same)]} and {names[max(other, same)]}. "
        f"From {own} to {names[other]}: {one_line(changes[other], 400)}."
        for other, same in sides
        if other is not None
    ]
    if not told:
        alike = ", ".join(
            name for name, tally in zip(names, tallies, strict=True) if tally.failed and name != own
        )
        return (
            NotShown(f"{nothing.cause}. It gives the same answers on {alike}", nothing.remedy)
            if alike
            else nothing
        )
    right = names[next(other for other, _ in sides if other is not None)]
    command = shlex.join(["reprogrid", "triage", "--good", right, *request.typed])
    return NotShown(
        " ".join([f"{nothing.cause}.", *told]), f"If {right} is right, this follows the change: {command}"
    )
