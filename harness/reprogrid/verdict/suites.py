"""Two builds' tests, one by one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import Behaviour, PartResult, TestResult
from reprogrid.verdict.flaky import by_counts

RunPair = tuple[Behaviour, Behaviour]  # the baseline's and the candidate's, with one seed

PASSED = ("passed", "xpassed")
FAILED = ("failed", "error")
_MARKED = ("xfailed", "xpassed")  # its authors know that it may fail
_ABSENT = "not run"
_ENOUGH = 5
_ENOUGH_IF_UNLIKE = 3
_ENOUGH_UNLESS_FAILED = 2  # a test is seldom skipped or left out by chance


def compare_tests(pairs: Sequence[RunPair]) -> Iterator[PartResult]:
    """The first pair ran the whole command."""
    first, other = pairs[0]
    names = renamed(first, other)
    asked = [(pair, set(pair[0].only_tests)) for pair in pairs]
    for test in dict.fromkeys(test for before, _ in pairs for test in before.tests):
        results = [
            (before.tests[test], after.tests.get(test) or after.tests.get(names.get(test, "")), not only)
            for (before, after), only in asked
            if test in before.tests and (not only or test in only)
        ]
        # One that the first run lacks may have come after a flaky test that ended that run.
        if results and (test in first.tests or results[0][1]):
            yield _compared(test, results, absent_because(test, other))
    known = {*names.values(), *(test for before, _ in pairs for test in before.tests)}
    for test, result in other.tests.items():
        if test not in known:
            yield PartResult(test, "test", "new", _ABSENT, result.outcome, one_line(result.message))


def absent_because(test: str, run: Behaviour) -> str:
    file = run.tests.get(test.partition("::")[0])
    is_broken = file is not None and file.outcome == "error" and file.message
    return file.message if file and is_broken else "the candidate did not collect it, or never reached it"


def renamed(before: Behaviour, after: Behaviour) -> dict[str, str]:
    """A parameter's repr is part of a test's id, and may change. As many cases must come as have gone."""
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (one, other) in enumerate(((before, after), (after, before))):
        for test in one.tests:
            if test not in other.tests and "[" in test:
                sides[test.partition("[")[0]][side].append(test)
    return {
        old: new
        for gone, come in sides.values()
        if len(gone) == len(come)
        for old, new in zip(sorted(gone), sorted(come), strict=True)
    }


def has_passed(result: TestResult | None) -> bool:
    return result is not None and result.outcome in PASSED


_Results = Sequence[tuple[TestResult, TestResult | None, bool]]  # and whether the whole command ran


def _compared(test: str, results: _Results, if_absent: str) -> PartResult:
    before, after, _ = results[0]
    runs = len(results)
    failed_before, failed_now = _failures(results)
    worst = next((new for _, new, _ in results if not has_passed(new)), after)
    message = worst.message if worst else if_absent
    found = PartResult(test, "test", "same", before.outcome, after.outcome if after else _ABSENT)
    found = replace(found, counts=(failed_now, runs))
    if not (failed_before or failed_now):
        return found
    failure = one_line(f"{worst.outcome}: {message}" if worst else message) * bool(failed_now)
    # Whoever marks a test as failing has accepted that already.
    found = replace(
        found, detail=one_line(message or before.message), failure=failure * (before.outcome != "xfailed")
    )
    if before.outcome in _MARKED and all(new and new.outcome in _MARKED for _, new, _ in results):
        return replace(found, outcome="still failing")
    if failed_before == failed_now == runs:
        # The baseline may have failed by chance, if the candidate fails with another exception.
        if before.outcome in FAILED and runs < _ENOUGH_IF_UNLIKE and _exception(before) != _exception(after):
            return replace(found, outcome="undecided", needs="tests")
        if before.outcome in FAILED or before.outcome == "xfailed":
            return replace(found, outcome="still failing")
        return replace(found, outcome="not compared", detail=f"the baseline skips it: {before.message}"[:300])
    if failed_before == runs and not failed_now:
        if before.outcome not in FAILED:
            return replace(found, outcome="new")
        return (
            replace(found, outcome="fixed")
            if runs > 1
            else replace(found, outcome="undecided", needs="tests")
        )
    enough = _ENOUGH if worst and worst.outcome in FAILED else _ENOUGH_UNLESS_FAILED
    whole, alone = ([each for each in results if each[2] is is_whole] for is_whole in (True, False))
    outcome = by_counts(failed_before, failed_now, runs, enough=enough) if failed_now else "flaky"
    # Alone, a test may lack what an earlier one set up or broke. Then only the whole command can tell.
    if outcome != "worse" and alone and _failures(whole) == (0, len(whole)):
        alone_before, alone_now = _failures(alone)
        if alone_before == len(alone) or not (alone_before or alone_now):
            if len(whole) < _ENOUGH:
                return replace(
                    found, outcome="undecided", needs="tests" if len(alone) < 2 else "another seed"
                )
            return replace(found, outcome="worse", detail=f"only among the other tests: {found.detail}")
    if outcome == "undecided":
        return replace(found, outcome=outcome, needs="tests")
    if failed_before or failed_now < runs:
        found = replace(
            found, before=f"failed {failed_before} of {runs}", after=f"failed {failed_now} of {runs}"
        )
    return replace(found, outcome=outcome)


def _exception(result: TestResult | None) -> list[str]:
    return result.message.split(maxsplit=1)[:1] if result else []


def _failures(results: _Results) -> tuple[int, int]:
    return sum(not has_passed(old) for old, _, _ in results), sum(
        not has_passed(new) for _, new, _ in results
    )
