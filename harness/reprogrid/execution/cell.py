"""Run one cell. The matrix, bisect, sign-off and pytest all come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from reprogrid.execution import heap, recording
from reprogrid.execution.attempt import run_attempt
from reprogrid.execution.host import Host
from reprogrid.execution.needs import require
from reprogrid.execution.opened_files import is_watched, opened_files
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.sharing import shared
from reprogrid.execution.slowdown import with_slowdowns
from reprogrid.execution.smoke import smoke_test
from reprogrid.execution.stacks import StackMemory
from reprogrid.formats.workload import Reference
from reprogrid.ledger.record import Record
from reprogrid.runners.fork_server import ForkServers
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.support.errors import Blocked, Broken, Uninstallable, Unstartable, from_os_error
from reprogrid.verdict.judge import Judgement, blocked, combine, error
from reprogrid.verdict.verdicts import Cause
from reprogrid.workloads.registry import kind_of

_CAUSES: dict[type[Broken], Cause] = {Uninstallable: "install", Unstartable: "start"}


@dataclass(frozen=True)
class CellResult:
    record: Record
    logs: tuple[str, ...] = ()  # one per attempt


@dataclass
class _Findings:
    """Grows as the cell runs, so that a fault halfway loses no attempt."""

    record: Record
    results: list[AttemptResult] = field(default_factory=list)


def run_cell(
    cell: Cell,
    host: Host,
    *,
    reference: Callable[[], Reference] | None = None,
    native_stacks: bool = True,
    until_failure: bool = False,
    servers: ForkServers | None = None,
    varies_heap: bool = False,
) -> CellResult:
    """Every fault becomes a verdict, except a bad file, which raises BadInput.

    A search may bring its own `reference`, do without stacks that no verdict needs, and stop at the
    first attempt that does not pass. It needs attempts that are alike, so only a matrix `varies_heap`.
    """
    found = _Findings(recording.new_record(cell, host))
    fault, outside = [], {}
    try:
        for result in _attempts(cell, host, found, reference, native_stacks, servers, varies_heap):
            found.results.append(result)
            verdict = result.judgement.verdict
            if verdict == "blocked" or (until_failure and verdict != "pass"):
                break
        outside = opened_files(cell, host)
    except Blocked as lack:
        fault = [blocked(str(lack))]
    except Broken as broken:
        fault = [error(str(broken), _CAUSES.get(type(broken), "other"))]
    except OSError as failed:
        fault = [error(str(from_os_error(failed)), "machine")]
    return concluded(replace(found.record, outside=outside), found.results, cell, host.scrubber(cell), fault)


def concluded(
    record: Record,
    results: Sequence[AttemptResult],
    cell: Cell,
    scrub: Callable[[str], str],
    fault: Sequence[Judgement] = (),
) -> CellResult:
    attempts = [recording.attempt_record(result, scrub) for result in results]
    judgements = [result.judgement for result in results]
    overall = combine([*judgements, *fault])
    needed = " ".join(f"{name}={value}" for name, value in heap.needed(attempts).items())
    record = replace(
        record,
        verdict=overall.verdict,
        signature=overall.signature,
        summary=scrub(overall.summary) + (f" (first with {needed})" if needed else ""),
        error_cause=overall.cause,
        uncompared=next((scrub(each.uncompared) for each in judgements if each.uncompared), None),
        attempts=len(attempts),
        matched=sum(each.verdict == "reproduced" for each in attempts),
        hardware=recording.hardware(results[0].device) if attempts else None,
        observations=tuple(attempts),
    )
    logs = tuple(scrub(result.observation.log) for result in results)
    return CellResult(recording.stamped(recording.described(record, cell)), logs)


def _attempts(
    cell: Cell,
    host: Host,
    found: _Findings,
    own_reference: Callable[[], Reference] | None,
    native_stacks: bool,
    servers: ForkServers | None,
    varies_heap: bool,
) -> Iterator[AttemptResult]:
    require(cell, host)
    workload = host.workload(cell)
    kind_of(workload).require_reachable(cell, workload)
    setup = host.setup(cell)
    found.record = replace(found.record, environment=recording.installed(cell, setup, host))
    for release in cell.releases:
        smoke_test(replace(cell, release=release), host)

    def reference() -> Reference:
        known = own_reference() if own_reference else reference_of_cell(cell, workload, host)
        found.record = replace(found.record, reference=known.name)
        return known

    stacks = StackMemory.of(cell, found.record.hash, setup, host)
    setup = shared(setup, workload, servers) if servers else setup
    for number in range(cell.row.repeat):
        # Should a device fall sick, only its twin may take over.
        model = found.results[0].device.model if found.results else None
        traced = stacks.wanted and (native_stacks or stacks.always_fresh)
        varied = heap.variation(cell, number) if varies_heap else None
        if cell.row.is_about_parts:
            from reprogrid.execution.answers import attempt_by_parts  # a warm matrix does without numpy

            result = attempt_by_parts(cell, workload, setup, host, device_model=model, native_stack=traced)
        else:
            result = run_attempt(
                cell,
                workload,
                setup,
                host,
                reference,
                device_model=model,
                native_stack=traced,
                heap=varied,
                sees_all_files=not number and is_watched(cell),
            )
        yield with_slowdowns(stacks.complete(result, traced=traced), cell, workload, host)
