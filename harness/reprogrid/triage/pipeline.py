"""From a model or a script, and a release, to a signature, a regression range, a bundle and a scenario."""

from contextlib import ExitStack, suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from reprogrid.bisect.releases import RegressionRange
from reprogrid.bundle import target as output
from reprogrid.bundle.layout import README
from reprogrid.bundle.unfinished import UNVERIFIED, write_readme
from reprogrid.bundle.unread import Unread, needs_a_run, so_far
from reprogrid.execution.fingerprint import fingerprint
from reprogrid.ledger.causes import Explanation
from reprogrid.ledger.read import read_ledger
from reprogrid.ledger.record import Record
from reprogrid.ledger.write import RunWriter
from reprogrid.reduce.pipeline import Reduction
from reprogrid.reduce.unverified import reduce_or_keep
from reprogrid.runners.scratch import scratch
from reprogrid.schedule.budget import Budget
from reprogrid.schedule.search import SearchContext, good_edge
from reprogrid.search.timeouts import FIRST_WAIT
from reprogrid.support.errors import ReprogridError
from reprogrid.triage import cuda
from reprogrid.triage.cause import add_cause
from reprogrid.triage.findings import ScenarioFolder, unread_by
from reprogrid.triage.first_failure import first_failure
from reprogrid.triage.ranges import measure_expectations, remeasure_expectations
from reprogrid.triage.request import TriageRequest
from reprogrid.triage.sending import as_seen, to_send
from reprogrid.workloads.case import Case
from reprogrid.workloads.registry import kind_of

# Shares of what is left of a budget. Reducing gets the most, since it makes every later run quick.
_TO_BISECT = 1 / 3
_TO_REDUCE = 0.8
_UNFINISHED = "triage has not finished."


class Triage(Struct, frozen=True):
    record: Record  # in which the failure first showed
    bad_range: RegressionRange | None  # of the model as it was given
    result: Reduction | ReprogridError
    scenario: str
    cause: Explanation | None = None


def triage(context: SearchContext, request: TriageRequest) -> Triage:
    """Raises only while nothing is known. From then on, the target holds what is."""
    target, host, budget = request.target, context.host, Budget(request.time_budget)
    files = (request.model, request.inputs, request.expected, request.weights, request.requirements)
    output.require_vacant(target, [*files, request.release, request.good])
    with scratch() as folder, ExitStack() as stack:
        # The reporter's model is no scenario of the project, so its cells stay out of the ledger.
        private = SearchContext(context.project, host, RunWriter(folder))
        cell, record, good = first_failure(private, request, budget, folder)
        output.take(target)
        written = [README, f"scenarios/{cell.scenario}", UNVERIFIED]
        # After each step too, since a kill leaves no time for it.
        mark = partial(output.mark_unfinished, target, written)
        mark()
        stack.callback(mark)
        place = target / "scenarios" / cell.scenario
        sent = as_seen(cell, request.model, host)
        whole = Case(sent, host.workload(sent))
        unread, has_more = Unread(), sent == cell  # a folder that was put together has only what was read
        if has_more:
            unread = unread_by(whole, good, host, budget) if needs_a_run(whole) else so_far(whole, host)
        scenario = ScenarioFolder(context, whole, unread, str(record.signature), place, mark)
        write_readme(target, cell, record, None, _UNFINISHED)
        mark()
        on_gpu = cuda.diagnose(cell, record, host, budget)
        kind = kind_of(cell.row)
        suspects = [good.version] if good and kind.is_code else []
        # A script's timeout was learned from one release, and another may just be slower.
        wait = FIRST_WAIT if kind.is_code else 0
        bad_range = measure_expectations(
            private, scenario, cell, [record], suspects, budget, _TO_BISECT, wait
        )
        if bad_range and not good:
            good = good_edge(cell, bad_range.first_fixed or bad_range.last_good, host)
        if sent != cell:  # a release that passes gets further, and reads more
            sent = seen = as_seen(cell, request.model, host)
            with suppress(ReprogridError), budget.limit("running it with the files that it opened"):
                sent = to_send(cell, good, request.model, host)
            if sent != whole.cell:
                whole, has_more = Case(sent, host.workload(sent)), sent != seen
                unread = unread_by(whole, good, host, budget) if has_more else unread
                scenario = ScenarioFolder(context, whole, unread, str(record.signature), place, mark)
                if bad_range:
                    scenario.expect(bad_range)
        elif not needs_a_run(whole):
            scenario.leave_out(so_far(whole, host))
        measured = [each for each in read_ledger(folder).records if each.hash == fingerprint(cell, host)]
        write_readme(target, cell, record, bad_range, _UNFINISHED)
        mark()
        try:
            reduced = reduce_or_keep(
                private,
                sent,
                folder / "bundle",
                good,
                budget,
                bad_range=bad_range,
                shown=record if kind.checks_itself else None,
                share=_TO_REDUCE,
                keep_in=target,
            )
        except ReprogridError as error:
            write_readme(target, cell, record, bad_range, str(error))
            if has_more:
                scenario.leave_out(unread_by(whole, good, host, budget))
            cause = add_cause(context, target, cell, measured, scenario, good, budget)
            cuda.add_to(target, on_gpu)
            return Triage(record, bad_range, error, str(place), cause)
        written += [entry.name for entry in (folder / "bundle").iterdir()]
        output.move_into(target, folder / "bundle")
        # Without a budget, they are measured again for the project's ledger.
        is_reusable = budget.is_given and reduced.case.model is None and reduced.case.cell == sent
        unread = unread_by(reduced.case, good if reduced.summary.good else None, host, budget)
        scenario = ScenarioFolder(context, reduced.case, unread, reduced.summary.signature, place, mark)
        if is_reusable and bad_range:
            scenario.expect(bad_range)
        try:
            remeasure_expectations(
                context, scenario, cell, bad_range, measured if is_reusable else [], budget, target
            )
        except ReprogridError as error:
            host.observer.warn(f"the scenario may lack its 'fails' and 'passes': {error}")
        cause = add_cause(context, target, cell, measured, scenario, good, budget)
    cuda.add_to(target, on_gpu)
    output.mark_finished(target)
    return Triage(record, bad_range, replace(reduced.summary, bundle=str(target)), str(place), cause)
