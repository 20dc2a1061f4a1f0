"""What a candidate must do to be accepted: fail as the original did, and only where it should."""

from dataclasses import dataclass, replace

from reprogrid.execution.recorder import Recorder
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.sdk import Release
from reprogrid.search.oracle import Oracle
from reprogrid.search.variant import Variant
from reprogrid.support.errors import BadInput
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.observation import Observation
from reprogrid.workloads.case import Case

FLAKY_ATTEMPTS = 12


@dataclass(frozen=True)
class RangeEdge:
    """A further release, on which the result must do what the original does."""

    release: Release
    passes: bool


@dataclass(frozen=True, kw_only=True)
class Predicate:
    """Where its oracle has a good release, a candidate must pass on that."""

    oracle: Oracle
    quick: bool = False
    attempts: int = 1  # at most
    failures: int = 1  # needed among them
    edges: tuple[RangeEdge, ...] = ()
    recorder: Recorder | None = None
    must_be_valid: bool = False  # as the original is, by its format's check
    fails_in_load: bool = False
    signature: str = ""  # in the original's record
    report: str = ""  # the words of its failure there
    original: Observation | None = None  # a quick run of it, for a guided pass

    @property
    def failure(self) -> FailureId:
        assert self.oracle.failure
        return self.oracle.failure

    def asking(self, **settings: object) -> "Predicate":
        """With other settings of its oracle."""
        return replace(self, oracle=replace(self.oracle, **settings))  # type: ignore[arg-type]

    def patient(self) -> "Predicate":
        """Two failures, not one, or the search drifts towards cases that hardly ever fail."""
        return replace(self, attempts=FLAKY_ATTEMPTS, failures=2)

    def test(self, candidate: Case) -> Case | None:
        """The candidate with all that is now known of it, if it is accepted."""
        case, oracle = self._checked(candidate), self.oracle
        # Most candidates are turned down, and one that must fail on loading needs no tensors for that.
        if case is None or not (case := case if self.fails_in_load else self._recorded(case)):
            return None
        if oracle.seeks_hang and not self._passes_on_good(case):  # which is the sooner answer
            return None
        tally = oracle.test(_variant(case), self.attempts, quick=self.quick, needed=self.failures)
        if tally.failed < self.failures or not (case := self._recorded(case)):
            return None
        return case if self._passes_on_good(case) and all(self.agrees(case, e) for e in self.edges) else None

    def agrees(self, case: Case, edge: RangeEdge) -> bool:
        variant = _variant(case, edge.release)
        if edge.passes:
            return self.oracle.passes(variant, quick=self.quick)
        return self.oracle.run(variant, quick=self.quick).fails_alike

    def watch(self, case: Case, *, with_good: bool) -> tuple[AttemptResult, AttemptResult | None]:
        """With the outputs. A flaky failure gets all its attempts."""
        oracle, on_good = self.oracle, None
        if with_good and oracle.good:
            on_good = oracle.run_as_good(_variant(case, oracle.good), quick=self.quick, with_outputs=True)
        for _ in range(self.attempts):
            if (result := oracle.run(_variant(case), quick=self.quick, with_outputs=True)).fails_alike:
                break
        return result, on_good

    def _passes_on_good(self, case: Case) -> bool:
        return not self.oracle.good or self.agrees(case, RangeEdge(self.oracle.good, passes=True))

    def _checked(self, case: Case) -> Case | None:
        if case.model is None:
            try:
                return replace(case, workload=self.oracle.runs.host.workload(case.cell))
            except BadInput:  # the builder does not take these params
                return None
        if case.tensors is not None:
            return case
        typed = case.editor.checked(case.model, strict=self.must_be_valid)
        return None if typed is None else replace(case, model=typed)

    def _recorded(self, case: Case) -> Case | None:
        is_due = case.model is not None and case.tensors is None
        return self.recorder.record(case) if self.recorder and is_due else case


def _variant(case: Case, release: Release | None = None) -> Variant:
    assert case.cell.row.sandbox or not case.is_code, "edited code runs only in the sandbox"
    return Variant(release, case=case)
