"""Write a case as a draft bundle, and run that very bundle in fresh processes."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from reprogrid.bisect.edges import ATTEMPTS_TO_SHOW
from reprogrid.bundle import write as bundle
from reprogrid.bundle.write import Contents, Good
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_for
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Workload
from reprogrid.reduce.initial_case import is_about_values
from reprogrid.reduce.oracle import Oracle
from reprogrid.reduce.recorder import agrees
from reprogrid.runners.arrays import load_step
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Limits
from reprogrid.support.concurrency import workers
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation

_RACE_ATTEMPTS = 5


@dataclass(frozen=True)
class Confirmation:
    draft: Path
    contents: Contents
    fails_as_reported: bool
    complaint: str  # empty if all is well

    @property
    def holds(self) -> bool:
        return not self.complaint


def confirm(case: Case, oracle: Oracle, good: Good | None, flaky: bool, drafts: Path) -> Confirmation:
    host, cell = oracle.host, case.cell
    draft = Path(tempfile.mkdtemp(dir=drafts))
    attempts = ATTEMPTS_TO_SHOW if flaky else _RACE_ATTEMPTS if cell.row.cores > 1 else cell.row.repeat
    reference = oracle.recorder.name if oracle.recorder else None
    contents = Contents(case, oracle.setup, good, oracle.signature, reference, attempts)
    bundle.write(draft, contents, host)
    with workers(3) as pool:
        bad_run = pool.submit(_run_bundle, draft, cell, oracle.setup, host, attempts)
        on_good = structs.replace(cell, release=good.release) if good else cell
        good_run = pool.submit(_run_bundle, draft, on_good, good.setup, host, attempts) if good else None
        # repro.py sees no native frames, and only a good release would have checked the reference.
        doubt = pool.submit(_harness_doubts, case, oracle, attempts, checks_reference=good is None)
        seen = bad_run.result()
        complaint = doubt.result() or ("" if seen.exit_code == 1 else f"repro.py said: {_last_line(seen)}")
        fails = not complaint
        if fails and good_run and good_run.result().exit_code != 0:
            complaint = f"on the good release, repro.py said: {_last_line(good_run.result())}"
    return Confirmation(draft, structs.replace(contents, output=seen.log), fails, complaint)


def _run_bundle(draft: Path, cell: Cell, setup: Setup, host: Host, attempts: int) -> Observation:
    """As a script scenario, which gives it the cell's container and leased device."""
    row = structs.replace(
        cell.row, timeout=(cell.row.timeout + 300) * attempts, limits=Limits(), env={}, failure=()
    )
    workload = Workload(key="", folder=draft, script="repro.py")
    seen = run_attempt(structs.replace(cell, row=row, params={}), workload, setup, host, None).observation
    return seen.replace(exit_code=125) if seen.exception_type else seen


def _harness_doubts(case: Case, oracle: Oracle, attempts: int, *, checks_reference: bool) -> str:
    cell = case.cell
    with scratch() as folder:
        workload = written(case, folder)
        if checks_reference and is_about_values(cell) and case.model is not None:
            voted = reference_for(cell, structs.replace(workload, expected=None), oracle.host)
            if not voted.expected or not agrees(case, list(map(load_step, voted.expected))):
                return "the references do not agree on the expected outputs"
        if any(failure.frame for failure in cell.row.failures):
            verdicts = (oracle.judge(cell, workload).verdict for _ in range(attempts))
            return "" if "reproduced" in verdicts else "it does not crash in the reported frame"
    return ""


def _last_line(seen: Observation) -> str:
    return one_line(seen.log.strip().rpartition("\n")[2] or seen.reason)
