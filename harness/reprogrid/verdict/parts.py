"""Compare all that two builds' runs did, part by part. See docs/how-it-works/comparing.md."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Literal

from reprogrid.support.text import count, one_line
from reprogrid.verdict import clocks
from reprogrid.verdict.answers import Answer, difference, digests_of, shift
from reprogrid.verdict.arrays import Array
from reprogrid.verdict.behaviour import ANSWERS, Behaviour, Need, PartKind, PartResult
from reprogrid.verdict.flaky import by_counts
from reprogrid.verdict.printed import text_answers, without_test_reports
from reprogrid.verdict.suites import FAILED, RunPair, compare_tests, has_passed, renamed
from reprogrid.verdict.variation import decide, departs, may_be_time
from reprogrid.verdict.volatile import Surroundings, steady_name
from reprogrid.verdict.written import file_answers, is_test_report, value_answers

ENDING = "command"  # the part for how it ended
State = Literal["good", "bad", "skip"]

_ENOUGH = 3  # whole runs of each build
_MOST = 10
# What is the same byte for byte is taken apart only if it is small, and one of a few.
_SMALL, _FEW_FILES = 1 << 17, 50
_UNREAD = "its bytes differ, and its format cannot be read"


@dataclass(frozen=True)
class _Origin:
    """A stream, a file or a variable."""

    name: str
    kind: PartKind
    read: Callable[[Behaviour], Mapping[str, Answer]]  # by the parts' whole names
    file: Callable[[Behaviour], Path | None] = lambda _: None


def compare_behaviours(
    baseline: Sequence[Behaviour], candidate: Sequence[Behaviour], *, tolerance: float | None = None
) -> list[PartResult]:
    """Runs with equal seeds are pairs. The first of each build ran the whole command, with one seed.

    What differs is `undecided` until there are enough runs, and says which it needs.
    """
    baseline, candidate = ([each for each in side if is_sound(each)] for side in (baseline, candidate))
    pairs = _paired(baseline, candidate)
    whole = [pair for pair in pairs if not pair[0].only_tests]
    if not whole:
        return [PartResult(ENDING, "ending", "undecided", detail="the two builds did not both run")]
    found = [_ending(whole), *compare_tests(sorted(pairs, key=lambda pair: pair is not whole[0]))]
    found += _deaths(whole)
    # What a run that broke off printed and wrote says nothing more.
    if intact := [pair for pair in whole if not _broke(*pair) and not cannot_run(pair[0])]:
        # A flaky test may have stopped one of them before the command's later steps.
        alike = [
            pair for pair in intact if _how(pair[0]) == _how(pair[1]) and pair[0].seed == whole[0][0].seed
        ]
        may_end_alike = len(whole) < _MOST and all(
            each.outcome not in ("worse", "undecided") for each in found
        )
        before, after = (
            [lead, *(each for each in runs if each is not lead and _is_like(each, lead))]
            for lead, runs in zip((alike or intact)[0], (baseline, candidate), strict=True)
        )
        for source in _sources([*before, *after]):
            found += _answers(source, before, after, tolerance, may_end_alike=may_end_alike)
    unobserved = {**whole[0][0].unobserved, **whole[0][1].unobserved}
    return found + [PartResult(what, "value", "not compared", detail=why) for what, why in unobserved.items()]


def states(
    parts: Sequence[PartResult],
    baseline: Sequence[Behaviour],
    run: Behaviour,
    *,
    tolerance: float | None = None,
) -> dict[str, State]:
    """What one run on a further build says of each part that got worse. It has the first baseline's seed."""
    first = next(each for each in baseline if not each.only_tests)
    repeats = [each for each in baseline if each.seed == first.seed and _is_like(each, first)]
    found: dict[str, State] = {each.part: "skip" for each in parts if each.kind != "inference"}
    if not is_sound(run):
        return found
    names, has_broken = renamed(first, run), _broke(first, run)
    for each in parts:
        if each.kind == "test" and (not run.only_tests or each.part in run.only_tests):
            result = run.tests.get(each.part) or run.tests.get(names.get(each.part, ""))
            # A build on which the test cannot even run does not show the failure that the candidate has.
            if result or each.after == "not run":
                found[each.part] = "good" if has_passed(result) else "bad"
        elif each.kind == "ending" and not run.only_tests:
            found[each.part] = "bad" if has_broken else "good"
        elif each.kind == "process" and (each.part in run.died or not has_broken):
            found[each.part] = "bad" if each.part in run.died else "good"
    if not (has_broken or run.only_tests):
        wanted = {each.part for each in parts if each.kind in ANSWERS}
        for part, (*known, given) in _by_part(wanted, [*repeats, run]):
            found[part] = "bad" if departs(known, given, tolerance) else "good"
        # Such as a line that only the candidate printed.
        found |= {part: "good" for part in wanted if found[part] == "skip"}
    return found


