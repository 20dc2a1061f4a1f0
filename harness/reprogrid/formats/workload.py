"""What an attempt runs, with every path resolved."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Step = dict[str, str]  # tensor name -> .npy file
Precision = Literal["half", "single", "double"]


class Output(Struct, frozen=True):
    """What a model declares of one of its outputs. None stands for whatever it leaves open."""

    name: str
    dtype: str | None = None  # numpy's name, "str", or one such as "bfloat16"; of a sequence, its elements'
    shape: tuple[int | None, ...] | None = None  # of a plain tensor only
    kind: Literal["tensor", "sequence", "map", "optional"] = "tensor"
    rounded_to: str | None = None  # the model's own type, such as "bfloat16", where `dtype` carries it


class Reference(Struct, frozen=True):
    """What outputs are compared with, and where that came from."""

    expected: tuple[Step, ...] | None
    by: tuple[str, ...] = ()
    why_none: str = ""

    @property
    def name(self) -> str:
        return " and ".join(self.by) if self.expected else f"none: {self.why_none}"


class Workload(Struct, frozen=True, kw_only=True):
    key: str  # changes with the content
    folder: Path
    script: str | None = None
    command: tuple[str, ...] = ()
    recompiles: bool = False  # what its environment compiled will not do, so each attempt runs `compile`
    files: dict[str, str] = {}  # by their keys in the scenario: model, weights, inputs, expected
    inputs: tuple[Step, ...] = ()
    expected: tuple[Step, ...] | None = None
    declared: tuple[Output, ...] = ()
    precision: Precision = "single"  # half if any float in the model is, double if all are
    synthetic: bool = False  # its inputs were, since none were given
    quantised: bool = False  # it has a quantised operator or weights
    random: bool = False  # it draws random numbers
    # Inputs at other sizes or for other branches, which a comparison of two builds adds. They may not fit.
    further: tuple[Step, ...] = ()
    branches: dict[str, tuple[int, ...]] = {}  # each that `inputs` do not take, and which of `further` do
    unfollowed: tuple[str, ...] = ()  # a sentence for each branch of which that is not known

    @property
    def reads(self) -> set[str]:
        """What a container must mount. A model's external data lies beside it."""
        arrays = {str(Path(file).parent) for step in (*self.inputs, *self.further) for file in step.values()}
        places = [Path(file) for file in self.files.values()]
        beside = [Path(file).parent for key, file in self.files.items() if key in ("model", "script")]
        return arrays | {str(path.resolve()) for path in places} | {str(path) for path in [*beside, *places]}
