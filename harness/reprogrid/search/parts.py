"""The oracle for the parts of a command that got worse. One run on a build answers for all of them."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.replay import needs_run, replay_states
from reprogrid.scenario.cell import Cell
from reprogrid.search import costs, timeouts
from reprogrid.search.attempts import MAX_ATTEMPTS, Tally
from reprogrid.search.build_tests import Build
from reprogrid.search.variant import Variant
from reprogrid.support.concurrency import Once
from reprogrid.support.errors import Blocked, Broken
from reprogrid.support.text import one_line
from reprogrid.verdict.behaviour import Behaviour, PartResult
from reprogrid.verdict.parts import State, states
from reprogrid.verdict.signature import normalise

_LEAST_TIMEOUT = 120  # a new environment compiles its modules first
_ERROR = re.compile(r"(?m)^(?:E +)?((?:\w+\.)*\w*(?:Error|Exception))\b:? ?(.*)")
_BY_CHANCE = ("test", "ending", "process")  # the kinds of part that any seed can judge
_TALLIES: Mapping[State, Tally] = {"good": Tally(passed=1), "bad": Tally(failed=1), "skip": Tally(other=1)}


@dataclass(frozen=True)
class _Run:
    behaviour: Behaviour | None
    states: Mapping[str, State] = field(default_factory=dict)
    problem: str = ""  # why the build did not run


class PartOracle(Generic[Build]):
    """Remembers every answer. Safe to share between threads."""

    def __init__(
        self,
        baseline: Cell,
        cell_of: Callable[[Build], Cell],
        runs: tuple[Sequence[Behaviour], Sequence[Behaviour]],
        parts: Sequence[PartResult],
        host: Host,
        keep: Path,
        tolerance: float | None = None,
        on_first_use: Callable[[Build], None] = lambda _: None,
    ) -> None:
        self.parts = {each.part: each for each in parts}
        self.tested: set[Hashable] = set()
        self._baseline, self._cell_of, self._on_first_use = baseline, cell_of, on_first_use
        self._runs, self._host, self._keep = runs, host, keep
        self._tolerance, self._once = tolerance, Once()
        self._answers = [each for each in parts if each.kind != "inference" and each.part not in costs.PARTS]
        self._known = [[(run, self._states(run)) for run in side] for side in runs]
        self._only = self._tests_alone()

    def key(self, build: Build) -> Hashable:
        return Variant(self._cell_of(build).release).key

    def can_repeat(self, part: str) -> bool:
        """A cost or a model's output is judged once for each build, from as many runs as that takes."""
        return part not in costs.PARTS and self.parts[part].kind != "inference"

    def on_end(self, side: int, part: str) -> Tally:
        """In the runs that the comparison made of the baseline, 0, or of the candidate."""
        if not self.can_repeat(part):
            return _TALLIES["bad" if side else "good"]
        seed, is_any = self._runs[0][0].seed, self.parts[part].kind in _BY_CHANCE
        found = [its[part] for run, its in self._known[side] if is_any or run.seed == seed]
        return Tally(found.count("bad"), found.count("good"))

    def why_unsought(self, part: str) -> str:
        """Nothing if it has a good end and a bad one."""
        if self.on_end(0, part).failed:
            return "it fails on the baseline too, though less often"
        return "" if self.on_end(1, part).failed else "no single run shows it"

    def to_seek(self) -> list[str]:
        """The steady ones first, which take the fewest runs, and may answer for the flaky ones too."""
        parts = [part for part in self.parts if not self.why_unsought(part)]
        return sorted(parts, key=lambda part: bool(self.on_end(1, part).passed))

    def state(self, build: Build, part: str, attempt: int = 0, *, whole: bool = False) -> State:
        """Unless `whole`, a suite may run only the tests that got worse."""
        if part in costs.PARTS:
            runs = (self._run(build, n, whole=True).behaviour for n in range(costs.RUNS))
            return costs.state(part, *self._runs, runs)
        if self.parts[part].kind == "inference":
            is_made = needs_run(self.parts[part], self._runs[0][0], self._runs[1][0])
            found = self._once((self.key(build), is_made), lambda: self._replayed(build, is_made))
            return found.get(part, "skip")
        varies_seed = self.parts[part].kind in _BY_CHANCE  # an answer holds for the baseline's seed alone
        return self._run(build, attempt, whole=whole, varies_seed=varies_seed).states.get(part, "skip")

    def why_skipped(self, build: Build, part: str) -> str:
        if self.parts[part].kind == "inference":
            return "the model could not be replayed there"
        run = self._run(build, 0, whole=part in costs.PARTS)
        return run.problem or f"it fails in another way: {run.behaviour and run.behaviour.summary}"

    def whole_run(self, build: Build) -> Behaviour | None:
        return self._run(build, 0, whole=True).behaviour

    def newly_failing(self, build: Build) -> list[str]:
        """The tests that fail there twice, and passed in every run of both builds."""
        runs = [each for side in self._runs for each in side]
        found = [test for test in runs[0].tests if _outcomes(test, runs) == {"passed"}]
        for attempt in range(2):
            if found and (run := self._run(build, attempt, whole=True).behaviour):
                found = [test for test in found if _outcomes(test, [run]) != {"passed"}]
        return found

    def _cell(self, build: Build) -> Cell:
        def first_use() -> Cell:
            self.tested.add(self.key(build))
            self._on_first_use(build)
            cell = self._cell_of(build)
            ended = [each[0].observation for each in self._runs if each[0].observation.ending != "hang"]
            enough = timeouts.full(max((each.seconds for each in ended), default=0))
            return timeouts.with_timeout(cell, min(cell.row.timeout, max(_LEAST_TIMEOUT, enough)))

        return self._once(self.key(build), first_use)

    def _run(
        self, build: Build, attempt: int, *, whole: bool, records: bool = False, varies_seed: bool = True
    ) -> _Run:
        only, seed = () if whole else self._only, self._runs[0][0].seed + attempt * varies_seed

        def run() -> _Run:
            try:
                did = observe(
                    self._cell(build),
                    self._host,
                    seed=seed,
                    keep=self._keep,
                    only_tests=only,
                    records_inferences=records,
                )
            except (Blocked, Broken) as error:
                return _Run(None, problem=one_line(error.cause, 300))
            found = self._states(did)
            others = [
                part for part, state in found.items() if state == "bad" and not self._is_alike(part, did)
            ]
            return _Run(did, found | dict.fromkeys(others, "skip"))

        return self._once((self.key(build), attempt, seed, only, records), run)

    def _states(self, run: Behaviour) -> dict[str, State]:
        return states(self._answers, self._runs[0], run, tolerance=self._tolerance)

    def _is_alike(self, part: str, run: Behaviour) -> bool:
        """A build may be unfit, as an old extension is beside numpy 2. That is another failure."""
        result = self.parts[part]
        known = {_failure(result, each) for each, its in self._known[1] if its[part] == "bad"}
        return _failure(result, run) in known

    def _replayed(self, build: Build, is_made: bool) -> dict[str, State]:
        run = self._run(build, 0, whole=True, records=True).behaviour if is_made else None
        if is_made and not (run and run.inferences):
            return {}
        cells, parts = (self._baseline, self._cell(build)), list(self.parts.values())
        return replay_states(parts, self._runs[0][0], cells, self._host, run=run, tolerance=self._tolerance)

    def _tests_alone(self) -> tuple[str, ...]:
        """If all parts are tests, and were seen to differ without the rest of the suite."""
        tests = tuple(each.part for each in self._answers)
        alone = [
            {part for run, its in side if run.only_tests for part in tests if its[part] == state}
            for side, state in zip(self._known, ("good", "bad"), strict=True)
        ]
        are_tests = all(each.kind == "test" and each.part in self._runs[1][0].tests for each in self._answers)
        return tests if are_tests and alone[0] == alone[1] == set(tests) else ()


