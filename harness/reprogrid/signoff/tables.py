"""Two builds side by side, as tables and as the geometry of a plot."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reprogrid.execution.timing import amount, times
from reprogrid.signoff.result import ComparisonSummary, Figures
from reprogrid.support.text import count
from reprogrid.verdict.speed import FLOORS, INFERENCE_LIMIT
from reprogrid.verdict.verdicts import OutputComparison

_MOST_OUTPUTS = 40
_RESULTS = {"drifted": "changed", "nearer": "closer to reference", "no-numbers": "not compared"}
_TICKS = (0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 100, 1000, 10_000)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: frozenset[int] = frozenset()  # the rows that stand out


@dataclass(frozen=True)
class PlotRow:
    """One figure's rounds. Places run from 0 to 1 along the plot's axis."""

    name: str
    baseline: Sequence[float]
    candidate: Sequence[float]
    limit: float | None  # None if it lies off the plot
    is_worse: bool


@dataclass(frozen=True)
class Plot:
    """Each round as a multiple of the baseline's median, on a logarithmic axis."""

    strips: Sequence[PlotRow]
    ticks: Sequence[tuple[float, str]]


def tables(compared: ComparisonSummary) -> list[Table]:
    outputs = sorted(compared.outputs, key=lambda each: each.result != "drifted")
    header = [
        "output",
        "result",
        "largest error",
        "relative error",
        "baseline's rounding noise",
        "cosine similarity",
    ]
    rows = [_output_row(each) for each in outputs[:_MOST_OUTPUTS]]
    if more := outputs[_MOST_OUTPUTS:]:
        rows.append([f"{len(more)} more, in the JSON form", *[""] * 5])
    if all(each.noise is None for each in outputs):  # it is measured only to explain a difference
        for row in (header, *rows):
            del row[4]
    found = [
        Table(header, rows),
        Table(
            ["median (range)", "baseline", "candidate", "ratio (99% interval)", "rounds", "result"],
            list(map(_figures_row, compared.figures)),
        ),
    ]
    return [each for each in found if each.rows]


def screened_table(compared: Mapping[str, ComparisonSummary]) -> Table:
    """A row for each model, with the time of an inference on the fewest threads."""
    rows = []
    for name, each in compared.items():
        timed = next(figures for figures in each.figures if figures.phase == "inference")
        results = dict.fromkeys(_output_row(output)[1] for output in each.outputs)
        times_taken = (
            amount(statistics.median(side), "inference") for side in (timed.baseline, timed.candidate)
        )
        rows.append((name, ", ".join(results), *times_taken, each.inputs))
    return Table(("model", "outputs", "baseline", "candidate", "detail"), rows)


def plot(compared: ComparisonSummary) -> Plot | None:
    if not (
        measured := [
            each for each in compared.figures if each.baseline and min(*each.baseline, *each.candidate) > 0
        ]
    ):
        return None
    medians = [statistics.median(each.baseline) for each in measured]
    ratios = [
        value / median
        for each, median in zip(measured, medians, strict=True)
        for value in (*each.baseline, *each.candidate)
    ]
    low, high = min(0.5, *ratios) / 1.1, max(2, *ratios) * 1.1

    def place(ratio: float) -> float:
        return round(math.log(ratio / low) / math.log(high / low), 4)

    strips = [
        PlotRow(
            _name(each),
            [place(value / median) for value in each.baseline],
            [place(value / median) for value in each.candidate],
            place(each.limit) if each.limit < high else None,
            each.change == "worse",
        )
        for each, median in zip(measured, medians, strict=True)
    ]
    return Plot(strips, [(place(tick), f"{tick:g}×") for tick in _TICKS if low <= tick <= high])


def _output_row(output: OutputComparison) -> list[str]:
    numbers = [output.largest_error, output.relative_error, output.noise]
    cosine = "" if output.cosine is None else f"{output.cosine:.6f}"
    return [
        output.name,
        _RESULTS.get(output.result) or output.result.replace("-", " "),
        *("" if each is None else f"{each:.2g}" for each in numbers),
        cosine,
    ]


def _figures_row(figures: Figures) -> list[str]:
    def spread(values: Sequence[float]) -> str:
        picked = statistics.median(values), min(values), max(values)
        middle, least, most = (amount(each, figures.phase) for each in picked)
        unit = middle.partition(" ")[2]
        return f"{middle} ({least.removesuffix(f' {unit}')} to {most.removesuffix(f' {unit}')})"

    if figures.ratio is None:
        return [_name(figures), "", "", "", "0", figures.change]
    return [
        _name(figures),
        spread(figures.baseline),
        spread(figures.candidate),
        "" if figures.phase == "leak" else times(figures.ratio, figures.interval),
        str(len(figures.baseline)),
        _result(figures, figures.ratio),
    ]


def _result(figures: Figures, ratio: float) -> str:
    """A large ratio of two tiny figures would seem to contradict "no worse"."""
    floor = FLOORS[figures.phase]
    more = statistics.median(figures.candidate) - statistics.median(figures.baseline)
    if figures.change == "no worse" and ratio > INFERENCE_LIMIT and more < floor:
        return f"no worse: under {amount(floor, figures.phase)} more"
    return figures.change


def _name(figures: Figures) -> str:
    peaks = {"memory": "peak memory", "gpu-memory": "peak GPU memory", "leak": "leak in 1,000 inferences"}
    return (
        peaks.get(figures.phase) or f"{figures.phase.replace('-', ' ')}, {count(figures.threads, 'thread')}"
    )
