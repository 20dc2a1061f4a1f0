"""What a sign-off did not compare. Its reader is told this first."""

from collections.abc import Iterable, Iterator

from reprogrid.signoff.comparison import is_wanted
from reprogrid.signoff.evidence import PairEvidence
from reprogrid.signoff.parts import left_out
from reprogrid.signoff.result import Finding
from reprogrid.signoff.rules import Ruling
from reprogrid.support.text import one_line
from reprogrid.verdict.verdicts import RANDOM_ERROR
from reprogrid.workloads.registry import kind_of

_REAL_INPUTS = (
    "To test real ones, put NAME.npz, inputs.npz, NAME.npy or ONNX's test_data_set_* folders "
    "beside NAME.onnx."
)


def not_compared(ruled: Iterable[tuple[tuple[PairEvidence, Ruling], Finding]]) -> Iterator[str]:
    synthetic = []
    for (evidence, ruling), finding in ruled:
        name, row, comparison = finding.label, evidence.pair.candidate.row, ruling.comparison
        if finding.outcome == "not-measured":
            said = (
                finding.detail
                or finding.candidate.summary
                or finding.baseline.summary
                or "it has no current record"
            )
            yield f"{name} was not measured: {one_line(said, 240)}"
        elif comparison is None and is_wanted(ruling, evidence):
            yield f"{name}: both builds agree with its reference, but they have not run side by side."
        elif comparison is None and row.is_regression_test:
            yield f"{name} was not compared or timed, since it does not run on both builds."
        if comparison is None or comparison.candidate.verdict != "pass":
            continue
        synthetic += [name] * comparison.made_up
        parts = comparison.parts or ()
        yield from (f"{name}: {each}" for each in left_out(parts))
        has_results = any(each.was_compared and each.kind != "ending" for each in parts)
        if not (comparison.outputs or has_results or kind_of(row).is_probed):
            yield f"{name} printed, wrote and kept no result, so only how it ends was compared."
        for each in comparison.outputs:
            if each.result == "ignored":
                yield f"{name}: the scenario ignores the output {each.name}."
            elif (
                each.result == "within-noise"
                and (each.noise is None or each.noise >= RANDOM_ERROR)
                and not parts
            ):
                yield f"{name}: {each.name} varies from run to run, so only its distribution was compared."
    if synthetic:
        yield f"Synthetic inputs were used for {', '.join(dict.fromkeys(synthetic))}. {_REAL_INPUTS}"