def clock_readings(parts: Collection[str], runs: Sequence[Behaviour], hurried: Behaviour) -> dict[str, Array]:
    """Which numbers of those parts follow the clock. `hurried` ran on the same build, with a faster one."""
    usual = [each for each in runs if each.seed == hurried.seed and _is_like(each, hurried)]
    answers = _by_part(parts, [*usual, hurried]) if usual and is_sound(hurried) else ()
    found = {part: clocks.following(known, given) for part, (*known, given) in answers}
    return {part: readings for part, readings in found.items() if readings is not None}


def is_sound(run: Behaviour) -> bool:
    """Whether the build was put to the test."""
    return run.observation.was_tested and run.verdict != "blocked"


def cannot_run(run: Behaviour) -> bool:
    """A suite in which some tests pass can be compared, however many others fail."""
    if run.verdict == "pass":
        return False
    outcomes = {each.outcome for each in run.tests.values()}
    return run.observation.ending != "exit" or "passed" not in outcomes


def _paired(baseline: Sequence[Behaviour], candidate: Sequence[Behaviour]) -> list[RunPair]:
    waiting: dict[tuple[int, bool], list[Behaviour]] = defaultdict(list)
    for each in reversed(candidate):
        waiting[each.seed, bool(each.only_tests)].append(each)
    return [(each, runs.pop()) for each in baseline if (runs := waiting[each.seed, bool(each.only_tests)])]


def _is_like(run: Behaviour, other: Behaviour) -> bool:
    return not run.only_tests and _how(run) == _how(other)


def _broke(before: Behaviour, after: Behaviour) -> bool:
    """Whether it ended badly, and its tests do not account for that."""
    if after.verdict == "pass":
        return False
    if after.observation.ending != "exit" or (after.observation.exit_code or 0) > 125:
        return before.verdict == "pass" or _how(before) != _how(after)
    failed = {test for test, each in after.tests.items() if each.outcome in FAILED}
    if before.verdict != "pass":
        return not failed
    passed = {test for test, each in before.tests.items() if has_passed(each)}
    return not (failed and any(not has_passed(after.tests.get(test)) for test in passed))


def _how(run: Behaviour) -> str:
    seen = run.observation
    return f"exit status {seen.exit_code}" if seen.ending == "exit" else seen.signal or seen.ending


def _ending(whole: Sequence[RunPair]) -> PartResult:
    broken = [after for before, after in whole if _broke(before, after)]
    before, after = whole[0][0], (broken or [whole[0][1]])[0]
    found = PartResult(ENDING, "ending", "same", _how(before), _how(after))
    failed_before = sum(cannot_run(each) for each, _ in whole)
    if failed_before == len(whole):
        return replace(found, outcome="still failing" if broken else "fixed", detail=before.summary)
    if not broken:
        # A suite's exit status only repeats what its tests say.
        return replace(found, outcome="varies") if found.before != found.after else found
    found = replace(found, detail=one_line(after.summary), failure=one_line(after.summary))
    return _counted(found, failed_before, len(broken), len(whole))


