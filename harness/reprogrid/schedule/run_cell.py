"""Run one cell. The matrix, bisect, sign-off and pytest all come through here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.record import Attempt, Record
from reprogrid.scenario.cell import Cell
from reprogrid.schedule import recording
from reprogrid.schedule.fingerprint import fingerprint
from reprogrid.schedule.jobs import question, require_reachable
from reprogrid.schedule.needs import missing
from reprogrid.schedule.reference import Reference, reference_for
from reprogrid.schedule.smoke import smoke_test
from reprogrid.schedule.stacks import StackMemory
from reprogrid.schedule.station import Station
from reprogrid.schedule.trial import Trial, run_trial
from reprogrid.support.errors import Blocked, Broken, from_os_error
from reprogrid.verdict.judge import Judgement, combine, judge
from reprogrid.workloads.workload import Step


@dataclass(frozen=True)
class Outcome:
    record: Record
    logs: tuple[str, ...] = ()  # one per attempt


@dataclass
class _Findings:
    """Grows as the cell runs, so that a fault halfway loses no attempt."""

    record: Record
    trials: list[tuple[Trial, Judgement]] = field(default_factory=list)


def run_cell(
    cell: Cell,
    station: Station,
    *,
    reference: Callable[[], Reference] | None = None,
    native_stacks: bool = True,
    until_failure: bool = False,
) -> Outcome:
    """Every fault becomes a verdict, except a bad file, which raises BadInput.

    A search may bring its own `reference`, do without stacks that no verdict needs, and stop at the
    first attempt that does not pass.
    """
    runner = "docker" if station.in_container(cell) else "local"
    found = _Findings(replace(recording.blank_record(cell), hash=fingerprint(cell, station), runner=runner))
    fault = []
    try:
        for trial, judgement in _trials(cell, station, found, reference, native_stacks):
            found.trials.append((trial, judgement))
            if judgement.verdict == "blocked" or (until_failure and judgement.verdict != "pass"):
                break
    except Blocked as lack:
        fault = [Judgement("blocked", str(lack))]
    except Broken as error:
        fault = [Judgement("error", str(error))]
    except OSError as error:
        fault = [Judgement("error", str(from_os_error(error)))]
    scrub = station.once(("scrub", cell.folder), lambda: scrubber(cell.folder))
    attempts: list[Attempt] = [
        recording.attempt_record(trial, judgement, scrub) for trial, judgement in found.trials
    ]
    overall = combine([judgement for _, judgement in found.trials] + fault)
    record = replace(
        found.record,
        verdict=overall.verdict,
        signature=overall.signature,
        summary=scrub(overall.summary),
        attempts=len(attempts),
        matched=sum(each.verdict == "reproduced" for each in attempts),
        hardware=recording.hardware(found.trials[0][0].device) if attempts else None,
        observations=tuple(attempts),
    )
    logs = tuple(scrub(trial.observation.log) for trial, _ in found.trials)
    return Outcome(recording.stamped(recording.described(record, cell)), logs)


def _trials(
    cell: Cell,
    station: Station,
    found: _Findings,
    own_reference: Callable[[], Reference] | None,
    native_stacks: bool,
) -> Iterator[tuple[Trial, Judgement]]:
    if lacks := missing(cell, station):
        raise Blocked("\n".join(map(str, lacks)))
    workload = station.workload(cell)
    require_reachable(cell, workload)
    setup = station.setup(cell)
    found.record = replace(found.record, environment=recording.installed(cell, setup))
    smoke_test(cell, setup, station)
    compiler = None
    if cell.compiled_with:
        compiler = station.setup(cell, cell.compiled_with)
        smoke_test(replace(cell, release=cell.compiled_with), compiler, station)

    def expected() -> tuple[Step, ...] | None:
        reference = own_reference() if own_reference else reference_for(cell, workload, station)
        found.record = replace(found.record, reference=reference.name)
        return reference.expected

    stacks = StackMemory.of(cell, found.record.hash, setup, station)
    for _ in range(cell.row.repeat):
        # Should a device fall sick, only its twin may take over.
        model = found.trials[0][0].device.model if found.trials else None
        trial = run_trial(
            cell,
            workload,
            setup,
            station,
            expected,
            compiler=compiler,
            device_model=model,
            native_stack=stacks.wanted and (native_stacks or stacks.always_fresh),
        )
        judgement = _unless_unchecked(judge(trial.observation, question(cell)), cell, found.record.reference)
        yield stacks.complete(trial), judgement


def _unless_unchecked(judgement: Judgement, cell: Cell, reference: str | None) -> Judgement:
    """Without a reference, a wrong result can be neither seen nor ruled out."""
    if not reference or not reference.startswith("none: "):
        return judgement
    why = reference.removeprefix("none: ")
    about_values = any(failure.kind == "wrong-result" for failure in cell.row.failures)
    if about_values and (judgement.verdict == "pass" or (judgement.signature or "").startswith("wrong")):
        return Judgement("blocked", f"no reference for the outputs: {why}. Give 'expected' in the scenario.")
    return Judgement("pass", f"outputs not compared: {why}") if judgement.verdict == "pass" else judgement
