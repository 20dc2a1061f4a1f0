"""Before the search: see that its quick test shows the original's failure, and learn its limits from that."""

from collections.abc import Iterator
from dataclasses import replace

from reprogrid.execution.recorder import Recorder
from reprogrid.formats.workload import Workload
from reprogrid.reduce.predicate import Predicate
from reprogrid.runners.result import AttemptResult
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import workers
from reprogrid.support.text import one_line
from reprogrid.verdict.identity import same_failure
from reprogrid.workloads.case import Case

_MOST_REPAIRS = 12


class NotShrunk(Exception):
    """Its text says why the original must stay as it is."""


def with_threshold(case: Case, predicate: Predicate) -> Predicate:
    """For a slowdown, from the good release's figure and the ratio that was measured against it."""
    oracle = predicate.oracle
    if not oracle.slowdown:
        return predicate
    good = oracle.run_as_good(Variant(oracle.good, case=case), quick=True)
    if not good.passed or (figure := oracle.slowdown.figure(good.observation)) is None:
        return predicate
    ratio = max(each.size for each in predicate.failure.symptoms[0].parts)
    return predicate.asking(slowdown=oracle.slowdown.below(figure, figure * ratio))


def for_code(original: Case, predicate: Predicate) -> tuple[Case, Predicate]:
    """The script as it runs in the sandbox, and the predicate with what it does there. Raises NotShrunk.

    The predicate loses its good release if the script does not pass on that.
    """
    start = original.sandboxed()
    try:
        return _calibrated(start, predicate, iter(range(_MOST_REPAIRS)), is_edited=False)
    except _Failed:  # perhaps because it was forked
        predicate.oracle.runs.allow_forks(None)
    try:
        return _calibrated(start, predicate, iter(range(_MOST_REPAIRS)), is_edited=False, is_last=True)
    except _Failed:
        raise NotShrunk("the script does not fail in the same way in a sandbox") from None


class _Failed(Exception):
    pass


def _calibrated(
    case: Case, predicate: Predicate, repairs: Iterator[int], *, is_edited: bool, is_last: bool = False
) -> tuple[Case, Predicate]:
    bad, good, timed = _first_runs(case, predicate)
    refused = [each.observation for each in (bad, good) if each and each.observation.refused]
    for seen in refused or [bad.observation] * (bad.observation.ending == "blocked"):
        # Without a good release, dropping a statement could make the script's own check fail by itself.
        may_drop = bool(good) or predicate.failure.kind in ("crash", "exception")
        models = case.editor.kept_inside(case.model, seen, may_drop=may_drop) if seen.refused else ()
        for model, _ in zip(models, repairs, strict=False):
            try:
                return _calibrated(replace(case, model=model), predicate, repairs, is_edited=True)
            except (_Failed, NotShrunk):
                continue
        raise NotShrunk(f"no edit was run, since {seen.reason.rstrip('.')}")
    oracle, held = timed.oracle, predicate.failure
    if not (bad.fails_alike and (oracle.slowdown or _is_the_recorded_failure(bad, predicate, is_edited))):
        raise _Failed
    if good and not good.passed and (oracle.slowdown or not is_last):
        raise _Failed
    found = held if oracle.slowdown else oracle.identity(Variant(case=case), bad)
    has_good = bool(good and good.passed)
    if found.own_check and not (has_good or case.editor.keeps_own_checks):
        raise NotShrunk(
            "it fails by its own check, and only a good release can tell that an edit keeps that true"
        )
    # With no good release to say that a call is valid, an SDK's message must keep its numbers.
    is_exact = not (has_good or found.own_check) and predicate.report.endswith(one_line(found.message))
    ends = [each for each in (bad, good) if each and each.observation.ending != "hang"]
    oracle = replace(
        oracle,
        failure=held.without_python_site() if held.kind == "crash" else replace(found, exact=is_exact),
        good=oracle.good if has_good else None,
        usual=max((each.observation.seconds for each in ends), default=None),
    )

    def record(workload: Workload) -> AttemptResult:
        return oracle.run_as_good(
            Variant(oracle.good, case=Case(case.cell, workload)), quick=True, with_outputs=True
        )

    recorder = Recorder(None, record, is_reference=False)
    return case, replace(timed, oracle=oracle, recorder=recorder, original=bad.observation)


def _first_runs(case: Case, predicate: Predicate) -> tuple[AttemptResult, AttemptResult | None, Predicate]:
    oracle = predicate.oracle
    with workers(1) as pool:
        on_good = Variant(oracle.good, case=case)
        later = (
            pool.submit(oracle.run_as_good, on_good, quick=True, with_outputs=True) if oracle.good else None
        )
        if later and (oracle.slowdown or oracle.seeks_hang):
            later.result()
        predicate = with_threshold(case, predicate)
        # A variant that names its release need only fail as the scenario describes.
        for _ in range(predicate.attempts):
            if not (bad := predicate.oracle.run(Variant(case.cell.release, case=case), quick=True)).passed:
                break
        return bad, later.result() if later else None, predicate


def _is_the_recorded_failure(result: AttemptResult, predicate: Predicate, is_edited: bool) -> bool:
    """The unedited script's message may vary by itself."""
    held, found = predicate.failure, predicate.oracle.identity(Variant(), result)
    if is_edited or held.kind == "crash":
        return same_failure(held.without_python_site(), found.without_python_site(), "edits")
    return held.kind == found.kind
