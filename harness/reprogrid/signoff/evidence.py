"""Which records of the ledger speak for a pair, and which of those may be compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from reprogrid.execution.current import Installation, is_from_elsewhere
from reprogrid.execution.fingerprint import as_recorded
from reprogrid.execution.recording import blank_record
from reprogrid.ledger.comparison import Comparison
from reprogrid.ledger.record import AttemptRecord, Record
from reprogrid.ledger.write import COMPARISONS
from reprogrid.scenario.axes import SOFTWARE
from reprogrid.scenario.cell import Cell
from reprogrid.signoff.pairs import Pair
from reprogrid.verdict.verdicts import FAILED, MEASURED

Records = Sequence[Record]
Failure = tuple[str, str]  # a verdict and a signature


class Setting(NamedTuple):
    """All that can decide an outcome and is not in the scenario. Builds are compared within one."""

    runner: str
    model: str | None
    driver: str | None
    image_id: str | None


@dataclass(frozen=True)
class PairEvidence:
    """The records of these very builds against the scenario as it is now. Their order decides nothing."""

    pair: Pair
    candidate: Records
    baseline: Records
    comparisons: Sequence[Comparison] = ()

    def runner(self, record: Record) -> str:
        return self.pair.runner if self.pair.brings_image else record.runner

    def setting(self, record: Record) -> Setting:
        device, installed = record.hardware, None if self.pair.brings_image else record.environment
        return Setting(
            self.runner(record),
            device.model if device else record.device_model,
            device.driver if device else None,
            installed.image_id if installed else None,
        )

    def measured(self) -> dict[Setting, tuple[list[Record], list[Record]]]:
        """The candidate's and the baseline's measurements. No failure is ever dropped."""
        found: dict[Setting, tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
        for record in self.candidate:
            if record.measured and not self._is_in_doubt(record):
                found[self.setting(record)][0].append(record)
        for record in self.baseline:
            if record.measured:
                found[self.setting(record)][1].append(record)
        return {setting: _without_superseded(*sides) for setting, sides in found.items()}

    def required_models(self) -> Sequence[str | None]:
        """None stands for any one. `each: model` also takes in the models that other machines tried."""
        if not self.pair.candidate.row.need.each:
            return [None]
        recorded = {record.device_model for record in (*self.candidate, *self.baseline)}
        return sorted({*self.pair.models, *filter(None, recorded)}) or [None]

    def is_required(self, setting: Setting, model: str | None) -> bool:
        pair = self.pair
        # The image's tag has moved since, and this machine can run the pair in the new one.
        outdated = (
            setting.image_id
            and pair.image_id not in (None, setting.image_id)
            and setting.model in pair.models
        )
        return setting.runner == pair.runner and model in (None, setting.model) and not outdated

    def _is_in_doubt(self, record: Record) -> bool:
        """A pass does not vouch for a build that may since have failed to run."""
        setting = self.setting(record)
        return record.verdict == "pass" and (
            not record.has_todays_judge
            or any(
                each.verdict == "error"
                and self.runner(each) == setting.runner
                and each.device_model in (None, setting.model)
                and not record.is_after(each)
                for each in self.candidate
            )
        )


def _without_superseded(candidate: list[Record], baseline: list[Record]) -> tuple[list[Record], list[Record]]:
    """An earlier judge's records give way to today's, except a failure that only the candidate had."""
    now, before = ([each for each in side if each.has_todays_judge] for side in (candidate, baseline))
    if not (now and before):
        return candidate, before or baseline
    excused = set(failures([each for each in baseline if not each.has_todays_judge]))
    return [each for each in candidate if each.has_todays_judge or set(failures([each])) - excused], before


def gather(
    pairs: Iterable[Pair], records: Iterable[Record], comparisons: Iterable[Comparison] = ()
) -> list[PairEvidence]:
    index = defaultdict(list)
    for record in records:
        index[_key(record)].append(record)
    compared = defaultdict(list)
    for each in comparisons:
        if each.candidate.has_todays_judge:
            compared[_key(each.candidate), _key(each.baseline)].append(each)

    def evidence(pair: Pair) -> PairEvidence:
        cells = (pair.candidate, pair.baseline)
        keys = [_key(blank_record(cell)) for cell in cells]
        sides = [index[key] for key in keys]
        theirs = as_recorded(pair.hash, (each.hash for side in sides for each in side))

        def counts(record: Record, cell: Cell, now: Installation) -> bool:
            current = record.hash == pair.hash or (record.hash == theirs and is_from_elsewhere(record))
            # Without its source's word, there is no telling which build a version means.
            return current and now.may_be_that_of(record) and not (cell.release.unlisted and record.measured)

        candidate, baseline = (
            [each for each in side if counts(each, cell, now)]
            for side, cell, now in zip(sides, cells, pair.installations, strict=True)
        )
        # Where a build has failed, fresh processes overrule a screening.
        measured = [each for each in (*candidate, *baseline) if each.measured]
        if failures(measured) and not all(each.is_screened for each in measured):
            candidate, baseline = (
                [each for each in side if not each.is_screened] for side in (candidate, baseline)
            )
        # A fork can show that the candidate fails. It can neither clear it nor give it an excuse.
        baseline = [each for each in baseline if not each.is_forked]
        row = pair.candidate.row
        if (
            row.is_regression_test
            and not (row.expected or row.build)
            and any(map(_only_its_outputs_differ, baseline))
        ):
            candidate, baseline = (list(map(_left_to_the_baseline, side)) for side in (candidate, baseline))
        candidate = [each for each in candidate if not (each.is_forked and each.verdict == "pass")]
        side_by_side = [
            each
            for each in compared[keys[0], keys[1]]
            if all(map(counts, (each.candidate, each.baseline), cells, pair.installations))
        ]
        return PairEvidence(pair, candidate, baseline, side_by_side)

    return list(map(evidence, pairs))


def _only_its_outputs_differ(record: Record) -> bool:
    failed = [each for each in record.observations if each.verdict != "pass"]
    return bool(failed) and all(
        each.outputs and {symptom.kind for symptom in each.symptoms} == {"wrong-result"} for each in failed
    )


def _left_to_the_baseline(record: Record) -> Record:
    """A regression test's baseline is its reference, even with a NaN or unlike a computed one."""
    if not _only_its_outputs_differ(record):
        return record
    cleared: dict[str, Any] = {"verdict": "pass", "signature": None}
    return replace(
        record,
        **cleared,
        uncompared=f"the baseline's are not as expected: {record.summary}",
        observations=tuple(replace(each, **cleared, symptoms=()) for each in record.observations),
    )


