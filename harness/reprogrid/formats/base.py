"""What a run needs to know of a model's format. A warm run imports this, so it imports no library."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reprogrid.formats.workload import Output, Precision

if TYPE_CHECKING:
    from reprogrid.formats.editor import Editor
    from reprogrid.verdict.arrays import Arrays


@dataclass(frozen=True)
class ReferenceSdk:
    """A built-in SDK whose newest release can compute a model's outputs."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)  # that make it as plain as it can be
    timeout: float = 120
    installed: bool = False  # it is a package in reprogrid's own Python, with a probe of the same name


@dataclass(frozen=True)
class Further:
    """As the fields of Workload have it."""

    steps: "Sequence[Arrays]" = ()
    branches: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    unfollowed: Sequence[str] = ()


@dataclass(frozen=True)
class Checked:
    inputs: "Sequence[Arrays]"  # those given, or else synthetic
    declared: tuple[Output, ...] = ()
    precision: Precision = "single"
    synthetic: bool = False
    quantised: bool = False
    random: bool = False
    needs_widening: bool = False  # the inputs and outputs are those of the copy that `widened` writes
    further: Callable[[], Further] = Further


class ModelFormat:
    """Each default suits a file that reprogrid cannot read. A format overrides what it knows better."""

    name = "opaque"
    suffixes: tuple[str, ...] = ()  # in lower case, with the dot
    makes_inputs = False  # `check` makes them up where none are given
    inputs_version = 0  # raised whenever the synthetic inputs change, which makes their records stale
    reads_example_folders = False  # `read` takes test_data_set_N/
    names_its_files = False  # an SDK opens nothing but the model and its `companions`
    references: tuple[ReferenceSdk, ...] = ()  # in the order in which they vote
    recorders: tuple[ReferenceSdk, ...] = ()  # those that compute a candidate's tensors, fastest first

    def companions(self, model: Path) -> set[str]:
        """The files that an SDK opens along with a model, relative to its folder. Some may not exist."""
        return {model.with_suffix(".bin").name}

    def companion_name(self, name: str, model: Path) -> str:
        """What a companion must be called once the model has been copied to this path."""
        return model.with_suffix(Path(name).suffix).name

    def read(self, model: Path, path: Path, key: str, shown: str) -> "Sequence[Arrays]":
        """The arrays of each inference, from what a scenario gives as "inputs" or "expected"."""
        from reprogrid.formats.arrays import read_steps

        return read_steps(path, shown)

    def check(
        self, model: Path, inputs: "Sequence[Arrays]", expected: "Sequence[Arrays]", shown: Mapping[str, str]
    ) -> Checked:
        """Raises BadInput unless the three fit together. `shown` names each file by its key in a scenario."""
        return Checked(inputs)

    def names(self, model: Path) -> set[str]:
        """The names of its nodes and tensors, which an SDK's messages may quote."""
        return set()

    def multiplies_matrices(self, model: Path) -> bool:
        """Whether it may have a convolution or a matrix product, which a GPU computes in TF32."""
        return True

    def widened(self, model: Path, target: Path) -> None:
        """Write a copy that takes and gives a wider type where the model has one that numpy lacks."""
        self.copy_model(model, target)

    def nudged(self, model: Path, target: Path, seed: int) -> bool:
        """Write a copy with each weight moved by about a rounding error. False if there is none to move."""
        return False

    def derandomised(self, model: Path, target: Path) -> bool:
        """Write a copy that reads its random numbers from a fixed table. False if some cannot be."""
        return False

    def editor(self) -> "Editor[Any] | None":
        """Without one, a reduction leaves the model as it is."""
        return None

    def as_code(self, model: Path, *, stand_in: bool, quoted: str) -> str:
        """Python that sets `model` to the bytes of such a file, with numpy as `np`. Raises NoLiteral.

        With `stand_in`, large weights may be drawn from `rng`. Names that `quoted` holds must stay.
        """
        from reprogrid.formats.literals import NoLiteral

        raise NoLiteral

    def copy_model(self, source: Path, target: Path) -> None:
        """With its companions, and with a plain file for each link."""
        shutil.copyfile(source, target)
        for name in self.companions(source):
            if is_inside(name) and (source.parent / name).is_file():
                copy = target.parent / self.companion_name(name, target)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.parent / name, copy)


def is_inside(companion: str) -> bool:
    return not Path(companion).is_absolute() and ".." not in Path(companion).parts
