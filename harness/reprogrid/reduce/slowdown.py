"""Shrink a slowdown, or a growth of peak memory. One figure of each build guides the search."""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from reprogrid.bundle import verify
from reprogrid.bundle import write as bundle
from reprogrid.bundle.timed import Timed
from reprogrid.bundle.write import Contents
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Setup
from reprogrid.execution.slowdown import measured_by_turns, phases_for
from reprogrid.execution.timing import PATIENCE, describe, thread_counts
from reprogrid.formats.case import Case, written
from reprogrid.formats.workload import Workload
from reprogrid.reduce.confirm import Confirmation
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.oracle import Oracle
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.support.errors import Broken
from reprogrid.verdict.speed import FLOORS, MEMORIES, figure

_KEPT = 1 / 3  # of the original difference, so that the search cannot slide into noise or another slowdown
_AMPLE = 100  # times the floor
_CLEAR = 1.5  # times a limit: beyond the reach of one figure's noise
_SLACK = 0.5  # seconds, for all that an attempt does besides its slow calls
_TRIES = 3  # at a figure that other work spoils


@dataclass(frozen=True)
class Bar:
    """What a candidate's two figures must clear."""

    difference: float
    ratio: float

    @classmethod
    def below(cls, good: float, bad: float, ratio: float, floor: float) -> "Bar":
        """Under the original's figures, and far enough over the scenario's limits to be confirmed."""
        whole = max(bad - good, floor)
        difference = max(_KEPT * whole, min(4 * floor, math.sqrt(whole * floor)))
        seen = max(bad / max(good, floor / 1000), ratio)
        return cls(difference, min(_CLEAR * ratio, math.sqrt(ratio * seen)))

    def over(self, good: float) -> float:
        """The least figure of the bad release that clears it."""
        return max(good + self.difference, good * self.ratio)


@dataclass(frozen=True, kw_only=True)
class TimedOracle(Oracle):
    failure: Failure
    phase: str
    bar: Bar = Bar(math.inf, math.inf)
    enough: float = math.inf  # a call that takes so long need not be waited for

    def calibrated(self, case: Case) -> "TimedOracle":
        with scratch() as folder:
            workload = written(case, folder)
            good, bad = self._on_good(case.cell, workload), self._figure(case.cell, workload, self.setup)
        if good is None or bad is None:
            raise Broken(f"{case.cell.scenario} could not be measured again", "Use an idler machine.")
        bar = Bar.below(good, bad, self.failure.ratio or 1, FLOORS[self.phase])
        return replace(self, bar=bar, enough=math.inf if self.phase in MEMORIES else _CLEAR * bar.over(good))

    def relaxed(self) -> "TimedOracle | None":
        """For a case that has lost all else: it may now become quick to run. None if it is already."""
        ample = _AMPLE * FLOORS[self.phase]
        if self.bar.difference <= ample:
            return None
        enough = self.enough * ample / self.bar.difference
        return replace(self, bar=replace(self.bar, difference=ample), enough=max(enough, _CLEAR * ample))

    def test(self, case: Case) -> Case | None:
        if (known := self.completed(case)) is None:
            return None
        with scratch() as folder:
            workload = written(known, folder)
            bad = self._figure(known.cell, workload, self.setup, self.enough)
            if bad is None or bad < self.bar.difference:
                return None
            if (good := self._on_good(known.cell, workload)) is None:
                return None
            needed = self.bar.over(good)
            # A figure near the bar is taken again, and so is one that was cut short too soon to tell.
            if bad < _CLEAR * needed and (bad >= needed or bad == self.enough):
                bad = self._figure(known.cell, workload, self.setup, _CLEAR * needed)
        return known if bad is not None and bad >= needed else None

    def _on_good(self, cell: Cell, workload: Workload) -> float | None:
        assert self.good
        return self._figure(structs.replace(cell, release=self.good.release), workload, self.good.setup)

    def _figure(self, cell: Cell, workload: Workload, setup: Setup, enough: float = math.inf) -> float | None:
        """`enough` itself if a call outlasted that. None if the case fails in some other way."""
        counts = thread_counts(cell.row, workload, parallel=False)
        patient = cell.row.timeout * PATIENCE
        calls = max(1, len(workload.inputs)) if self.phase == "inference" else 1
        # The watchdog sees a hang only in a phase that has taken half of the timeout.
        timeout = patient if self.phase in MEMORIES else min(patient, 2 * calls * enough + _SLACK)
        timed = structs.replace(cell, row=structs.replace(cell.row, threads=counts[0], timeout=timeout))
        phases = phases_for(self.failure)
        for _ in range(_TRIES):
            seen = run_attempt(
                timed, workload, setup, self.host, None, timed=phases, timed_threads=counts
            ).observation
            if timeout < patient and seen.ending in ("hang", "broken"):
                is_the_call = seen.ending == "hang" and seen.phase.partition(" ")[0] == self.phase
                return enough if is_the_call else self._figure(cell, workload, setup)
            if not seen.ran_through:
                return None
            if (found := figure(seen.timings, self.phase, seen.peak_mib)) is not None:
                return found
        return None


