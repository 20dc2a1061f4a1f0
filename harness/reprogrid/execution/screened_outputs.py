"""Judge a screened model's two passes, and compare the builds' outputs."""

from collections.abc import Hashable

from msgspec.structs import replace

from reprogrid.execution import recording
from reprogrid.execution.attempt import held_to, without_secrets_in
from reprogrid.execution.cell import CellResult, concluded
from reprogrid.execution.comparison import described_inputs
from reprogrid.execution.further import refusal, uncompared, with_further
from reprogrid.execution.host import Host
from reprogrid.execution.jobs import criteria, rules
from reprogrid.execution.reference import reference_of_cell
from reprogrid.execution.screened_model import Screened, Sifted, group_of
from reprogrid.execution.shared_attempt import Sighting
from reprogrid.ledger.comparison import Comparison
from reprogrid.runners.arrays import load_step
from reprogrid.runners.result import AttemptResult
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.drift import NoiseModel, compare_outputs
from reprogrid.verdict.judge import judge
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.verdicts import OutputComparison


def judge_passes(model: Sifted, host: Host) -> Screened | None:
    """None if the two passes differ, or the builds' outputs do. Its comparison has no measures yet."""
    steps, cell, workload = len(model.workload.inputs), model.builds[1], model.workload
    reference = reference_of_cell(cell, workload, host)
    known: dict[Hashable, AttemptResult] = {}

    def result(seen: Sighting) -> AttemptResult | None:
        progress = seen.progress
        if not seen.is_whole and (progress.finished or len(progress.dumps) >= steps):
            return None
        key = (
            seen.digest,
            progress.exception.get("stack"),
            progress.cut_short,
            progress.device,
            progress.precision,
        )
        if key not in known:
            outputs, observed = seen.outputs(), _observation(seen)
            if outputs:
                observed = held_to(reference, observed, enumerate(outputs[:steps], 1), cell, workload)
            digest = key[0] if seen.is_whole else ""
            known[key] = AttemptResult(
                observed, judge(observed, criteria(cell.row)), seen.device, (), tuple(outputs), digest
            )
        return known[key]

    passes = [
        (before, after) for both in model.passes if (before := result(both[0])) and (after := result(both[1]))
    ]
    ways = {tuple((each.judgement.verdict, each.judgement.signature) for each in both) for both in passes}
    unfit = {seen.unfit for both in model.passes for seen in both if seen.is_whole}
    if len(passes) < len(model.passes) or len(ways) > 1 or len(unfit) > 1:
        return None
    old, new = (
        _recorded(each, passes[0][side], reference.name, host) for side, each in enumerate(model.builds)
    )
    have_run = all(each.observation.ran_through for each in passes[0])
    if not have_run or (reference.expected and not all(each.passed for each in passes[0])):
        return Screened(old, new, None)
    # The copy without randomness, which a full comparison runs, matters only where anything differs.
    if workload.random and len(known) > 1:
        return None
    compared = [_compared(*both, model) for both in {tuple(map(id, both)): both for both in passes}.values()]
    if any(each.result == "drifted" for outputs in compared for each in outputs):
        return None
    baseline, candidate = (
        replace(
            each.record,
            verdict="pass",
            signature=None,
            summary="",
            uncompared=None,
            attempts=0,
            observations=(),
        )
        for each in (old, new)
    )
    comparison = Comparison(
        baseline=baseline,
        candidate=candidate,
        inputs=described_inputs(workload, with_further(workload, _kept(model))),
        made_up=workload.synthetic,
        left_out=(*workload.unfollowed, *(refusal(workload, each) for each in model.passes[0][0].unfit)),
        outputs=compared[0],
    )
    return Screened(old, new, comparison)


def _observation(seen: Sighting) -> Observation:
    said = seen.progress.reported()
    ending, reason = seen.progress.cut_short or ("exit", "")
    found = said.replace(
        ending=ending,
        reason=reason,
        phase="exit" if seen.is_whole else said.phase,
        exit_code=int(not seen.is_whole) if ending == "exit" else None,
        finished=seen.is_whole,
        log=said.python_stack,
    )
    return found if seen.is_whole else without_secrets_in(found)


def _compared(before: AttemptResult, after: AttemptResult, model: Sifted) -> tuple[OutputComparison, ...]:
    asked = rules(model.builds[0].row, model.workload)
    asked = asked.computed_in(before.observation.precision).computed_in(after.observation.precision)
    inputs = [] if before.outputs_digest == after.outputs_digest else list(map(load_step, model.whole.inputs))
    found = compare_outputs(after.outputs, before.outputs, NoiseModel(asked, inputs))
    return uncompared(model.workload, before.outputs, found, _kept(model))


def _kept(model: Sifted) -> list[int]:
    """The further inputs that the builds took."""
    return [each for each in range(len(model.workload.further)) if each not in model.passes[0][0].unfit]


def _recorded(cell: Cell, result: AttemptResult, reference: str, host: Host) -> CellResult:
    record = replace(
        recording.new_record(cell, host),
        environment=host.once(
            ("installed", cell.release.version, group_of(cell)),
            lambda: recording.installed(cell, host.setup(cell), host),
        ),
        reference=reference if result.outputs else None,
    )
    # All that a pass says is in our own words.
    found = concluded(record, [result], cell, str if result.passed else host.scrubber(cell))
    attempt = replace(found.record.observations[0], started="screened")
    return CellResult(replace(found.record, observations=(attempt,)), found.logs)
