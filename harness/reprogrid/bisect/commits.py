"""Find the commit that broke a scenario or a command."""

import dataclasses
import math
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from reprogrid.bisect import edges, history
from reprogrid.bisect.commit_range import CommitRange, range_of
from reprogrid.bisect.history import Found
from reprogrid.execution.commits import OnCommits, TwoCommits, command_on_commits
from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.runs import compare_runs
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.model import Failure
from reprogrid.scenario.sdk import Release, Source
from reprogrid.schedule.search import NotShown, SearchContext, lines_of, why_not
from reprogrid.search import timeouts
from reprogrid.search.attempts import ATTEMPTS_TO_SHOW
from reprogrid.search.build_tests import BuildTests, OneFailure, at_least_once
from reprogrid.search.parts import OnePart, PartOracle, describe_change
from reprogrid.support.errors import BadInput, Blocked, Broken, ReprogridError, Uninstallable
from reprogrid.support.secrets import without_secrets
from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import Behaviour, PartResult
from reprogrid.verdict.parts import cannot_run, is_sound

_LEAST_TIMEOUT = 15
_LEAST_RATIO = 1.1  # of a command's time or memory
_TELLING = ("test", "ending", "process")  # the kinds of part that are followed first


def bisect_scenario(
    context: SearchContext, asked: TwoCommits, scenario: str, sdks: Sequence[str], rows: Sequence[str]
) -> CommitRange:
    """Search the first line that shows the failure. In a regression test, any failure will do."""
    history.require_order(asked.repository, asked.good, asked.bad)
    host, name = context.host, asked.repository.commit(asked.bad).name
    # Nothing can be built before the rows have said for which Python.
    host.catalogue.named[name] = lambda _: Release(version=name, source=Source())
    lines = lines_of(context, scenario, sdks, rows, name)
    if len(names := sorted({each.sdk.name for each in lines})) > 1:
        raise BadInput(
            f"{scenario} has rows of {' and '.join(names)}", "Say with --sdk which the repository is."
        )
    errors: list[ReprogridError] = []
    for cell in lines:
        on = OnCommits(cell, asked.commits(host, ["numpy"], cell.python), asked.good, asked.bad)
        host.setup(on.cell_of(on.bad))
        verdicts = _verdicts(context, on, cell.row.failures)
        if edges.shows_on(on.bad, verdicts):
            return _by_verdicts(on, verdicts, host)
        errors.append(why_not(verdicts.latest(on.bad)))
    raise errors[0]


def bisect_command(
    context: SearchContext, asked: TwoCommits, command: Sequence[str], timeout: float | None
) -> CommitRange:
    history.require_order(asked.repository, asked.good, asked.bad)
    host = context.host
    with (
        command_on_commits(asked, command, host, context.project, timeout, takes_edits=True) as on,
        scratch() as keep,
    ):
        first = observe(on.cell_of(on.good), host, seed=0, keep=keep, records_inferences=False)
        if not is_sound(first):
            raise Broken(f"the good commit could not be run: {first.summary}")
        if cannot_run(first):
            raise _fails_too(on, first.summary)
        host.setup(on.cell_of(on.bad))
        enough = timeout or max(_LEAST_TIMEOUT, timeouts.full(first.observation.seconds))
        on = dataclasses.replace(on, cell=timeouts.with_timeout(on.cell, enough))
        if found := _whatever_is_worse(context, on, keep, has_tests=bool(first.tests)):
            return replace(
                found, scenario=without_secrets(shlex.join(command)), sdk=on.commits.package(on.bad)
            )
    hint = "Check the two commits." if asked.build else "Check the commits, and whether they need --build."
    raise NotShown(f"{shlex.join(command)} is no worse at {asked.bad[:10]} than at {asked.good[:10]}", hint)


def _whatever_is_worse(
    context: SearchContext, on: OnCommits, keep: Path, *, has_tests: bool
) -> CommitRange | None:
    """A failure, another answer, a failure that comes by chance, or a cost: the first of these that shows."""
    host, verdicts = context.host, _verdicts(context, on)
    if not has_tests:
        verdicts.measure([(on.bad, 1)])
    if not verdicts.tally(on.bad).failed and (found := _by_parts(on, host, keep, 1)):
        return found
    if has_tests and (found := _by_parts(on, host, keep, ATTEMPTS_TO_SHOW)):
        return found
    if not has_tests and edges.shows_on(on.bad, verdicts):
        return _by_verdicts(on, verdicts, host)
    if not has_tests and verdicts.tally(on.bad).skipped:
        raise why_not(verdicts.latest(on.bad))
    # Memory is the steadier figure, so it is followed if both have grown.
    memory = Failure(kind="memory", than="good", ratio=_LEAST_RATIO)
    verdicts = _verdicts(context, on, [memory, replace(memory, kind="slow")])
    if at_least_once(on.bad, verdicts).failed and (cost := _narrowed(verdicts, on.bad)):
        verdicts = _verdicts(context, on, [cost])
    if at_least_once(on.bad, verdicts).failed:
        return _by_verdicts(on, verdicts, host)
    if not (record := verdicts.latest(on.bad)).measured:
        raise Broken(f"nothing fails or changes, and time and memory could not be compared: {record.summary}")
    return None


