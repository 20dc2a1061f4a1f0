"""One attempt with a setting, or with none, and what came of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from reprogrid.execution.host import Host
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.smoke import smoke_cell
from reprogrid.explain.settings.choices import Setting
from reprogrid.ledger.causes import Effect
from reprogrid.ledger.failures import failure_id
from reprogrid.ledger.record import Record
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.search.attempts import ATTEMPTS_FOR_RATE, Tally
from reprogrid.search.oracle import Oracle
from reprogrid.search.results import Results
from reprogrid.search.runs import How, Runs
from reprogrid.search.slowdowns import Slowdown
from reprogrid.search.variant import Variant
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import lines_matching, normalise
from reprogrid.verdict.verdicts import FAILED
from reprogrid.workloads.registry import kind_of

_UNCHANGED = Variant()
_SLACK = 1.3  # for one pair of figures, which interleaved timing will check
_FEW_INFERENCES = 50


@dataclass(frozen=True)
class SettingEffect:
    effect: Effect
    detail: str = ""
    seconds: float = 0
    has_outputs: bool = False
    compared_with: str | None = None
    uncompared: str | None = None  # why its outputs were compared with nothing


def switched(setting: Setting) -> Variant:
    return Variant(switches=tuple(each.lines for each in setting))


def no_effect(setting: Setting, seen: Observation) -> tuple[Effect, str] | None:
    """Why the attempt says nothing of the setting, if that is so."""
    states = [{state for n, state in seen.switched if n == number} for number in range(len(setting))]
    if any("refused" in each for each in states):
        return "refused", seen.reason
    for choice, said in zip(setting, states, strict=True):
        if choice.switch.ignored and (warning := lines_matching(choice.switch.ignored, seen.log)):
            return "ignored", warning[0]
        if "ignored" in said:
            return "ignored", "its check did not hold"
    # Of several, a failure may come before the place of one.
    is_reached = (all if seen.ran_through else any)("set" in each for each in states)
    if not is_reached:
        return "unreached", ""
    if seen.ran_through and not all("held" in each for each in states):
        return "refused", "the call raised an error, which the script caught"
    return None


class SettingTests:
    """The oracle, asked about settings of one cell. `records` are of the cell unchanged, and one shows it."""

    def __init__(self, cell: Cell, host: Host, records: Sequence[Record]) -> None:
        self.cell, self.host, self._records, self.workload = cell, host, records, host.workload(cell)
        attempts = [each for record in records for each in record.observations]
        shown = next(each for each in attempts if each.verdict == "reproduced")
        failure, results = failure_id(shown), Results(any_failure=True)
        results.bad = _UNCHANGED
        results.add_attempts(_UNCHANGED, attempts)
        runs = Runs(host, records[-1].hardware.model if records[-1].hardware else None)
        self.oracle = Oracle(cell=cell, runs=runs, results=results)
        # The failure, if it takes another release to see it.
        self.relative: Failure | None = None
        if slowdown := Slowdown.of(cell, failure):
            self.relative = next(
                each for each in cell.row.failures if each.than and each.kind == failure.kind
            )
            slowdown = replace(slowdown, ratio=slowdown.ratio * _SLACK)
            self.oracle = replace(self.oracle, slowdown=slowdown, good=runs.baseline(cell, self.relative))
        self.size = max((part.size for part in failure.symptoms[0].parts), default=math.inf)
        self.is_measured = failure.kind in ("slow", "memory")
        self.seconds, self.runs_through = shown.seconds, shown.exit_code == 0
        self._forms = {(each.signature, each.outputs) for each in attempts if each.verdict in FAILED}
        self._earlier = Tally()  # attempts that were made with another number of inferences
        self.saw_luck = False  # a setting passed, and then failed

    @property
    def unchanged(self) -> Tally:
        whole = self.oracle.results.tally(_UNCHANGED)
        return Tally(whole.failed - self._earlier.failed, whole.passed - self._earlier.passed, whole.other)

    @property
    def is_by_chance(self) -> bool:
        """A race may fail every time and still give itself away, by other wrong values each time."""
        return bool(self.unchanged.passed or len(self._forms) > 1 or self.saw_luck)

    def shortened(self) -> "SettingTests | None":
        """With a tenth of its many inferences, if those show the failure every time."""
        row = self.cell.row
        tenth = (row.iterations or 0) // 10 if kind_of(row).is_probed else 0
        if self.is_measured or tenth < max(_FEW_INFERENCES, len(self.workload.inputs)):
            return None
        cell = structs.replace(self.cell, row=structs.replace(row, iterations=tenth))
        short = SettingTests(cell, self.host, self._records)
        short._earlier, short.seconds = short.unchanged, self.seconds / 10
        return short if all(short.control().fails_alike for _ in range(ATTEMPTS_FOR_RATE)) else None

    def control(self) -> AttemptResult:
        if (result := self.oracle.run(_UNCHANGED)).fails_alike:
            self._forms.add((result.judgement.signature, result.outputs_digest))
        return result

    def run(self, setting: Setting, *, quick: bool = False) -> SettingEffect:
        return self.judged(setting, self.oracle.run(switched(setting), quick=quick))

    def judged(self, setting: Setting, result: AttemptResult) -> SettingEffect:
        seen = result.observation
        effect, detail = self._effect(setting, result)
        is_compared = (
            effect == "gone" and not seen.scripted and bool(result.outputs_digest) and not seen.uncompared
        )
        return SettingEffect(
            effect,
            self.shown(detail),
            seen.seconds,
            has_outputs=bool(result.outputs_digest),
            compared_with=reference_of_cell(self.cell, self.workload, self.host).name
            if is_compared
            else None,
            uncompared=seen.uncompared,
        )

    def shown(self, text: str) -> str:
        return one_line(self.host.scrubber(self.cell)(text))

    def refusal(self, setting: Setting) -> str | None:
        """What the setting does to the SDK's smoke test, if it ends that too. Its values are not at issue."""

        def ask() -> str | None:
            smoke = switched(setting).applied_to(smoke_cell(self.cell))
            result = runs.attempt(smoke, self.host.workload(smoke), How(compared=False))
            if result.observation.ran_through or result.judgement.cause == "machine":
                return None
            said = result.observation.log.strip().rpartition("\n")[2]
            return one_line(result.observation.exception) or normalise(said) or result.judgement.summary

        runs = self.oracle.runs
        return self.host.once(
            ("refusal", runs.setup(self.cell).environment.id, self.cell.release.version, setting), ask
        )

    def _effect(self, setting: Setting, result: AttemptResult) -> tuple[Effect, str]:
        seen, judgement = result.observation, result.judgement
        if judgement.cause == "machine":
            return "not-run", judgement.summary
        if reason := no_effect(setting, seen):
            return reason
        if result.passed and seen.ran_through:
            return "gone", ""
        if result.fails_alike:
            return "same", ""
        if not seen.ran_through and seen.ending != "hang" and (refusal := self.refusal(setting)):
            return "refused", refusal
        return "not-run" if judgement.verdict in ("error", "blocked") else "changed", judgement.summary