def output_digests(records: Records) -> set[str]:
    return {each.outputs for each in sound_attempts(records) if each.outputs}


def attempts(records: Records) -> int:
    """Those that say something about the SDK. An attempt that broke is no pass."""
    return sum(
        record.attempts - sum(each.verdict not in MEASURED for each in record.observations)
        for record in records
        if record.measured
    )


def sound_attempts(records: Records) -> list[AttemptRecord]:
    """Those that can speak for a build: judged by today's rules, and with all that could be seen of them."""
    return [
        each
        for record in records
        if record.measured and record.has_todays_judge
        for each in record.observations
        if each.verdict in MEASURED and not (each.stack_skipped and each.signal)
    ]


def failures(records: Records) -> Counter[Failure]:
    """How many attempts failed in each way."""
    found: Counter[Failure] = Counter()
    for record in records:
        ways = [
            (each.verdict, each.signature or "") for each in record.observations if each.verdict in FAILED
        ]
        if record.verdict in FAILED:
            found.update(ways or [(record.verdict, record.signature or "")] * (record.matched or 1))
    return found


def may_hide_a_failure(place: str, sdk: str, release: str) -> bool:
    """Whether what is left of a damaged line fails to show that it is of no concern."""
    path, _, number = place.rpartition(":")
    line = Path(path).read_bytes().split(b"\n")[int(number) - 1].decode(errors="replace")

    def field(name: str) -> str | None:
        found = re.search(rf'"{name}":\s*"([\w.+-]+)"', line)
        return found[1] if found else None

    if Path(path).name == COMPARISONS:  # it names two cells, and its verdicts say nothing of what it found
        return field("sdk") in (None, sdk) or line.count('"sdk"') > 2
    harmless = field("sdk") not in (None, sdk) or field("release") not in (None, release)
    # A line that was cut short may have had the next one written onto its end.
    return line.count('"format"') > 1 or not (harmless or field("verdict") in ("pass", "blocked"))


def _key(record: Record) -> tuple[object, ...]:
    """Without the row's number, so that moving a row does not lose its failures."""
    axes = (record.device, *(record.coordinates[axis] for axis in SOFTWARE), record.line[-1])
    return (record.scenario, record.sdk, record.release, record.build, *axes)