def _deaths(whole: Sequence[RunPair]) -> Iterator[PartResult]:
    for name in dict.fromkeys(name for pair in whole for run in pair for name in run.died):
        before, now = (
            [pair[side].died[name] for pair in whole if name in pair[side].died] for side in (0, 1)
        )
        found = PartResult(
            name, "process", "fixed", (before or ["ended well"])[0], (now or ["ended well"])[0]
        )
        found = replace(found, failure=now[0]) if now else found
        if len(before) == len(now) == len(whole):
            yield replace(found, outcome="still failing")
        else:
            yield _counted(found, len(before), len(now), len(whole)) if now else found


def _counted(found: PartResult, before: int, now: int, runs: int) -> PartResult:
    outcome = by_counts(before, now, runs, enough=_ENOUGH, most=_MOST)
    if outcome == "flaky" and not before:  # a crash that the baseline never had is not excused by being rare
        outcome = "worse"
    if outcome != "undecided" and (before or now < runs):
        found = replace(
            found, detail=f"{now} of {count(runs, 'run')}, and {before} on the baseline. {found.detail}"
        )
    needs: Need | None = "another seed" if outcome == "undecided" else None
    return replace(found, outcome=outcome, needs=needs, counts=(now, runs))


def _around(run: Behaviour) -> Surroundings:
    return Surroundings(run.places, tuple(run.versions.items()), date.today())


