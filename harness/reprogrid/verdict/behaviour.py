"""All that one run of a command, a script or a notebook did, and how each part of it compares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from reprogrid.verdict.observation import Observation
from reprogrid.verdict.verdicts import Verdict

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Array

TestOutcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed"]
PartKind = Literal["ending", "test", "printed", "file", "value", "process", "inference"]
ANSWERS = ("printed", "file", "value")  # the kinds of part that hold one
PartOutcome = Literal[
    "same",
    "worse",  # a pass that is none any more, or an answer that changed
    "fixed",
    "still failing",
    "flaky",
    "varies",  # from run to run of the baseline, or by its nature, as a time does
    "new",  # only the candidate has it, and that is no harm
    "undecided",  # it differs, and only more runs can tell why
    "not compared",
]
# The next runs: of some tests alone, of the baseline alone with the first seed, or of both builds.
# A part that is worse in numbers alone needs a faster clock if those could be times.
Need = Literal["tests", "baseline", "same seed", "another seed", "faster clock"]


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # for pytest, which collects classes by their names

    outcome: TestOutcome
    message: str = ""
    seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    # How it ended. A suite in which a test fails is no pass, on any build.
    verdict: Verdict = "pass"
    summary: str = ""  # why it is no pass
    observation: Observation = field(default_factory=Observation)  # with the ending, exit code and signal
    seed: int = 0

    # By id. A file that could not be collected is an error, with its path as the id.
    tests: Mapping[str, TestResult] = field(default_factory=dict)
    only_tests: tuple[str, ...] = ()  # if it was told to run no others
    stdout: str = ""
    stderr: str = ""
    # What it made or changed: each one's name from the project's root, and a kept copy.
    files: Mapping[str, Path] = field(default_factory=dict)
    # A script's top-level variables: data as JSON has it, or the Path of a kept .npy or .csv file.
    values: Mapping[str, object] = field(default_factory=dict)
    # Child processes that died and a notebook's failed shell steps: each by a steady name, with how it ended.
    died: Mapping[str, str] = field(default_factory=dict)
    inferences: Path | None = None  # the folder in which the models that it ran were recorded

    loaded: frozenset[str] | None = None  # distributions, by canonical name. None if that was not seen
    versions: Mapping[str, str] = field(default_factory=dict)  # of every distribution in its environment
    places: tuple[str, ...] = ()  # paths that differ from run to run: its copy, environment and TMPDIR
    unobserved: Mapping[str, str] = field(default_factory=dict)  # what could not be observed, and why
    # By part, which of its numbers were seen to come from a clock.
    clock_readings: Mapping[str, "Array"] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class PartResult:
    # A test's id, `stdout:MAE`, `reports/frames.csv:mae_mm`, `variable:accuracy` or `encoder.onnx:embedding`.
    part: str
    kind: PartKind
    outcome: PartOutcome
    before: str = ""
    after: str = ""
    detail: str = ""  # a test's message, how far the numbers are off, or why it was not compared
    needs: Need | None = None  # if more runs could change the outcome. None in a finished comparison
    # By these, a waiver tells one failure or change of it from another.
    failure: str = ""  # how it fails on the candidate
    counts: tuple[int, int] = (0, 0)  # how often, and in how many runs
    size: float = 0  # how far its numbers moved, or the ratio of its costs
    digests: tuple[str, str, str] = ("", "", "")  # of the answers before and after, and of the latter's words

    @property
    def is_worse(self) -> bool:
        return self.outcome == "worse"

    @property
    def was_compared(self) -> bool:
        """Whether it is evidence about the candidate."""
        return self.outcome in ("same", "worse", "fixed")
