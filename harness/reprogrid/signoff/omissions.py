"""What a sign-off did not compare. Its reader is told this first."""

from collections.abc import Iterable, Iterator

from reprogrid.signoff.comparison import is_wanted
from reprogrid.signoff.evidence import PairEvidence
from reprogrid.signoff.parts import left_out
from reprogrid.signoff.result import Finding, Omission
from reprogrid.signoff.rules import Ruling
from reprogrid.support.text import one_line
from reprogrid.verdict.verdicts import RANDOM_ERROR
from reprogrid.workloads.registry import kind_of

_SYNTHETIC = (
    "Synthetic inputs were used. To test real ones, put NAME.npz, inputs.npz, NAME.npy or ONNX's "
    "test_data_set_* folders beside NAME.onnx"
)


def omissions(ruled: Iterable[tuple[tuple[PairEvidence, Ruling], Finding]]) -> tuple[Omission, ...]:
    labels: dict[str, dict[str, None]] = {}
    for (evidence, ruling), finding in ruled:
        for cause in _causes(evidence, ruling, finding):
            labels.setdefault(cause, {})[finding.label] = None
    causes = sorted(labels, key=lambda each: each == _SYNTHETIC)
    return tuple(Omission(cause=each, labels=tuple(labels[each])) for each in causes)


def sentence(omission: Omission) -> str:
    return f"{', '.join(omission.labels)}: {omission.cause}."


def _causes(evidence: PairEvidence, ruling: Ruling, finding: Finding) -> Iterator[str]:
    row, comparison = evidence.pair.candidate.row, ruling.comparison
    if finding.outcome == "not-compared":
        yield "Neither build can load the model"
    elif finding.outcome == "not-measured":
        said = finding.detail or finding.candidate.summary or finding.baseline.summary
        # A message that begins with the model's name would make a cause of each model.
        said = said.removeprefix(f"{'/'.join(finding.scenario.split('/')[-2:])}: ")
        yield f"Not measured: {one_line(said, 240).rstrip('.') or 'there is no current record'}"
    elif comparison is None and is_wanted(ruling, evidence):
        yield "Both builds agree with the reference, but they have not run side by side"
    elif comparison is None and row.is_regression_test:
        yield "Not compared or timed, since it does not run on both builds"
    if comparison is None or comparison.candidate.verdict != "pass":
        return
    if comparison.made_up:
        yield _SYNTHETIC
    figures = finding.comparison.figures if finding.comparison else ()
    for unseen in [each for each in figures if each.change == "not compared"]:
        if unseen.phase == "warm-inference":
            yield "The cache was too busy to time it closely with its data in there, so its mean time decided"
        else:
            yield f"The cores were too busy to time it closely on {unseen.threads} threads, so one decided"
    is_timed = any(each.phase in ("inference", "run") for each in figures)
    if (
        is_timed
        and row.need.kind == "cpu"
        and row.threads != 1
        and all(each.threads == 1 for each in figures)
    ):
        yield "It was timed on one core, which cannot show a loss of parallelism"
    yield from comparison.left_out
    parts = comparison.parts or ()
    yield from (each.rstrip(".") for each in left_out(parts))
    has_results = any(each.was_compared and each.kind != "ending" for each in parts)
    if not (comparison.outputs or has_results or kind_of(row).is_probed):
        yield "It printed, wrote and kept no result, so only how it ends was compared"
    for each in comparison.outputs:
        if each.result == "ignored":
            yield f"The scenario ignores the output {each.name}"
        elif (
            each.result == "within-noise" and (each.noise is None or each.noise >= RANDOM_ERROR) and not parts
        ):
            yield f"The output {each.name} varies from run to run, so only its distribution was compared"