def _verdicts(context: SearchContext, on: OnCommits, failures: Sequence[Failure] = ()) -> OneFailure[str]:
    """On the failure of the bad commit. Without `failures`, any will do."""
    good = on.commits.commit(on.good).name  # a release from elsewhere was built in another way
    failures = [replace(each, than=each.than and good) for each in failures]
    cell = replace(on.cell, row=replace(on.cell.row, failure=tuple(failures) or None))
    verdicts = OneFailure[str](
        context, cell, lambda it: on.cell_of(it).release, any_failure=not failures, errors_fail=not failures
    )
    verdicts.follow(on.bad)
    return verdicts


def _narrowed(verdicts: OneFailure[str], bad: str) -> Failure | None:
    """The cost that the bad commit showed, with a limit halfway between the two ends."""
    shown = verdicts.failure_of(bad)
    ratio = max((each.size for each in shown.symptoms[0].parts if each.kind == "slow"), default=1)
    same = (each for each in verdicts.cell.row.failures if each.kind == shown.kind)
    return next((replace(each, ratio=math.sqrt(max(ratio, _LEAST_RATIO))) for each in same), None)


def _by_verdicts(on: OnCommits, verdicts: OneFailure[str], host: Host) -> CommitRange:
    if not at_least_once(on.good, verdicts).good:
        record = verdicts.latest(on.good)
        raise _fails_too(on, record.summary) if record.measured else why_not(record)
    found = _search(on, verdicts, host)
    return range_of(on, found, verdicts.latest(found.first_bad).summary, verdicts)


def _by_parts(on: OnCommits, host: Host, keep: Path, repeat: int) -> CommitRange | None:
    cells = on.cell_of(on.good), on.cell_of(on.bad)
    ran = compare_runs(cells, host, keep=keep, parallel=host.jobs > 1, repeat=repeat)
    if ran.baseline_failure:
        raise _fails_too(on, ran.baseline_failure)
    worse = ran.worse or [each for each in ran.parts if each.outcome == "flaky"]
    oracle = part_oracle(on, (ran.baseline, ran.candidate), worse, host, keep)
    found, parts = next(first_bad_commits(on, oracle, host, thorough=True), (None, ()))
    if not found:
        return None
    first, changes_again = oracle.parts[parts[0]], False
    if first.kind not in _TELLING and found.first_bad != on.bad:
        later = compare_runs((on.cell_of(found.first_bad), cells[1]), host, keep=keep, parallel=host.jobs > 1)
        changes_again = any(each.part in parts for each in later.worse)
        # What is printed may hold a version number that could not be told from an answer.
        if later.worse and on.commits.repository.changes_version(found.first_bad):
            host.observer.tell(f"{on.commits.commit(found.first_bad)} sets a version; looking further")
            if further := _by_parts(dataclasses.replace(on, good=found.first_bad), host, keep, repeat):
                return replace(further, passed_over=(found.first_bad, *further.passed_over))
    failure = host.scrubber(on.cell)(describe_change(first))
    told = range_of(on, found, failure, OnePart(oracle, first.part, on.good, on.bad))
    return replace(
        told,
        parts=parts,
        other_parts=tuple(each.part for each in ran.worse if each.part not in parts),
        changes_again=changes_again,
        confidence=told.confidence if oracle.can_repeat(first.part) else None,
    )


def part_oracle(
    on: OnCommits,
    runs: tuple[Sequence[Behaviour], Sequence[Behaviour]],
    worse: Sequence[PartResult],
    host: Host,
    keep: Path,
    tolerance: float | None = None,
) -> PartOracle[str]:
    def announce(commit: str) -> None:
        host.observer.tell(f"trying {on.commits.commit(commit)}")

    cell_of = cache(on.cell_of)
    return PartOracle(cell_of(on.good), cell_of, runs, worse, host, keep, tolerance, announce)


def first_bad_commits(
    on: OnCommits, oracle: PartOracle[str], host: Host, *, thorough: bool
) -> Iterator[tuple[Found, tuple[str, ...]]]:
    """One search after another, each with all the parts that got worse at its commit."""
    left = sorted(oracle.to_seek(), key=lambda part: oracle.parts[part].kind not in _TELLING)
    while left:
        found = _search(on, one := OnePart(oracle, left[0], on.good, on.bad, thorough=thorough), host)
        parts = tuple(one.with_others(left, [(each, found.first_bad) for each in found.passing]))
        yield found, parts
        left = [part for part in left if part not in parts]


def _search(on: OnCommits, judge: BuildTests[str], host: Host) -> Found:
    note = on.commits.failure_note
    found = history.search(on.commits.repository, on.good, on.bad, judge, lambda it: note(it).exists())
    for commit in found.tallies:
        try:
            host.setup(on.cell_of(commit))  # which remembers how that went
            note(commit).unlink(missing_ok=True)
        except (Blocked, Broken) as error:
            if isinstance(error, Uninstallable):
                note(commit).touch()
    return found


def _fails_too(on: OnCommits, how: str) -> NotShown:
    return NotShown(
        f"it fails at the good commit, {on.good[:10]}, too: {one_line(how, 600)}",
        "Give an older commit as --good, or check that it has its files and packages.",
    )