def _sources(runs: Sequence[Behaviour]) -> Iterator[_Origin]:
    has_tests = any(each.tests for each in runs)
    around = {id(each): _around(each) for each in runs}
    files = {id(each): _files(each, around[id(each)]) for each in runs}

    def named(name: str, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        whole = {f"{name}:{key}" if key else name: answer for key, answer in answers.items()}
        return {
            part: clocks.without(answer, runs[0].clock_readings.get(part)) for part, answer in whole.items()
        }

    def stream(name: str) -> _Origin:
        def read(run: Behaviour) -> dict[str, Answer]:
            text = getattr(run, name)
            return named(
                name, text_answers(without_test_reports(text) if has_tests else text, around[id(run)])
            )

        return _Origin(name, "printed", read)

    def file(name: str) -> _Origin:
        def read(run: Behaviour) -> dict[str, Answer]:
            path = files[id(run)].get(name)
            return named(name, file_answers(name, path, around[id(run)])) if path else {}

        return _Origin(name, "file", read, lambda run: files[id(run)].get(name))

    def variable(name: str) -> _Origin:
        def read(run: Behaviour) -> dict[str, Answer]:
            return named(
                "variable",
                value_answers(name, run.values[name], around[id(run)]) if name in run.values else {},
            )

        return _Origin(f"variable:{name}", "value", read)

    yield from map(stream, ("stdout", "stderr"))
    yield from map(file, sorted({name for each in files.values() for name in each}))
    yield from map(variable, dict.fromkeys(name for each in runs for name in each.values))


def _by_part(parts: Collection[str], runs: Sequence[Behaviour]) -> Iterator[tuple[str, list[Answer | None]]]:
    """Each of them that some run has, with every run's answer."""
    for source in _sources(runs) if parts else ():
        if own := [part for part in parts if part.startswith(source.name)]:
            read = [source.read(each) for each in runs]
            answers = {part: [each.get(part) for each in read] for part in own}
            yield from ((part, given) for part, given in answers.items() if any(given))


def _files(run: Behaviour, around: Surroundings) -> dict[str, Path]:
    """By names that hold from run to run. Files that would share one keep their own."""
    groups = defaultdict(list)
    for name, path in run.files.items():
        if not is_test_report(name, path):
            groups[steady_name(name, around)].append(name)
    return {
        steady if len(names) == 1 else name: run.files[name]
        for steady, names in groups.items()
        for name in names
    }


def _answers(
    source: _Origin,
    before: Sequence[Behaviour],
    after: Sequence[Behaviour],
    tolerance: float | None,
    *,
    may_end_alike: bool,
) -> Iterator[PartResult]:
    if source.kind == "printed":
        text = getattr(before[0], source.name)
        if len(text) > _SMALL and text == getattr(after[0], source.name):
            lines = count(text.count("\n"), "line")
            yield PartResult(source.name, source.kind, "same", lines, lines)
            return
    files = source.file(before[0]), source.file(after[0])
    if files[0] and files[1]:
        size = files[0].stat().st_size
        is_costly = size > _SMALL or len(before[0].files) > _FEW_FILES
        if is_costly and filecmp.cmp(files[0], files[1], shallow=False):
            yield PartResult(source.name, source.kind, "same", f"{size:,} bytes", f"{size:,} bytes")
            return
    old, new = [source.read(before[0])], [source.read(after[0])]
    has_one_ending = _how(before[0]) == _how(after[0])
    for part in {**old[0], **new[0]}:
        was, now = old[0].get(part), new[0].get(part)
        how = difference(was, now, tolerance)
        found = PartResult(part, source.kind, "same", was.shown if was else "", now.shown if now else "", how)
        found = replace(found, digests=digests_of(was, now), size=shift(was, now) if how else 0)
        if was and not (now or has_one_ending) and may_end_alike and source.name != "stderr":
            yield replace(found, outcome="undecided", needs="same seed")
            continue
        if settled := _at_sight(
            found, source, was, now, is_only_new=not old[0], has_one_ending=has_one_ending
        ):
            if not ((was or now or Answer()).form == "order" and settled.outcome != "worse"):
                yield settled
            continue
        old += map(source.read, before[len(old) :])
        new += map(source.read, after[len(new) :])
        seeded = [
            [(run.seed, answers.get(part)) for run, answers in zip(runs, read, strict=True)]
            for runs, read in ((before, old), (after, new))
        ]
        outcome = decide(seeded[0], seeded[1], tolerance)
        if was and now and was.form == now.form == "opaque" and outcome in ("worse", "varies"):
            # Rounding would change its bytes too, so this is no regression, and no ground for a go either.
            yield replace(
                found, outcome="undecided" if outcome == "worse" else "not compared", detail=_UNREAD
            )
        elif outcome == "worse":
            yield replace(found, outcome=outcome, needs="faster clock" if may_be_time(*seeded) else None)
        elif outcome in ("same", "varies"):
            yield replace(found, outcome=outcome, detail="it varies from run to run")
        else:
            yield replace(found, outcome="undecided", needs=outcome)


def _at_sight(
    found: PartResult,
    source: _Origin,
    was: Answer | None,
    now: Answer | None,
    *,
    is_only_new: bool,
    has_one_ending: bool,
) -> PartResult | None:
    """The result, if no further run could change it."""
    either = was or now
    assert either
    if either.nature == "measured" and not (was and now and was.lines and was.words != now.words):
        return replace(found, outcome="varies", detail="a time, a rate or a version never decides")
    if not found.detail:
        # Nor does a time speak for the candidate.
        return replace(found, outcome="varies") if either.nature == "time" else found
    if was is None and (source.name == "stderr" or (is_only_new and source.kind != "printed")):
        return replace(found, outcome="new", detail="")
    if either.form == "order" and not (was and now):
        return found
    if source.name == "stderr" and was and (now is None or was.lines != now.lines or was.form == "order"):
        return replace(found, outcome="not compared", detail="the builds log other lines, as libraries do")
    if not ((was and now) or has_one_ending):
        return replace(found, outcome="not compared", detail="a failed test ended one of the runs early")
    if was and now and "rendered" in (was.form, now.form):
        return replace(found, outcome="not compared", detail=_UNREAD)
    if was and now and "large" in (was.form, now.form):
        return replace(
            found, outcome="undecided", detail="its bytes differ, and it is too large to take apart"
        )
    return None
