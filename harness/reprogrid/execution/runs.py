"""Run a command, a script or a notebook on two builds, and repeat it only as far as something differs."""

import errno
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reprogrid.execution.host import Host
from reprogrid.execution.observe import observe
from reprogrid.execution.replay import replay
from reprogrid.scenario.cell import Cell
from reprogrid.support.concurrency import workers
from reprogrid.support.text import count
from reprogrid.verdict import clocks
from reprogrid.verdict.behaviour import Behaviour, Need, PartResult
from reprogrid.verdict.flaky import MOST_RUNS
from reprogrid.verdict.parts import cannot_run, clock_readings, compare_behaviours, is_sound
from reprogrid.verdict.speed import INFERENCE_LIMIT
from reprogrid.verdict.suites import renamed

_FIRST_SEED = 0
_MOST_ROUNDS = 2 * MOST_RUNS
# Of the parts that are undecided. A whole run answers for the tests too, so it goes first.
_NEEDS: tuple[Need, ...] = ("baseline", "same seed", "another seed", "tests")


@dataclass(frozen=True)
class ComparedRuns:
    baseline: tuple[Behaviour, ...]  # the first of each ran the whole command, with one seed
    candidate: tuple[Behaviour, ...]
    parts: tuple[PartResult, ...] = ()  # one that is still undecided rules out a go
    baseline_failure: str | None = None  # why the baseline cannot run the command

    @property
    def worse(self) -> list[PartResult]:
        return [each for each in self.parts if each.is_worse]


def compare_runs(
    builds: tuple[Cell, Cell],
    host: Host,
    *,
    keep: Path,
    tolerance: float | None = None,
    parallel: bool = True,
    repeat: int = 1,
    max_slowdown: float = INFERENCE_LIMIT,
    leave_out: Callable[[PartResult], bool] = lambda _: False,
) -> ComparedRuns:
    """`builds` are the baseline and the candidate. Each runs the whole command `repeat` times or more.

    The runs' files stay in `keep`.
    """
    runs: tuple[list[Behaviour], list[Behaviour]] = [], []

    def observed(
        doing: str, seed: int, sides: Sequence[int] = (0, 1), only: Sequence[str] = (), pace: int = 1
    ) -> list[Behaviour]:
        def one(side: int) -> Behaviour:
            cell, is_new = builds[side], not runs[side]
            return observe(
                cell, host, seed=seed, keep=keep, only_tests=only, records_inferences=is_new, clock_pace=pace
            )

        with host.observer.doing(doing), workers(2 if parallel else 1) as pool:
            return list(pool.map(one, sides))

    def run(doing: str, seed: int, sides: Sequence[int] = (0, 1), only: Sequence[str] = ()) -> None:
        for side, behaviour in zip(sides, observed(doing, seed, sides, only), strict=True):
            runs[side].append(behaviour)

    def compared() -> list[PartResult]:
        return [each for each in compare_behaviours(*runs, tolerance=tolerance) if not leave_out(each)]

    def note_clock_readings(suspects: Sequence[str]) -> None:
        doing = "running it with a faster clock, to tell times from answers"
        hurried = observed(doing, _FIRST_SEED, pace=clocks.PACE)
        old, new = (clock_readings(suspects, *each) for each in zip(runs, hurried, strict=True))
        runs[0][:] = [replace(each, clock_readings=clocks.either(old, new)) for each in runs[0]]

    run("running it on both builds", _FIRST_SEED)
    if parallel and any(_lost_a_port(side[0]) for side in runs):
        parallel, runs = False, ([], [])
        run("running it on one build at a time, since it listens on a port", _FIRST_SEED)
    first, other = runs[0][0], runs[1][0]
    if cannot_run(first) or not is_sound(first):
        return ComparedRuns((first,), (other,), baseline_failure=first.summary or "it did not run")
    seed = _FIRST_SEED
    for seed in range(_FIRST_SEED + 1, _FIRST_SEED + repeat):
        run("running it again on both builds", seed)

    parts, has_hurried = compared(), False
    for _ in range(_MOST_ROUNDS):
        suspects = [each.part for each in parts if each.needs == "faster clock"]
        if suspects and not (has_hurried or any(each.needs in _NEEDS for each in parts)):
            note_clock_readings(suspects)
            parts, has_hurried = compared(), True
        needs = [each.needs for each in parts if each.needs in _NEEDS]
        if not needs or not all(is_sound(side[-1]) for side in runs):
            break
        need = min(needs, key=_NEEDS.index)
        seed += need in ("another seed", "tests")
        if need == "baseline":
            run("running the baseline again, to see what varies anyway", _FIRST_SEED, sides=(0,))
        elif need == "tests":
            tests, names = [each.part for each in parts if each.needs == need], renamed(first, other)
            only = [*tests, *(names[each] for each in tests if each in names)]
            run(f"running {count(len(tests), 'test')} again on both builds", seed, only=only)
        else:
            doing = f"running it again on both builds, to be sure of {count(len(needs), 'difference')}"
            run(doing, _FIRST_SEED if need == "same seed" else seed)
        parts = compared()
    why = next((side[-1].summary for side in runs if not is_sound(side[-1])), "more runs did not settle it")
    parts = [replace(each, needs=None, detail=why if each.needs in _NEEDS else each.detail) for each in parts]
    parts += replay(first, builds, host, candidate=other, tolerance=tolerance, max_slowdown=max_slowdown)
    return ComparedRuns(tuple(runs[0]), tuple(runs[1]), tuple(parts))


def _lost_a_port(run: Behaviour) -> bool:
    texts = (run.stdout, run.stderr, *(each.message for each in run.tests.values()))
    return any(os.strerror(errno.EADDRINUSE).lower() in text.lower() for text in texts)
