"""The verdicts, the causes of an `error`, and what a comparison of two builds can find."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["reproduced", "different", "error", "pass", "blocked"]
# The build cannot be installed; it cannot be imported or fails its smoke test; the machine failed; the rest.
Cause = Literal["install", "start", "machine", "other"]

MEASURED: tuple[Verdict, ...] = ("reproduced", "different", "pass")
FAILED: tuple[Verdict, ...] = ("reproduced", "different")


RANDOM_ERROR = 0.25  # past this relative error between passing runs, single values say nothing
Drift = Literal["identical", "within-tolerance", "within-noise", "nearer", "drifted", "ignored", "no-numbers"]


class OutputComparison(Struct, frozen=True, kw_only=True):
    """One output of the candidate against the baseline's. Relative errors are ratios of root mean squares."""

    name: str
    result: Drift
    rule: str = ""
    detail: str = ""
    largest_error: float | None = None
    relative_error: float | None = None
    cosine: float | None = None  # the least of any row
    top_k_agreement: float | None = None  # the share of rows
    noise: float | None = None  # the largest relative error of a passing run
    reference: str | None = None
    baseline_error: float | None = None  # relative, against the reference
    candidate_error: float | None = None