class OnePart(Generic[Build]):
    """Unless it is `thorough`, one run judges a part that was steady in the comparison."""

    def __init__(
        self, tests: PartOracle[Build], part: str, good: Build, bad: Build, *, thorough: bool = False
    ) -> None:
        self.part, self._tests, self.key, self._ends = part, tests, tests.key, (good, bad)
        self._tallies = {self.key(good): tests.on_end(0, part), self.key(bad): tests.on_end(1, part)}
        self._attempts = dict.fromkeys(self._tallies, MAX_ATTEMPTS)  # past the seeds that the comparison took
        self.is_flaky = bool(self._tallies[self.key(bad)].passed)
        self._repeats = self.is_flaky or (thorough and tests.can_repeat(part))

    def tally(self, build: Build) -> Tally:
        seen = self._tallies.get(self.key(build), Tally())
        if self._repeats or not seen.made:
            return seen
        return Tally(failed=MAX_ATTEMPTS) if seen.failed else Tally(passed=MAX_ATTEMPTS)

    def measure(self, steps: Sequence[tuple[Build, int]]) -> None:
        for build, attempts in steps:
            for _ in range(attempts if self._repeats else not self.tally(build).tested):
                key = self.key(build)
                attempt = self._attempts[key] = self._attempts.get(key, -1) + 1
                found = _TALLIES[self._tests.state(build, self.part, attempt)]
                self._tallies[key] = self._tallies.get(key, Tally()) + found

    def state(self, build: Build) -> State:
        """With repeats enough for a part that fails only now and then."""
        bad = max(self._tallies.values(), key=lambda each: each.failed)
        wanted = min(MAX_ATTEMPTS, 7 * bad.made // max(1, bad.failed)) if self.is_flaky else 1
        while not (seen := self.tally(build)).failed and not seen.other and seen.passed < wanted:
            self.measure([(build, 1)])
        return "bad" if seen.failed else "good" if seen.good else "skip"

    def why_skipped(self, build: Build) -> str:
        return self._tests.why_skipped(build, self.part)

    def with_others(self, parts: Sequence[str], steps: Sequence[tuple[Build, Build]]) -> list[str]:
        """This part, and those that also turn from good to bad at each step. They share its cause."""

        def turns(part: str) -> bool:
            its = OnePart(self._tests, part, *self._ends)
            return all(its.state(after) == "bad" and its.state(before) == "good" for before, after in steps)

        return [self.part, *(each for each in parts if each != self.part and turns(each))]


def describe_change(part: PartResult) -> str:
    detail = f" ({one_line(part.detail, 300)})" if part.detail else ""
    return f"{part.part} went from {part.before or 'nothing'} to {part.after or 'nothing'}{detail}"


def _outcomes(test: str, runs: Collection[Behaviour]) -> set[str]:
    asked = [each for each in runs if not each.only_tests or test in each.only_tests]
    return {each.tests[test].outcome if test in each.tests else "not run" for each in asked}


def _failure(part: PartResult, run: Behaviour) -> object:
    """How a part failed, in terms that hold from one version of a package to the next."""
    if part.kind == "test" and (result := run.tests.get(part.part)):
        kind, words = _last_error(result.message)
        kind = kind.removesuffix("AssertionError")  # which pytest prints only for some
        return result.outcome, kind, words if kind.endswith(("ImportError", "NotFoundError")) else ""
    if part.kind == "test" and (its_file := run.tests.get(part.part.partition("::")[0])):
        return _last_error(its_file.message)
    if part.kind in ("test", "ending"):
        seen = run.observation
        return (
            seen.ending,
            seen.signal,
            _last_error(run.stderr or run.stdout) if seen.ending == "exit" else None,
        )
    return None


def _last_error(text: str) -> tuple[str, str]:
    """Its type, and the start of its message. Advice comes after that, and is reworded often."""
    kind, message = [("", ""), *_ERROR.findall(text)][-1]
    return kind, " ".join(normalise(message).split()[:4])
