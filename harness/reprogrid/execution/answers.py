"""A failure that is one part of what a program did: an answer unlike another release's, or one test's."""

import dataclasses
import re
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from reprogrid.execution.host import Host, Setup
from reprogrid.execution.jobs import criteria
from reprogrid.execution.observe import observed_attempt
from reprogrid.execution.slowdown import baseline_of, baseline_setup
from reprogrid.formats.workload import Workload
from reprogrid.runners.job import Observe
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, many
from reprogrid.support import cache
from reprogrid.support.errors import Broken, did_you_mean
from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import ANSWERS, Behaviour, PartResult
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.parts import compare_behaviours, states
from reprogrid.verdict.suites import FAILED, has_passed

_SEED = 0
_REPEATS = (1, 3, 6)  # of the other release, while an answer differs, and while its own runs differ too
_ASSERTED = re.compile(r"assert\b|AssertionError\b|Failed: ")  # as pytest and unittest word it
_UNFIT = ("ModuleNotFoundError", "ImportError")


def attempt_by_parts(
    cell: Cell, workload: Workload, setup: Setup, host: Host, *, device_model: str | None, native_stack: bool
) -> AttemptResult:
    """One attempt at a row that `is_about_parts`."""
    failures = cell.row.failures
    asked = Observe(seed=_SEED if any(each.is_changed_answer for each in failures) else None)
    with scratch() as keep:
        result = observed_attempt(
            cell, workload, setup, host, asked, keep, device_model=device_model, native_stack=native_stack
        )
        seen, did = result.observation, result.behaviour
        assert did
        if seen.ending == "exit" and (tests := [each.test for each in failures if each.test]):
            seen = _by_tests(did, tests)
        for failure in failures:
            if failure.is_changed_answer and result.passed:
                seen = seen.replace(parts=(*seen.parts, *_changes(did, failure, cell, workload, host)))
    if seen is result.observation:
        return result
    return dataclasses.replace(result, observation=seen, judgement=judge(seen, criteria(cell.row)))


def good_runs(cell: Cell, failure: Failure, workload: Workload, host: Host, count: int) -> list[Behaviour]:
    """On the release that `than` names. Each is made once, whichever release is compared with it."""
    than = baseline_of(cell, failure, host)
    row = than.row
    key = cache.digest(
        workload.key, failure.than, row.env, row.requires, than.params, than.python, than.image
    )

    def run() -> Behaviour:
        setup = baseline_setup(than, host)
        keep = host.once("kept answers", partial(_kept_with, host))
        result = observed_attempt(than, workload, setup, host, Observe(seed=_SEED), keep)
        if not (result.passed and result.behaviour):
            name = f"{cell.sdk.name} {than.release.version}"
            raise Broken(f"{name} gives no answers to compare with: {result.judgement.summary}")
        return result.behaviour

    return [host.once(("answers", key, number), run) for number in range(count)]


def is_assertion(message: str) -> bool:
    """Of a test that failed."""
    return bool(_ASSERTED.match(message))


def _kept_with(host: Host) -> Path:
    stack = ExitStack()
    weakref.finalize(host, stack.close)
    return stack.enter_context(scratch())


def _changes(
    did: Behaviour, failure: Failure, cell: Cell, workload: Workload, host: Host
) -> list[Difference]:
    tolerance, wanted = cell.row.tolerance, many(failure.part)
    known = good_runs(cell, failure, workload, host, 1)
    parts = [each for each in compare_behaviours(known, [did], tolerance=tolerance) if each.kind in ANSWERS]
    names = [each.part for each in parts]
    if unknown := [name for name in wanted if not any(_overlap(each, name) for each in names)]:
        raise Broken(f"no run has the part '{unknown[0]}'", did_you_mean(unknown[0], names))
    parts = [each for each in parts if not wanted or any(_overlap(each.part, name) for name in wanted)]
    if all(each.outcome in ("varies", "new", "not compared") and each.detail for each in parts):
        raise Broken(f"{cell.scenario} gives no answer that could be compared", "Make it print its result.")
    changed = [each for each in parts if each.outcome in ("worse", "undecided")]
    for count in _REPEATS if changed else ():
        known = good_runs(cell, failure, workload, host, count)
        changed = _departing(changed, known, did, tolerance)
        if not changed or (
            known[1:] and not any(_departing(changed, known[:1], e, tolerance) for e in known)
        ):
            break
    return [
        Difference(
            output=each.part, kind="answer", text=f"{each.part}: {each.detail}, against {failure.than}"
        )
        for each in changed
    ]


def _departing(
    parts: Sequence[PartResult], known: Sequence[Behaviour], run: Behaviour, tolerance: float | None
) -> list[PartResult]:
    found = states(parts, known, run, tolerance=tolerance)
    return [each for each in parts if found[each.part] == "bad"]


def _overlap(one: str, other: str) -> bool:
    """A stream, a file or a variable stands for all of its parts."""
    whole, part = sorted((one, other), key=len)
    return part == whole or part.startswith((f"{whole}:", f"{whole}.", f"{whole}["))


def _by_tests(did: Behaviour, names: Sequence[str]) -> Observation:
    """The run's exit status speaks of all its tests, so these take its place."""
    named = re.compile(rf"(?:.*::)?(?:{'|'.join(map(re.escape, names))})(?:\[.*\])?", re.DOTALL)
    own = {test: each for test, each in did.tests.items() if named.fullmatch(test)}
    failed = {
        test: each.message
        for test, each in own.items()
        if each.outcome in FAILED and not each.message.startswith(_UNFIT)
    }
    if failed or any(map(has_passed, own.values())):
        parts = tuple(
            Difference(
                output=test,
                kind="assertion" if is_assertion(message) else "exception",
                text=one_line(message, 600),
            )
            for test, message in failed.items()
        )
        return did.observation.replace(exit_code=0, parts=parts)
    results = own.values() or [each for each in did.tests.values() if each.outcome == "error"]
    why = next((one_line(each.message, 300) for each in results), "")
    why = why or f"no such test was collected{f' ({did.summary})' * bool(did.summary and not did.tests)}"
    return did.observation.replace(ending="broken", reason=f"{names[0]} did not run: {why}")
