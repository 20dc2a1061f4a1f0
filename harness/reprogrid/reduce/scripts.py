"""Reduce a script: search with forked attempts, check the result across the window, and confirm it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from reprogrid.bisect.releases import Window
from reprogrid.bundle.timed import Whole
from reprogrid.bundle.write import Good
from reprogrid.execution.forks import can_fork, forked
from reprogrid.execution.host import Host
from reprogrid.execution.smoke import smoke_test
from reprogrid.formats.case import Case, written
from reprogrid.formats.editor import Ran
from reprogrid.reduce.confirm import Confirmation, confirm, last_that_holds
from reprogrid.reduce.identity import Identity
from reprogrid.reduce.passes import model_passes
from reprogrid.reduce.script_oracle import Edge, ScriptOracle, peak, run_time
from reprogrid.reduce.shrink import Effort, patient, run_passes
from reprogrid.reduce.slowdown import Bar, TimedOracle, confirm_timed, sought
from reprogrid.runners.scratch import scratch
from reprogrid.scenario.model import Failure, many
from reprogrid.schedule.search import releases_around
from reprogrid.support.concurrency import workers
from reprogrid.support.errors import Blocked, Broken
from reprogrid.verdict.speed import FLOORS

# Seconds by which a slowdown need not be longer: during the search, and in its scenario.
_AMPLE, _LEAST = 1.0, 0.4
_HASTY_RATIO = 2.5


@dataclass(frozen=True)
class ScriptSearch:
    original: Case
    held: Identity
    host: Host
    effort: Effort
    drafts: Path
    servers: ExitStack

    def run(self, good: Good | None, window: Window | None) -> Confirmation:
        cell = self.original.cell
        fresh = ScriptOracle(
            host=self.host, setup=self.host.setup(cell), held=self.held, good=good, growth_margin=1.25
        )
        forked = self._forked(Good(cell.release, fresh.setup)).setup
        stage = self._calibrated(replace(fresh, setup=forked, good=good and self._forked(good)))
        if stage is None or (good and not stage.good):  # perhaps because it was forked
            stage = self._calibrated(fresh)
        if stage is None:
            return self._require(self._confirm(self.original, fresh))
        if good and not stage.good:
            self.host.observer.warn(
                f"the script does not pass on {good.release.version}, so no good release is used."
            )
        fresh = replace(stage, setup=fresh.setup, good=stage.good and good)
        history, check = [self.original], partial(self._confirm, oracle=fresh)
        edges = list(self._edges(window, good)) if window and stage.good else []
        while True:
            stage = self._search(history, stage, edges)
            history[:] = history[: 1 + min(range(len(history)), key=lambda at: (history[at].nodes, -at))]
            if (newest := self._confirm_lighter(history[-1], stage, fresh) or check(history[-1])).holds:
                return newest
            found = last_that_holds(history, check) or self._require(newest)
            if self.effort.stopped or not stage.is_hasty or stage.bar:
                self.effort.stopped = self.effort.stopped or f"with a smaller script, {newest.complaint}"
                return found
            stage = replace(fresh, edges=stage.edges, is_hasty=False, traced=self.held.is_located, known={})

    def _search(self, history: list[Case], oracle: ScriptOracle, edges: list[Edge]) -> ScriptOracle:
        """A release that treats the result otherwise than the original is asked of each later candidate."""
        is_done = self._search_hastily(history, oracle)
        while True:
            stage = patient(oracle) if self.effort.flaky else oracle
            if not is_done:
                run_passes(history, stage, model_passes(history[-1], stage), self.effort)
            with workers(self.host.jobs) as pool:
                broken = list(pool.map(partial(self._is_broken, history[-1], oracle), edges))
            if not any(broken):
                return oracle
            edge = edges.pop(broken.index(True))
            self.host.observer.tell(f"{edge.good.release.version} treats that script otherwise; going back")
            edge = replace(edge, good=self._forked(edge.good))
            del history[1 + _last_where(history, partial(oracle.agrees, edge=edge)) :]
            oracle, is_done = replace(oracle, edges=(*oracle.edges, edge)), False

    def _search_hastily(self, history: list[Case], oracle: ScriptOracle) -> bool:
        """A slow run is waited for only up to a lower bar. Returns whether the result clears the real one."""
        if oracle.kind != "slow" or not oracle.bar:
            return False
        lower = Bar(min(oracle.bar.difference, _LEAST), min(oracle.bar.ratio, _HASTY_RATIO))
        hasty = replace(oracle, bar=lower, known={})
        run_passes(history, hasty, model_passes(history[-1], hasty), self.effort)
        if len(history) == 1 or oracle.test(history[-1]):
            return True
        del history[1 + _last_where(history, lambda case: bool(oracle.test(case))) :]
        return False

    def _is_broken(self, case: Case, oracle: ScriptOracle, edge: Edge) -> bool:
        if case.key == self.original.key or (self.effort.flaky and not edge.passes):
            return False
        return not oracle.agrees(case, edge) and oracle.agrees(self.original, edge)

    def _edges(self, window: Window, good: Good | None) -> Iterator[Edge]:
        """With the newest release, since a fix may be partial and maintainers try that one first."""
        cell = self.original.cell
        releases, asked = releases_around(cell, self.host), (cell.release, good and good.release)
        names = {
            window.last_good,
            window.first_bad,
            window.last_bad,
            window.first_fixed,
            releases[-1].version,
        }
        for release in releases:
            if release.version in names - {*window.skipped} and release not in asked:
                with suppress(Blocked, Broken):
                    other = structs.replace(cell, release=release)
                    smoke_test(other, setup := self.host.setup(other), self.host)
                    yield Edge(Good(release, setup), passes=release.version not in window.failing)

    def _calibrated(self, oracle: ScriptOracle) -> ScriptOracle | None:
        """With what the original does: None unless it fails, and without `good` unless it passes there."""
        case = self.original
        with workers(1) as pool:
            later = pool.submit(oracle.on, case, oracle.good) if oracle.good else None
            if timed := sought(case.cell, self.held):
                return self._with_bar(oracle, later.result(), *timed) if later else None
            if later and oracle.kind == "hang":
                later.result()
            ran = (patient(oracle) if self.effort.flaky else oracle).first_failure(case)
            on_good = later.result() if later else None
        oracle = replace(oracle, first=ran.seen, usual=on_good.seen.seconds if on_good else None)
        if not ran.fails_alike:
            return None
        return replace(oracle, good=oracle.good if on_good and on_good.passed else None)

    def _with_bar(
        self, oracle: ScriptOracle, on_good: Ran, failure: Failure, phase: str
    ) -> ScriptOracle | None:
        good = run_time(on_good.seen) if phase == "run" else peak(on_good.seen, self.held)
        ratio = max(each.size for each in self.held.symptoms[0].parts)
        bar = Bar.below(good, good * ratio, failure.ratio or 1, FLOORS[phase])
        bar = replace(bar, difference=min(bar.difference, _AMPLE)) if phase == "run" else bar
        oracle = replace(oracle, bar=bar, usual=on_good.seen.seconds)
        ran = oracle.on_bad(self.original, on_good)
        return replace(oracle, first=ran.seen) if on_good.passed and ran.shows else None

    def _confirm_lighter(self, case: Case, quick: ScriptOracle, fresh: ScriptOracle) -> Confirmation | None:
        """A slowdown is timed again and again, so its scenario does less work than its minimal.py."""
        if not (quick.kind == "slow" and (good := quick.good) and quick.bar) or self.effort.stopped:
            return None
        quick = replace(quick, edges=(), bar=replace(quick.bar, difference=min(quick.bar.difference, _LEAST)))
        candidates = (quick.test(replace(case, model=each)) for each in case.editor.lighter(case.model))
        if not (lighter := next(filter(None, candidates), None)):
            return None
        confirmed, on_good = self._confirm(lighter, fresh), quick.on(case, good)
        whole = replace(quick, first=None, bar=None).on_bad(case, None, is_kept=False)
        if not (confirmed.holds and (timed := confirmed.contents.timed) and whole.seen.ran_through):
            return confirmed if confirmed.holds else None
        with scratch() as folder:
            workload = written(replace(case, model=case.editor.finished(case.model)), folder)
            code = (folder / str(workload.script)).read_text(encoding="utf-8")
        good_time, bad_time = run_time(on_good.seen), run_time(whole.seen)
        cpu = sum(each["calls"][0][1] for each in whole.seen.timings if each["phase"] == "run")
        timed = replace(timed, whole=Whole(code, good_time, bad_time, is_serial=0.8 < cpu / bad_time < 1.2))
        return replace(confirmed, contents=structs.replace(confirmed.contents, timed=timed))

    def _confirm(self, case: Case, oracle: ScriptOracle) -> Confirmation:
        case = replace(case, model=case.editor.finished(case.model))
        if not (timed := sought(case.cell, self.held)):
            return confirm(case, oracle, oracle.good, self.effort.flaky, self.drafts)
        by_turns = TimedOracle(
            host=self.host,
            setup=oracle.setup,
            held=self.held,
            good=oracle.good,
            failure=timed[0],
            phase=timed[1],
        )
        return confirm_timed(case, by_turns, self.drafts)

    def _require(self, confirmed: Confirmation) -> Confirmation:
        if confirmed.holds:
            return confirmed
        raise Broken(
            " ".join([f"no bundle could be verified: {confirmed.complaint}.", *confirmed.contents.notes]),
            "Keep all that the script needs in its folder or in 'requires'. If it is flaky, raise 'repeat'.",
        )

    def _forked(self, release: Good) -> Good:
        case, setup = self.original, release.setup
        cell = structs.replace(case.cell, release=release.release)
        if not can_fork(cell, setup):
            return release
        modules = case.editor.imports(case.model, many(cell.sdk.recipe.precompile))
        return Good(release.release, forked(cell, setup, self.servers, case.workload, modules))


def _last_where(history: list[Case], holds: Callable[[Case], bool]) -> int:
    """It holds for the first case, and not for the last."""
    low, high = 0, len(history) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(history[middle]) else (low, middle)
    return low
