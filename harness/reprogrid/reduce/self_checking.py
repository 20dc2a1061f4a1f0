"""A bundle has no second release and no test runner, so a case must come to show its failure by itself.

A script is made to assert the good release's value, and a test becomes a plain script. Failing that, the
program stays as it is, and what it prints or writes is held to the good release's.
"""

import dataclasses
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle.runtime import carry_comparer
from reprogrid.execution.answers import good_runs
from reprogrid.execution.observe import observe
from reprogrid.formats.editor import ChangedAnswer
from reprogrid.ledger.failures import said
from reprogrid.ledger.record import AttemptRecord
from reprogrid.runners.result import AttemptResult
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure, Subject, many
from reprogrid.scenario.sdk import PACKAGE, Release
from reprogrid.schedule.search import releases_around
from reprogrid.search.runs import How, Runs
from reprogrid.support import cache
from reprogrid.support.errors import Blocked, Broken
from reprogrid.support.folders import copy_files
from reprogrid.verdict.behaviour import Behaviour
from reprogrid.verdict.signature import normalise
from reprogrid.verdict.telling_lines import telling
from reprogrid.verdict.volatile import Surroundings
from reprogrid.workloads.case import Case, written
from reprogrid.workloads.signatures import stable_phrase

_WRAPPER = PACKAGE / "bundle/templates/compare_saved.py"
_CHANGED = Failure(kind="wrong-result", log="^changed answers")  # as the wrapper reports it
_MOST_SCRIPTS, _MOST_PATTERNS, _MOST_REPAIRS = 8, 3, 4


def self_checking(
    case: Case, shown: AttemptRecord, good: Release | None, bad_range: RegressionRange | None, runs: Runs
) -> Case:
    """The first form that fails on the case's release and passes on the good one.

    One that also agrees with the ends of the range is preferred: the others may hold a harmless difference.
    """
    cell, second_best = case.cell, None
    failure = next(each for each in cell.row.failures if each.is_changed_answer or each.test)
    forms = (_of_test if failure.test else _of_answer)(case, failure, shown, good, runs)
    tries = 1 if not bad_range or bad_range.failure_rate == 1 else 12
    for form in forms:
        own = [(cell.release, "reproduced"), *[(each, "pass") for each in many(good)]]
        if all(_gives(form, *each, runs, tries) for each in own):
            if all(
                _gives(form, *each, runs, tries) for each in _ends(cell, bad_range, runs) if each not in own
            ):
                return _kept(form)
            second_best = second_best or _kept(form)
    if second_best:
        return second_best
    raise Broken(
        f"no repro could be made that shows this without reprogrid: {said(shown)}",
        "Make it print that answer, or assert it, with its generators seeded.",
    )


def wrapped(case: Case, asked: dict[str, Any], folder: Path) -> Cell:
    """Another script runs it, and compares what it saves or writes. That script is not reduced."""
    with scratch() as copy:
        script = case.kind.copy(case.workload, copy)["script"].removeprefix("files/")
        copy_files(copy / "files", folder)
    shutil.copyfile(_WRAPPER, folder / _WRAPPER.name)
    asked = {"script": script, "interpreter": case.kind.interpreter, **asked}
    (folder / _WRAPPER.name).with_suffix(".json").write_text(json.dumps(asked))
    carry_comparer(folder)
    return _running(case.cell, _WRAPPER.name, _CHANGED, folder)


def _ends(cell: Cell, found: RegressionRange | None, runs: Runs) -> list[tuple[Release, str]]:
    names = (
        {found.last_good: "pass", found.first_fixed: "pass", found.first_bad: "reproduced"} if found else {}
    )
    return [(each, names[each.version]) for each in releases_around(cell, runs.host) if each.version in names]


def _gives(case: Case, release: Release, verdict: str, runs: Runs, tries: int) -> bool:
    with suppress(Blocked, Broken):
        attempts = range(tries if verdict == "reproduced" else 1)
        return any(_run(case, release, runs).judgement.verdict == verdict for _ in attempts)
    return False


def _run(case: Case, release: Release, runs: Runs) -> AttemptResult:
    assert case.cell.row.sandbox or case.model is None, "edited code runs only in the sandbox"
    with scratch() as folder:
        how = How(compared=False, with_outputs=True)
        return runs.attempt(replace(case.cell, release=release), written(case, folder), how)


def _kept(case: Case) -> Case:
    """An edited script as the files of a cell. They outlive the reduction, as a scenario's own would."""
    if case.model is None:
        return case
    model = case.editor.finished(case.model)
    place = (
        cache.area("workloads") / f"checked-{cache.digest(case.workload.key, repr(case.editor.key(model)))}"
    )

    def write(_: Path) -> bool:
        (place / "files").mkdir()
        return bool(case.editor.write(model, case.workload, place / "files"))

    cache.entry(place, bool, write)
    return Case(replace(case.cell, folder=place / "files"), case.workload, model)


def _running(cell: Cell, script: str, failure: Failure, folder: Path | None = None) -> Cell:
    row = replace(cell.row, **asdict(Subject(script=script)), failure=(failure,))
    return replace(cell, row=row, folder=folder or cell.folder, project=None)


