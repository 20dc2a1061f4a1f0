"""What the bundle of a slowdown, or of a growth of peak memory, holds beyond any other."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reprogrid.bundle import packaging
from reprogrid.devices.sysfs import cpu
from reprogrid.execution.timing import amount, times
from reprogrid.ledger.comparison import Measure
from reprogrid.reports.markup import markdown_table
from reprogrid.scenario.cell import Cell
from reprogrid.verdict.speed import FLOORS, subject


@dataclass(frozen=True)
class Timed:
    """The two releases' figures for the bundle's own case, taken interleaved."""

    measure: Measure
    limit: float
    phases: tuple[str, ...]  # that an attempt must time to give such a figure

    def figures(self, calls: int = 1) -> tuple[float, float, float]:
        """The good release's, one that is halfway on a log scale, and the bad release's."""
        good, bad = (
            calls * statistics.median(each) for each in (self.measure.baseline, self.measure.candidate)
        )
        good = good or FLOORS[self.measure.phase]  # a leak's
        return good, math.sqrt(good * bad), bad


def settings(timed: Timed, good: Cell) -> dict[str, Any]:
    """What templates/interleaved.py reads."""
    measure, (before, _, after) = timed.measure, timed.figures()
    return {
        "phase": measure.phase,
        "threads": measure.threads,
        "limit": timed.limit,
        "than": good.release.version,
        "good": round(before, 7),
        "bad": round(after, 7),
        # Only of a CPU can repro.py tell whether its reader has the same.
        "processor": cpu(Path("/")).model if good.row.need.kind == "cpu" else None,
    }


def table(timed: Timed, releases: packaging.Releases) -> str:
    measure = timed.measure
    what, found = subject(measure.phase), measure.assessed(timed.limit)
    picks = (statistics.median, min, max)
    rows = [
        [releases[name][1].label, *(amount(pick(each), measure.phase) for pick in picks)]
        for name, each in (("good", measure.baseline), ("bad", measure.candidate))
    ]
    return markdown_table(["Release", f"Median {what}", "Least", "Most"], rows) + (
        f"\n\nThe ratio is {times(found.ratio, found.interval)}, "
        f"and {timed.limit:g} counts as this failure. "
        f"The releases ran interleaved for {len(measure.baseline)} rounds, in fresh processes."
    )


def commands(releases: packaging.Releases) -> str:
    lines, pythons = [], {}
    for name, (release, environment) in releases.items():
        install = packaging.install_commands(name, release, environment, name)
        lines += install or [f"# {name.upper()} is a Python that has {environment.label}."]
        pythons[name] = f"{name}/bin/python" if install else f'"${name.upper()}"'
    return "\n".join([*lines, f"{pythons['bad']} repro.py --against {pythons['good']}"])


ALONE = (
    "That measures both releases interleaved on your machine. Without `--against`, as below, "
    "`repro.py` measures one release and can only compare it with the figures above. "
    "It exits with 125 if another machine could account for the result."
)
