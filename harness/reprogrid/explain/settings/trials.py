"""One attempt with a setting, or with none, and what came of it."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reprogrid.bisect.edges import ATTEMPTS_FOR_RATE, Tally
from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.host import Host, Setup
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.smoke import smoke_cell
from reprogrid.explain.settings.choices import Setting
from reprogrid.formats.workload import Reference
from reprogrid.ledger.causes import Effect
from reprogrid.ledger.record import Record
from reprogrid.scenario.cell import Cell
from reprogrid.scenario.model import Failure
from reprogrid.support.text import one_line
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.signature import lines_matching, normalise
from reprogrid.verdict.verdicts import FAILED

_FEW_INFERENCES = 50


@dataclass(frozen=True)
class Trial:
    effect: Effect
    detail: str = ""
    seconds: float = 0
    has_outputs: bool = False
    compared_with: str | None = None
    uncompared: str | None = None  # why its outputs were compared with nothing


def switched(cell: Cell, setting: Setting) -> Cell:
    return replace(cell, switches=tuple(each.lines for each in setting))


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


class Trials:
    """Runs one cell. It keeps count of what the cell does unchanged, from the records that it is given on."""

    def __init__(self, cell: Cell, host: Host, records: Sequence[Record]) -> None:
        self.cell, self.host, self._records = cell, host, records
        self.workload, self.setup = host.workload(cell), host.setup(cell)
        attempts = [each for record in records for each in record.observations]
        failures = [each for each in attempts if each.verdict in FAILED]
        shown = next(each for each in failures if each.verdict == "reproduced")
        kinds = [each.kind for each in shown.symptoms[:1]]
        # The failure, if only a run by turns with another release shows it.
        self.relative: Failure | None = next(
            (f for f in cell.row.failures if f.than and f.kind in kinds), None
        )
        self.size = max((part.size for each in shown.symptoms[:1] for part in each.parts), default=math.inf)
        self.is_measured = bool({"slow", "memory"} & set(kinds))
        self.seconds, self.runs_through = shown.seconds, shown.exit_code == 0
        self.unchanged = Tally(len(failures), sum(each.verdict == "pass" for each in attempts))
        self._forms = {(each.signature, each.outputs) for each in failures}
        self._model = records[-1].hardware.model if records[-1].hardware else None
        self._lock = threading.Lock()
        self.saw_luck = False  # a setting passed, and then failed

    @property
    def is_by_chance(self) -> bool:
        """A race may fail every time and still give itself away, by other wrong values each time."""
        return bool(self.unchanged.passed or len(self._forms) > 1 or self.saw_luck)

    def shortened(self) -> "Trials | None":
        """With a tenth of its many inferences, if those show the failure every time."""
        row = self.cell.row
        tenth = (row.iterations or 0) // 10
        if (
            self.workload.script
            or self.is_measured
            or tenth < max(_FEW_INFERENCES, len(self.workload.inputs))
        ):
            return None
        short = Trials(replace(self.cell, row=replace(row, iterations=tenth)), self.host, self._records)
        short.unchanged, short.seconds = Tally(), self.seconds / 10
        return short if all(self.is_as_ever(short.control()) for _ in range(ATTEMPTS_FOR_RATE)) else None

    def control(self) -> AttemptResult:
        result = self.attempt(self.cell)
        verdict = result.judgement.verdict
        with self._lock:
            self.unchanged += Tally(verdict in FAILED, verdict == "pass", verdict in ("error", "blocked"))
            if verdict in FAILED:
                self._forms = self._forms | {(result.judgement.signature, result.outputs_digest)}
        return result

    def is_as_ever(self, result: AttemptResult) -> bool:
        judgement = result.judgement
        return judgement.verdict in FAILED and any(judgement.signature == each for each, _ in self._forms)

    def attempt(self, cell: Cell, setup: Setup | None = None) -> AttemptResult:
        return run_attempt(
            cell, self.workload, setup or self.setup, self.host, self._reference, device_model=self._model
        )

    def run(self, setting: Setting, setup: Setup | None = None) -> Trial:
        return self.judged(setting, self.attempt(switched(self.cell, setting), setup))

    def judged(self, setting: Setting, result: AttemptResult) -> Trial:
        seen = result.observation
        effect, detail = self._effect(setting, result)
        is_compared = (
            effect == "gone" and not seen.scripted and bool(result.outputs_digest) and not seen.uncompared
        )
        return Trial(
            effect,
            self.shown(detail),
            seen.seconds,
            has_outputs=bool(result.outputs_digest),
            compared_with=self._reference().name if is_compared else None,
            uncompared=seen.uncompared,
        )

    def shown(self, text: str) -> str:
        return one_line(self.host.scrubber(self.cell)(text))

    def refusal(self, setting: Setting) -> str | None:
        """What the setting does to the SDK's smoke test, if it ends that too. Its values are not at issue."""

        def ask() -> str | None:
            smoke = switched(smoke_cell(self.cell), setting)
            result = run_attempt(smoke, self.host.workload(smoke), self.setup, self.host, None)
            if result.observation.ran_through or result.judgement.cause == "machine":
                return None
            said = result.observation.log.strip().rpartition("\n")[2]
            return one_line(result.observation.exception) or normalise(said) or result.judgement.summary

        return self.host.once(("refusal", self.setup.environment.id, self.cell.release.version, setting), ask)

    def _effect(self, setting: Setting, result: AttemptResult) -> tuple[Effect, str]:
        seen, judgement = result.observation, result.judgement
        if judgement.cause == "machine":
            return "not-run", judgement.summary
        if reason := no_effect(setting, seen):
            return reason
        if judgement.verdict == "pass" and seen.ran_through:
            return "gone", ""
        if self.is_as_ever(result):
            return "same", ""
        if not seen.ran_through and seen.ending != "hang" and (refusal := self.refusal(setting)):
            return "refused", refusal
        return "not-run" if judgement.verdict in ("error", "blocked") else "changed", judgement.summary

    def _reference(self) -> Reference:
        if self.workload.script:
            return Reference(None)
        return reference_of_cell(self.cell, self.workload, self.host)