def sought(cell: Cell, shown: Identity) -> tuple[Failure, str] | None:
    """The failure and what it measures, if what showed is a matter of comparing with another release."""
    for symptom in shown.symptoms[:1]:
        for phase in [part.name for part in symptom.parts if part.kind == "slow"]:
            for failure in cell.row.failures:
                if failure.than and failure.kind == symptom.kind and failure.phase in (None, phase):
                    return structs.replace(failure, phase=None if phase in MEMORIES else phase), phase
    return None


def confirm_timed(case: Case, oracle: TimedOracle, drafts: Path) -> Confirmation:
    """The full test by turns. Its figures go into the bundle, which then runs in each way that it can."""
    assert oracle.good
    host, good, limit = oracle.host, oracle.good, oracle.failure.ratio or 1
    draft = Path(tempfile.mkdtemp(dir=drafts))
    contents = Contents(case, good, oracle.held.symptoms[0].signature, None, 1)
    bad_cell, good_cell = contents.cells
    with scratch() as folder:
        workload = written(case, folder)
        timing = measured_by_turns((good_cell, bad_cell), workload, host, oracle.failure)
    worse = [each for each in timing.measures if each.assessed(limit).change == "worse"]
    failed = [each.judgement.summary for each in timing.last if each.judgement.verdict != "pass"]
    if failed or not worse:
        seen = [describe(each, each.assessed(limit).ratio) for each in timing.measures if each.baseline]
        complaint = failed[0] if failed else f"it takes {seen[0]}" if seen else "the machine was too noisy"
        return Confirmation(draft, contents, oracle.held, False, complaint)
    contents = structs.replace(contents, timed=Timed(worse[0], limit, phases_for(oracle.failure)))
    notes = tuple(bundle.write(draft, contents, host))
    bad, python = oracle.setup, good.setup.environment.python
    named = python == bad.environment.python and not good.setup.environment.image
    runs = [
        ("", verify.run(draft, bad_cell, bad, host, PATIENCE), verify.THIS_FAILURE),
        ("on the good release, ", verify.run(draft, good_cell, good.setup, host, PATIENCE, named=named), 0),
    ]
    if not (bad.runner.contained or good.setup.runner.contained):  # a container has only its own Python
        by_turns = verify.run(draft, bad_cell, bad, host, 10 * PATIENCE, flags=["--against", python])
        runs.append(("with --against, ", by_turns, verify.THIS_FAILURE))
    complaint = next(
        (f"{how}repro.py said: {run.last_line}" for how, run, due in runs if run.status != due), ""
    )
    environments = (runs[0][1].environment, runs[1][1].environment)
    output = runs[2 if runs[2:] else 0][1].output
    contents = structs.replace(contents, environments=environments, output=output, notes=notes)
    return Confirmation(draft, contents, oracle.held, not complaint, complaint)
