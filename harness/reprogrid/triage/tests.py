"""A test file is run as tests, and its failure is that of one of them."""

import re
from pathlib import Path

from msgspec.structs import replace

from reprogrid.execution.answers import is_assertion
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.ledger.record import Record
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, many
from reprogrid.scenario.sdk import Release
from reprogrid.schedule.search import NotShown, SearchContext
from reprogrid.search.runs import show
from reprogrid.support.errors import BadInput, Broken, did_you_mean
from reprogrid.support.text import count, one_line
from reprogrid.triage.request import TriageRequest
from reprogrid.verdict.behaviour import Behaviour
from reprogrid.verdict.parts import is_sound
from reprogrid.verdict.suites import FAILED, has_passed
from reprogrid.workloads.kind import MORE_RUNS

_UNFIT = re.compile(
    r"(?m)^(?:ModuleNotFoundError|ImportError|SyntaxError|NameError)\b.*|fixture '.*' not found"
)


def failing_test(
    context: SearchContext, cell: Cell, good: Release | None, request: TriageRequest
) -> tuple[Cell, Record]:
    """The first that fails, and passes on the good release. It runs alone if it fails alone."""
    host, label = context.host, f"{cell.sdk.name} {cell.release.version}"
    for seed in range(MORE_RUNS):
        did = _run(cell, host, seed)
        if failed := _failed(did, request, label):
            break
    else:
        passed = count(sum(map(has_passed, did.tests.values())), "test")
        raise NotShown(
            f"nothing failed on {label}. Tried: {MORE_RUNS} runs, in which {passed} passed",
            "Give the reporter's --requirements, --device and --env.",
        )
    if good:
        before = _run(replace(cell, release=good), host, did.seed).tests
        if not (worse := [each for each in failed if has_passed(before.get(each))]):
            host.observer.warn(f"no test that fails on {cell.release.version} passes on {good.version}.")
        failed = worse or failed
    test, seen = failed[0], did.observation
    if failed[1:]:
        others = one_line(", ".join(failed[1:]), 300)
        host.observer.tell(f"following {test}; --part chooses another that fails: {others}")
    failure = Failure(
        kind="wrong-result" if is_assertion(did.tests[test].message) else "exception", test=test
    )
    if seen.ending in ("signal", "hang") and test == list(did.tests)[-1]:
        failure = Failure(kind="crash" if seen.signal else "hang", signal=seen.signal, test=test)
    whole = many(cell.row.command)
    for command in ((*whole[:-1], test), whole):
        trial = replace(cell, row=replace(cell.row, command=command, failure=(failure,), repeat=1))
        shown = show(replace(trial, fresh_stacks=failure.kind == "crash"), host, attempts=3 + 5 * did.seed)
        if (record := context.record(shown)).verdict == "reproduced":
            return trial, record
    raise NotShown(f"{test} failed once, and not in that way again", "Seed it, or make it repeat its check.")


def _run(cell: Cell, host: Host, seed: int) -> Behaviour:
    with scratch() as keep:
        did = observe(cell, host, seed=seed, keep=keep, records_inferences=False)
    if not is_sound(did):
        raise Broken(f"{cell.scenario} could not run on {cell.release.version}: {did.summary}")
    return did


def _failed(did: Behaviour, request: TriageRequest, label: str) -> list[str]:
    """Without those that cannot run for a reason that is not the SDK's."""
    name, wanted = Path(request.model).name, request.part
    tests = {test: each for test, each in did.tests.items() if "::" in test}
    if wanted and tests and not (tests := {test: each for test, each in tests.items() if wanted in test}):
        raise BadInput(f"{name} has no test '{wanted}'", did_you_mean(wanted, did.tests))
    failed = [
        test for test, each in tests.items() if each.outcome in FAILED and not _UNFIT.search(each.message)
    ]
    if failed or any(map(has_passed, tests.values())):
        return failed
    why = next((each.message for each in did.tests.values() if each.message), did.summary)
    raise BadInput(
        f"no test of {name} can run with {label}: {one_line((_UNFIT.search(why) or [why])[0], 300)}",
        "Check that its own modules are beside it, and name the packages that it needs with --with.",
    )
