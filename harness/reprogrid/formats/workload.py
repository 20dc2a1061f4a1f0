"""What an attempt runs, with every path resolved."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from reprogrid.scenario.model import Row

Step = dict[str, str]  # tensor name -> .npy file
Precision = Literal["half", "single", "double"]


class Output(Struct, frozen=True):
    """What a model declares of one of its outputs. None stands for whatever it leaves open."""

    name: str
    dtype: str | None = None  # numpy's name, "str", or one such as "bfloat16"; of a sequence, its elements'
    shape: tuple[int | None, ...] | None = None  # of a plain tensor only
    kind: Literal["tensor", "sequence", "map", "optional"] = "tensor"


class Workload(Struct, frozen=True, kw_only=True):
    key: str  # changes with the content
    folder: Path
    script: str | None = None
    files: dict[str, str] = {}  # by their keys in the scenario: model, weights, inputs, expected
    inputs: tuple[Step, ...] = ()
    expected: tuple[Step, ...] | None = None
    declared: tuple[Output, ...] = ()
    precision: Precision = "single"  # half if any float in the model is, double if all are

    @property
    def outputs(self) -> tuple[tuple[str, int | None], ...]:
        """Names and ranks, where the model declares them."""
        return tuple((each.name, None if each.shape is None else len(each.shape)) for each in self.declared)

    @property
    def tolerance(self) -> float | None:
        """The default for this model."""
        from reprogrid.verdict.compare import HALF_TOLERANCE

        return HALF_TOLERANCE if self.precision == "half" else None

    def tolerance_for(self, row: Row) -> float | None:
        return self.tolerance if row.tolerance is None else row.tolerance

    @property
    def reads(self) -> set[str]:
        """What a container must mount. A model's external data lies beside it."""
        arrays = {str(Path(file).parent) for step in self.inputs for file in step.values()}
        places = [Path(file) for file in self.files.values()]
        beside = [Path(file).parent for key, file in self.files.items() if key in ("model", "script")]
        return arrays | {str(path.resolve()) for path in places} | {str(path) for path in [*beside, *places]}