def _with_failure(case: Case, failure: Failure) -> Case:
    return Case(replace(case.cell, row=replace(case.cell.row, failure=(failure,))), case.workload)


def _of_answer(
    case: Case, failure: Failure, shown: AttemptRecord, good: Release | None, runs: Runs
) -> Iterator[Case]:
    assert good
    cell, host, part = case.cell, runs.host, shown.symptoms[0].parts[-1].name
    message = f"not as on {good.version}"
    asserted = Failure(kind="wrong-result", log=("^AssertionError", "not as on"))
    start = Case(_running(cell, str(case.workload.script), asserted), case.workload, case.model).sandboxed()

    def run(model: Any, on_good: bool) -> AttemptResult:
        return _run(dataclasses.replace(start, model=model), good if on_good else cell.release, runs)

    if case.model is not None and not case.workload.command:
        model, changed = case.model, ChangedAnswer(part, message, run, cell.row.tolerance)
        for _ in range(_MOST_REPAIRS):
            if not (seen := run(model, True).observation).refused:
                scripts = islice(case.editor.asserting(model, changed), _MOST_SCRIPTS)
                yield from (dataclasses.replace(start, model=each) for each in scripts)
                break
            model = next(iter(case.editor.kept_inside(model, seen, may_drop=True)), model)
    known = good_runs(cell, failure, case.workload, host, 2)
    with scratch() as keep:
        bad = observe(cell, host, seed=known[0].seed, keep=keep, records_inferences=False)
        written_to = [name for name in known[0].files if part == name or part.startswith(f"{name}:")]
        for name in written_to:
            yield from _of_file(case, name, known, bad, runs)
    right, wrong = [each.stdout + each.stderr for each in known], bad.stdout + bad.stderr
    lacking = (Failure(kind="wrong-result", lacks=each) for each in telling(right, wrong, _around(known[0])))
    more = (Failure(kind="wrong-result", log=each) for each in telling([wrong], right[0], _around(bad)))
    for each in chain(islice(lacking, _MOST_PATTERNS), islice(more, _MOST_PATTERNS)):
        yield _with_failure(case, each)


def _around(run: Behaviour) -> Surroundings:
    return Surroundings(run.places, tuple(run.versions.items()))


def _of_file(case: Case, name: str, known: Sequence[Behaviour], bad: Behaviour, runs: Runs) -> Iterator[Case]:
    """Text is held by a pattern, arrays by their values, and any other file by its bytes."""
    right = known[0].files[name]
    texts = [
        each.files[name].read_text("utf-8", "replace") if name in each.files else "" for each in (*known, bad)
    ]
    is_text = "\0" not in texts[0]
    for pattern in (
        islice(telling(texts[:-1], texts[-1], _around(known[0])), _MOST_PATTERNS) if is_text else [None]
    ):
        asked = {"file": name, "pattern": pattern, "rules": {"tolerance": case.cell.row.tolerance}}
        place = (
            cache.area("workloads")
            / f"checked-{cache.digest(case.workload.key, asked, cache.file_sha256(right))}"
        )

        def write(folder: Path, asked: dict[str, Any] = asked) -> bool:
            wrapped(case, asked, folder / "files")
            return bool(asked["pattern"] or shutil.copyfile(right, folder / "files/compare_saved.good"))

        cache.entry(place, bool, write)
        cell = _running(case.cell, _WRAPPER.name, _CHANGED, place / "files")
        yield Case(cell, runs.host.workload(cell))


def _of_test(
    case: Case, failure: Failure, shown: AttemptRecord, good: Release | None, runs: Runs
) -> Iterator[Case]:
    cell, test = case.cell, next((each.name for each in shown.symptoms[0].parts), str(failure.test))
    plain, command = replace(failure, test=None), case.workload.command
    raised, _, message = said(shown).partition(": ")
    if failure.kind == "wrong-result":
        plain = replace(plain, log="^AssertionError")
    elif failure.kind == "exception":
        words = stable_phrase(normalise(message), message)
        plain = replace(plain, log=(rf"^(?:\S+\.)?{re.escape(raised.rpartition('.')[2])}\b", *many(words)))
    # The place of its parameters among the others is known only from a run of them all.
    whole = tuple(test.partition("[")[0] if each == test else each for each in command)
    with scratch() as keep:
        on = replace(cell, row=replace(cell.row, command=whole), release=good or cell.release)
        collected = list(observe(on, runs.host, seed=0, keep=keep, records_inferences=False).tests)
    requires = tuple(each for each in many(cell.row.requires) if not re.match(r"pytest\b", each))
    alone = replace(cell, row=replace(cell.row, requires=requires or None))
    for workload, model in islice(case.kind.as_scripts(case.workload, test, collected), _MOST_SCRIPTS):
        yield Case(_running(alone, str(workload.script), plain), workload, model).sandboxed()
    runs.host.observer.warn(f"{test} could not be made a plain script, so its repro needs its test runner.")
    if failure.kind in ("wrong-result", "exception"):
        name = re.escape(test.partition("::")[2] or test.rpartition(".")[2])
        plain = Failure(kind="exception", exit_status=1, log=rf"^(?:FAIL(?:ED)?|ERROR)\b.*{name}")
    yield _with_failure(case, plain)
