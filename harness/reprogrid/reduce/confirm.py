"""Write a case as a draft bundle, and run that very bundle in fresh processes."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from reprogrid.bundle import verify
from reprogrid.bundle import write as bundle
from reprogrid.bundle.contents import Contents
from reprogrid.bundle.timed import Timed
from reprogrid.execution.host import Host
from reprogrid.execution.recorder import agrees
from reprogrid.execution.reference import reference_for
from reprogrid.execution.slowdown import measure_against, phases_for
from reprogrid.execution.timing import PATIENCE, describe
from reprogrid.reduce.initial_case import is_about_values
from reprogrid.reduce.predicate import Predicate
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.model import Failure
from reprogrid.search.attempts import ATTEMPTS_TO_SHOW
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import workers
from reprogrid.verdict.identity import FailureId
from reprogrid.workloads.case import Case, written

_RACE_ATTEMPTS = 5
_ERRATIC = 6  # further runs


@dataclass(frozen=True)
class Confirmation:
    draft: Path
    contents: Contents
    failure: FailureId  # that it was checked for
    fails_as_reported: bool
    complaint: str  # empty if all is well
    drifted: bool = False  # it fails as the scenario says, but not as the original did

    @property
    def holds(self) -> bool:
        return not self.complaint


def confirm(
    case: Case, predicate: Predicate, drafts: Path, *, is_flaky: bool, is_original: bool
) -> Confirmation:
    oracle, row, failure = predicate.oracle, case.cell.row, predicate.failure
    host, draft = oracle.runs.host, Path(tempfile.mkdtemp(dir=drafts))
    attempts = ATTEMPTS_TO_SHOW if is_flaky else _RACE_ATTEMPTS if row.cores > 1 else row.repeat
    reference = predicate.recorder.name if predicate.recorder else None
    contents = Contents(case, oracle.good, predicate.signature, reference, attempts)
    if oracle.slowdown:
        contents = structs.replace(
            contents, signature=failure.symptoms[0].signature, reference=None, attempts=1
        )
        if isinstance(timed := _timed(contents, oracle.slowdown.failure, host), str):
            return Confirmation(draft, contents, failure, False, timed)
        contents, attempts = structs.replace(contents, timed=timed), PATIENCE
    notes = tuple(bundle.write(draft, contents, host))
    against = verify.run_against_good(draft, contents, host) if oracle.slowdown else None
    # A small slowdown shows only beside the good release.
    unsure = verify.SOMETHING_ELSE if against else None
    # Timed runs would disturb each other.
    with workers(1 if oracle.slowdown else 4) as pool:
        runs = [pool.submit(verify.run, draft, contents, each, host, attempts) for each in contents.cells]
        # Only a good release would have checked the reference.
        doubted = None if oracle.good else pool.submit(_is_doubted, case, host, is_original)
        # repro.py asks only what the scenario asks.
        is_known = oracle.slowdown or (is_original and (case.model is None or case.is_code))
        held = None if is_known else pool.submit(_shown_again, case, predicate, attempts, is_original)
        bad, drifted, complaint = runs[0].result(), False, ""
        if doubted and doubted.result():
            complaint = "the references do not agree on the expected outputs"
            host.observer.tell(f"with {case}, {complaint}")
        elif bad.status not in (verify.THIS_FAILURE, unsure):
            complaint = f"repro.py said: {bad.last_line}"
        elif drifted := bool(held and not held.result()):
            complaint = "it does not fail as the original did"
        fails = not complaint
        if fails and oracle.good and runs[1].result().status not in (verify.PASS, unsure):
            complaint = f"on the good release, repro.py said: {runs[1].result().last_line}"
        if complaint:
            return Confirmation(
                draft, structs.replace(contents, notes=notes), failure, fails, complaint, drifted
            )
    if against:
        bad = against
        complaint = (
            "" if bad.status == verify.THIS_FAILURE else f"with --against, repro.py said: {bad.last_line}"
        )
    # It spares the report an attempt of its own, if it has all that the report shows.
    is_whole = case.model is not None and (failure.is_located or failure.kind != "crash")
    contents = structs.replace(
        contents,
        environments=tuple(run.result().environment for run in runs),
        output=bad.output,
        notes=notes,
        attempt=held.result() if held and is_whole else None,
    )
    return Confirmation(draft, contents, failure, not complaint, complaint)


def _shown_again(case: Case, predicate: Predicate, attempts: int, is_original: bool) -> AttemptResult | None:
    """A fresh attempt with the very failure, and with gdb if the original's crash has a place."""
    failure, variant = predicate.failure, Variant(case=case)
    oracle = replace(predicate.oracle, traced=failure.is_located, growth_margin=1)
    if is_original or case.is_code:
        oracle = replace(oracle, wait_margin=1)
    for _ in range(attempts):
        result = oracle.run(variant, with_outputs=True)
        # Whatever else varies, the original stays a repro. Its model has been written anew, though.
        is_as_described = is_original and result.judgement.verdict == "reproduced"
        if is_as_described and result.judgement.symptoms[0].signature == failure.symptoms[0].signature:
            return result
        if result.fails_alike:
            break
    else:
        return None
    if attempts > 1 or not failure.own_check:
        return result
    # A wrong value that changes from run to run may be right by chance.
    again = oracle.run(variant)
    more = _ERRATIC * (again.observation.exception != result.observation.exception)
    return result if again.fails_alike and oracle.test(variant, more, needed=more).failed == more else None


def _timed(contents: Contents, failure: Failure, host: Host) -> Timed | str:
    """The figures of the full, interleaved test; or what it showed instead of the slowdown."""
    bad, good = contents.cells
    limit = failure.ratio or 1
    with scratch() as folder:
        timing = measure_against((good, bad), written(contents.case, folder), host, failure)
    if timing.failure is not None:
        return timing.failure
    if worse := [each for each in timing.measures if each.assessed(limit).change == "worse"]:
        return Timed(worse[0], limit, phases_for(failure))
    seen = [describe(each, each.assessed(limit)) for each in timing.measures if each.baseline]
    return f"it takes {seen[0]}" if seen else "the machine was too noisy"


def _is_doubted(case: Case, host: Host, is_original: bool) -> bool:
    if not is_about_values(case.cell) or case.model is None or case.is_code:
        return False
    if is_original and case.workload.expected:  # the recorder agreed with the user's own
        return False
    with scratch() as folder:
        workload = structs.replace(written(case, folder), expected=None)
        voted = reference_for(case.cell, workload, host)
        return not voted.expected or not agrees(case, list(map(load_step, voted.expected)))
