"""Compare two builds in one run: their outputs, and for a regression test their time and memory too."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution import recording
from reprogrid.execution.host import Host
from reprogrid.execution.opened_files import opened_files
from reprogrid.execution.runs import compare_runs
from reprogrid.execution.two_builds import compare
from reprogrid.formats.workload import Workload
from reprogrid.ledger.comparison import Comparison, Measure
from reprogrid.ledger.record import Record
from reprogrid.runners.arrays import load_step
from reprogrid.runners.observed import OUTPUTS
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Blocked, Broken, from_os_error
from reprogrid.support.text import count, one_line
from reprogrid.verdict.behaviour import PartResult
from reprogrid.verdict.parts import ENDING
from reprogrid.verdict.verdicts import OutputComparison
from reprogrid.workloads.registry import kind_of

Logs = tuple[list[str], list[str]]  # of the baseline's and the candidate's attempts that did not pass

_MOST_PARTS = 500  # in the ledger
_TEXTS = ("part", "before", "after", "detail", "failure")
_SAVED_ARRAY = re.compile(re.escape(OUTPUTS) + r"/(.*)\.np[yz](?::(.*))?")


def compare_builds(
    builds: tuple[Cell, Cell], host: Host, limit: Callable[[Measure], float]
) -> tuple[Comparison, Logs]:
    """`builds` are the baseline and the candidate. Every fault is recorded, as for a cell."""
    scrub, by_parts = host.scrubber(builds[0]), False
    found = Comparison(baseline=_named(builds[0], host), candidate=_named(builds[1], host))
    try:
        workload = host.workload(builds[1])
        found = replace(
            found,
            baseline=_started(found.baseline, builds[0], host),
            candidate=_started(found.candidate, builds[1], host),
            inputs=described_inputs(workload),
            made_up=workload.synthetic,
        )
        compared = compare(builds, workload, host, limit=limit if builds[1].row.is_regression_test else None)
        found, last = replace(found, outputs=compared.outputs, measures=compared.measures), compared.last
        found = replace(found, inputs=described_inputs(workload, compared.ran), left_out=compared.left_out)
        # A scenario that describes a failure is about that alone.
        if builds[1].row.is_regression_test and not kind_of(workload).is_probed:
            is_open = compared.failure is None  # also after a drift, which a waiver may accept
            at_once = bool(workload.command) and last is compared.untimed
            by_parts = at_once and any(each.judgement.verdict == "different" for each in last)
            parts = _parts(builds, host, found.outputs, scrub) if is_open or by_parts else ()
            found = replace(found, parts=parts)
        found = replace(found, candidate=replace(found.candidate, outside=opened_files(builds[1], host)))
    except (Blocked, Broken, OSError) as fault:
        summary = scrub(str(from_os_error(fault) if isinstance(fault, OSError) else fault))
        broken = replace(found.candidate, verdict="error", summary=summary)
        return replace(found, candidate=broken), ([], [])
    if by_parts:  # a command that fails is judged by its parts, and not by its status alone
        was_fixed = last[1].passed and [(e.part, e.outcome) for e in parts] == [(ENDING, "undecided")]
        before, now = (
            replace(each, hardware=recording.hardware(last[0].device))
            for each in (found.baseline, found.candidate)
        )
        return replace(found, baseline=before, candidate=now, parts=() if was_fixed else parts), ([], [])
    before, logs_before = _ended(found.baseline, last[0], bool(found.outputs), scrub)
    now, logs = _ended(found.candidate, last[1], bool(found.outputs), scrub)
    return replace(found, baseline=before, candidate=now), (logs_before, logs)


def _parts(
    builds: tuple[Cell, Cell], host: Host, outputs: Sequence[OutputComparison], scrub: Callable[[str], str]
) -> tuple[PartResult, ...]:
    row = builds[1].row
    # Of the arrays that it saved, only those that vary gain from being seeded alike.
    noisy = {each.name for each in outputs if each.result == "within-noise" and each.noise != 0}

    def is_judged_by_its_rule(part: PartResult) -> bool:
        if saved := _SAVED_ARRAY.fullmatch(part.part):
            return "/".join(filter(None, saved.groups())) not in noisy
        return bool(row.outputs) and part.kind == "value"  # they hold the same numbers, with no rule

    with scratch() as keep:
        ran = compare_runs(builds, host, keep=keep, tolerance=row.tolerance, leave_out=is_judged_by_its_rule)
    if ran.baseline_failure:
        return (
            PartResult(
                ENDING, "ending", "undecided", detail=scrub(f"the baseline failed: {ran.baseline_failure}")
            ),
        )
    kept = sorted(
        ran.parts, key=lambda each: (not each.is_worse, each.outcome != "undecided", each.was_compared)
    )
    return tuple(
        dataclasses.replace(each, **{key: scrub(getattr(each, key)) for key in _TEXTS})  # type: ignore[arg-type]
        for each in kept[:_MOST_PARTS]
    )


def _started(record: Record, cell: Cell, host: Host) -> Record:
    setup = host.setup(cell)
    return replace(record, environment=recording.installed(cell, setup, host))


def _ended(
    record: Record, result: AttemptResult, is_compared: bool, scrub: Callable[[str], str]
) -> tuple[Record, list[str]]:
    record = replace(record, hardware=recording.hardware(result.device))
    # A scenario's known failure, such as a leak, does not keep its outputs from being compared.
    if result.judgement.verdict == "pass" or (result.judgement.verdict == "reproduced" and is_compared):
        return record, []
    attempt = recording.attempt_record(result, scrub)
    failed = replace(record, verdict=attempt.verdict, signature=attempt.signature, summary=attempt.summary)
    return replace(failed, attempts=1, observations=(attempt,)), [scrub(result.observation.log)]


def _named(cell: Cell, host: Host) -> Record:
    return recording.stamped(replace(recording.new_record(cell, host), verdict="pass"))


def described_inputs(workload: Workload, ran: Workload | None = None) -> str:
    """Such as "3 sets synthetic: ids int64[2, 64]". `ran` also has the further inputs that were taken."""
    if not workload.inputs or not workload.inputs[0]:
        return "none" if (kind := kind_of(workload)).is_probed else f"the {kind.noun}'s own"
    first = ", ".join(
        f"{name} {array.dtype.name}{list(array.shape)}"
        for name, array in load_step(workload.inputs[0]).items()
    )
    every = (ran or workload).inputs
    if workload.synthetic:  # the first input whose size varies shows the others
        steps = [load_step(step, mapped=True) for step in every]
        sizes = (
            dict.fromkeys(str(list(step[name].shape)) for step in steps if name in step) for name in steps[0]
        )
        first += next((f"; also at {', '.join(list(each)[1:])}" for each in sizes if len(each) > 1), "")
        return one_line(f"{count(len(every), 'set')} synthetic: {first}", 600)
    more = len(every) - len(workload.inputs)
    sets = f"{count(len(workload.inputs), 'set')} from {Path(workload.files['inputs']).name}"
    return one_line(f"{sets}{f', and {more} for other branches' * bool(more)}: {first}", 600)
