"""Write a case as a draft bundle, and run that very bundle in fresh processes."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from reprogrid.bisect.edges import ATTEMPTS_TO_SHOW
from reprogrid.bundle import verify
from reprogrid.bundle import write as bundle
from reprogrid.bundle.write import Contents, Good
from reprogrid.execution.reference import reference_for
from reprogrid.formats.case import Case, written
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.initial_case import is_about_values
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.recorder import agrees
from reprogrid.runners.arrays import load_step
from reprogrid.runners.scratch import scratch
from reprogrid.support.concurrency import workers

_RACE_ATTEMPTS = 5


@dataclass(frozen=True)
class Confirmation:
    draft: Path
    contents: Contents
    held: Identity  # what it was checked for
    fails_as_reported: bool
    complaint: str  # empty if all is well
    drifted: bool = False  # it fails as the scenario says, but not as the original did

    @property
    def holds(self) -> bool:
        return not self.complaint


def confirm(case: Case, oracle: Oracle, good: Good | None, flaky: bool, drafts: Path) -> Confirmation:
    host, cell = oracle.host, case.cell
    draft = Path(tempfile.mkdtemp(dir=drafts))
    attempts = ATTEMPTS_TO_SHOW if flaky else _RACE_ATTEMPTS if cell.row.cores > 1 else cell.row.repeat
    reference = oracle.recorder.name if oracle.recorder else None
    contents = Contents(case, good, oracle.held.signature, reference, attempts)
    notes = bundle.write(draft, contents, host)
    with workers(4) as pool:
        runs = [pool.submit(verify.run, draft, cell, oracle.setup, host, attempts)]
        if good:
            named = good.setup.environment.python == oracle.setup.environment.python and not (
                good.setup.environment.image
            )
            runs += [
                pool.submit(verify.run, draft, contents.cells[1], good.setup, host, attempts, named=named)
            ]
        # Only a good release would have checked the reference.
        doubted = pool.submit(_is_doubted, case, oracle) if good is None else None
        # repro.py asks only what the scenario asks.
        held = pool.submit(oracle.shows_again, case, attempts)
        bad, drifted = runs[0].result(), False
        if doubted and doubted.result():
            complaint = "the references do not agree on the expected outputs"
            host.observer.tell(f"with {case}, {complaint}")
        elif bad.status != verify.THIS_FAILURE:
            complaint = f"repro.py said: {bad.last_line}"
        else:
            drifted = not held.result().shows
            complaint = "it does not fail as the original did" if drifted else ""
        fails = not complaint
        if fails and good and runs[1].result().status != verify.PASS:
            complaint = f"on the good release, repro.py said: {runs[1].result().last_line}"
        environments = () if complaint else tuple(run.result().environment for run in runs)
        attempt = None if complaint else held.result().attempt
    contents = structs.replace(
        contents, environments=environments, output=bad.output, notes=tuple(notes), attempt=attempt
    )
    return Confirmation(draft, contents, oracle.held, fails, complaint, drifted)


def last_that_holds(history: list[Case], check: Callable[[Case], Confirmation]) -> Confirmation | None:
    """Cut the history back to it. The newest case is known not to hold."""
    low, high, found = -1, len(history) - 1, None
    while high - low > 1:
        middle = (low + high) // 2
        if (result := check(history[middle])).holds:
            low, found = middle, result
        else:
            high = middle
    if found:
        del history[low + 1 :]
    return found


def _is_doubted(case: Case, oracle: Oracle) -> bool:
    if not is_about_values(case.cell) or case.model is None or case.workload.script:
        return False
    if case.key == oracle.original and case.workload.expected:  # the recorder agreed with the user's own
        return False
    with scratch() as folder:
        workload = structs.replace(written(case, folder), expected=None)
        voted = reference_for(case.cell, workload, oracle.host)
        return not voted.expected or not agrees(case, list(map(load_step, voted.expected)))
