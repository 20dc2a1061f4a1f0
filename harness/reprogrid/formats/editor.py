"""What a reduction needs to know of a model's format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from msgspec.structs import replace

from reprogrid.formats.workload import Workload
from reprogrid.runners.result import AttemptResult
from reprogrid.support import cache
from reprogrid.support.text import count
from reprogrid.verdict.arrays import Arrays
from reprogrid.verdict.identity import FailureId
from reprogrid.verdict.observation import Observation

M = TypeVar("M")  # a parsed model, which is never changed in place


@dataclass(frozen=True)
class Greedy(Generic[M]):
    """A pass that offers smaller models, boldest first. It starts over from the first that still fails."""

    candidates: Callable[[M], Iterable[M | None]]  # None is skipped


@dataclass(frozen=True)
class InChunks(Generic[M]):
    """A pass that takes out runs of items: halves, then quarters, and at last single ones."""

    items: Callable[[M], Sequence[Any]]
    without: Callable[[M, Sequence[Any]], M | None]  # None if that leaves no model


class Shrinking(Protocol[M]):
    """A reduction in progress, for a format that learns from runs what to try next."""

    @property
    def best(self) -> M: ...

    @property
    def kind(self) -> str:
        """Of the failure."""

    @property
    def has_good(self) -> bool:
        """Whether each candidate must also pass on another release."""

    @property
    def original(self) -> Observation: ...

    @property
    def report(self) -> str:
        """The words of the original's failure."""

    def first(self, candidates: Iterable[M | None]) -> int | None:
        """Adopt the first that still fails, and return its place."""

    def annotate(self, model: M) -> None:
        """Take this for the best. It runs just the same."""

    def watch(self, model: M, *, with_good: bool) -> tuple[AttemptResult, AttemptResult | None]:
        """Run it on the bad release, and perhaps on the good one, without adopting it."""

    def goes_back_if_erratic(self, earlier: M) -> bool:
        """If the best fails in only some fresh processes, though the original fails in all."""


@dataclass(frozen=True)
class Guided(Generic[M]):
    """A pass that steers the search itself."""

    search: Callable[[Shrinking[M]], None]


@dataclass(frozen=True)
class ChangedAnswer(Generic[M]):
    part: str
    message: str  # for the check that fails
    run: Callable[[M, bool], AttemptResult]  # with True, on the good release
    tolerance: float | None = None


class Editor(ABC, Generic[M]):
    unit = "node"  # what `size` counts
    passes: Sequence[Greedy[M] | InChunks[M] | Guided[M]] = ()  # in the order that shrinks it fastest
    keeps_own_checks = True  # with no good release, its passes cannot make a program's own check fail

    @abstractmethod
    def parse(self, workload: Workload) -> M | None:
        """None if this one cannot be edited."""

    @abstractmethod
    def size(self, model: M) -> int: ...

    @abstractmethod
    def listing(self, model: M) -> str:
        """The model as text, for a bundle's README."""

    @abstractmethod
    def write(self, model: M, original: Workload, folder: Path) -> Workload:
        """Write a candidate into an empty folder, as an attempt reads it."""

    def key(self, model: M) -> Hashable:
        """Equal for two candidates only if testing one answers for both."""
        return model

    def describe(self, model: M) -> str:
        return count(self.size(model), self.unit)

    def operations(self, model: M) -> list[str]:
        """What it asks of the SDK, in order, for a report's title: operators, layer types or calls."""
        return []

    def checked(self, model: M, *, strict: bool) -> M | None:
        """The model, with whatever a check infers. With `strict`, None if it is invalid."""
        return model

    # These are for a script, which decides for itself what to import and where to fail.

    def imports(self, model: M, later: Sequence[str]) -> list[str]:
        """The modules that may be imported ahead of it. The SDK imports those of `later` when it compiles."""
        return []

    def knows_its_failure(self, model: M) -> bool:
        """Whether `identity` can tell the place."""
        return True

    def identity(self, model: M, found: FailureId, seen: Observation) -> FailureId:
        """What was `found` in a run of that candidate, without what an edit may change."""
        return found

    def kept_inside(self, model: M, refused: Observation, *, may_drop: bool) -> Iterable[M]:
        """Versions that do what the sandbox refused in their own folder, or with `may_drop` not at all."""
        return ()

    def asserting(self, model: M, changed: ChangedAnswer[M]) -> Iterable[M]:
        """Versions that assert a value behind that answer."""
        return ()

    def finished(self, model: M) -> M:
        """As its reader gets it."""
        return model

    # The rest is for a format that has `recorders`. Without them, nothing knows the right outputs
    # of a candidate, so a wrong result is bundled with its model unchanged.

    def write_for_recording(
        self, model: M, original: Workload, folder: Path, *, by_reference: bool = False
    ) -> Workload:
        """Like `write`, but with every tensor that the passes need as an output.

        Unlike a release under test, one of the format's `recorders` reads every form of the format.
        """
        return self.write(model, original, folder)

    def with_one_inference(self, model: M) -> M:
        """With only the first inputs."""
        return model

    def with_tensors(self, model: M, tensors: Sequence[Arrays]) -> M:
        """The model with what a recorder computed in each inference."""
        return model

    def tensors(self, model: M) -> Sequence[Arrays] | None:
        """What was recorded, or None once a pass has made that untrue."""
        return None

    def expected(self, model: M) -> Sequence[Arrays] | None:
        """The outputs among the recorded tensors."""
        return self.tensors(model)


def candidate(original: Workload, model: Path) -> Workload:
    """The workload with another model file, and so without the original's expected outputs.

    It keeps the original's precision: a tighter tolerance would find failures that the original has not.
    """
    files = {key: file for key, file in original.files.items() if key != "expected"} | {"model": str(model)}
    return replace(
        original, key=cache.digest(str(model)), files=files, expected=None, further=(), branches={}
    )
