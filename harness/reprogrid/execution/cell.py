"""Run one cell. The matrix, bisect, sign-off and pytest all come through here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from reprogrid.execution import recording
from reprogrid.execution.attempt import AttemptResult, run_attempt
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import question, require_reachable
from reprogrid.execution.needs import missing
from reprogrid.execution.reference import Reference, reference_for
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.stacks import StackMemory
from reprogrid.formats.workload import Step
from reprogrid.ledger.privacy import scrubber
from reprogrid.ledger.record import Attempt, Record
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Blocked, Broken, from_os_error
from reprogrid.verdict.judge import Judgement, combine, judge


@dataclass(frozen=True)
class Outcome:
    record: Record
    logs: tuple[str, ...] = ()  # one per attempt


@dataclass
class _Findings:
    """Grows as the cell runs, so that a fault halfway loses no attempt."""

    record: Record
    results: list[tuple[AttemptResult, Judgement]] = field(default_factory=list)


def run_cell(
    cell: Cell,
    host: Host,
    *,
    reference: Callable[[], Reference] | None = None,
    native_stacks: bool = True,
    until_failure: bool = False,
) -> Outcome:
    """Every fault becomes a verdict, except a bad file, which raises BadInput.

    A search may bring its own `reference`, do without stacks that no verdict needs, and stop at the
    first attempt that does not pass.
    """
    runner = "docker" if host.in_container(cell) else "local"
    found = _Findings(replace(recording.blank_record(cell), hash=fingerprint(cell, host), runner=runner))
    fault = []
    try:
        for result, judgement in _attempts(cell, host, found, reference, native_stacks):
            found.results.append((result, judgement))
            if judgement.verdict == "blocked" or (until_failure and judgement.verdict != "pass"):
                break
    except Blocked as lack:
        fault = [Judgement("blocked", str(lack))]
    except Broken as error:
        fault = [Judgement("error", str(error))]
    except OSError as error:
        fault = [Judgement("error", str(from_os_error(error)))]
    scrub = host.once(("scrub", cell.folder), lambda: scrubber(cell.folder))
    attempts: list[Attempt] = [
        recording.attempt_record(result, judgement, scrub) for result, judgement in found.results
    ]
    overall = combine([judgement for _, judgement in found.results] + fault)
    record = replace(
        found.record,
        verdict=overall.verdict,
        signature=overall.signature,
        summary=scrub(overall.summary),
        attempts=len(attempts),
        matched=sum(each.verdict == "reproduced" for each in attempts),
        hardware=recording.hardware(found.results[0][0].device) if attempts else None,
        observations=tuple(attempts),
    )
    logs = tuple(scrub(result.observation.log) for result, _ in found.results)
    return Outcome(recording.stamped(recording.described(record, cell)), logs)


def _attempts(
    cell: Cell,
    host: Host,
    found: _Findings,
    own_reference: Callable[[], Reference] | None,
    native_stacks: bool,
) -> Iterator[tuple[AttemptResult, Judgement]]:
    if lacks := missing(cell, host):
        raise Blocked("\n".join(map(str, lacks)))
    workload = host.workload(cell)
    require_reachable(cell, workload)
    setup = host.setup(cell)
    found.record = replace(found.record, environment=recording.installed(cell, setup))
    smoke_test(cell, setup, host)
    compiler = None
    if cell.compiled_with:
        compiler = host.setup(cell, cell.compiled_with)
        smoke_test(replace(cell, release=cell.compiled_with), compiler, host)

    def expected() -> tuple[Step, ...] | None:
        reference = own_reference() if own_reference else reference_for(cell, workload, host)
        found.record = replace(found.record, reference=reference.name)
        return reference.expected

    stacks = StackMemory.of(cell, found.record.hash, setup, host)
    for _ in range(cell.row.repeat):
        # Should a device fall sick, only its twin may take over.
        model = found.results[0][0].device.model if found.results else None
        result = run_attempt(
            cell,
            workload,
            setup,
            host,
            expected,
            compiler=compiler,
            device_model=model,
            native_stack=stacks.wanted and (native_stacks or stacks.always_fresh),
        )
        judgement = _unless_unchecked(judge(result.observation, question(cell)), cell, found.record.reference)
        yield stacks.complete(result), judgement


def _unless_unchecked(judgement: Judgement, cell: Cell, reference: str | None) -> Judgement:
    """Without a reference, a wrong result can be neither seen nor ruled out."""
    if not reference or not reference.startswith("none: "):
        return judgement
    why = reference.removeprefix("none: ")
    about_values = any(failure.kind == "wrong-result" for failure in cell.row.failures)
    if about_values and (judgement.verdict == "pass" or (judgement.signature or "").startswith("wrong")):
        return Judgement("blocked", f"no reference for the outputs: {why}. Give 'expected' in the scenario.")
    return Judgement("pass", f"outputs not compared: {why}") if judgement.verdict == "pass" else judgement
