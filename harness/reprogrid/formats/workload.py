"""What an attempt runs, with every path resolved."""

from pathlib import Path

from msgspec import Struct

from reprogrid.scenario.model import Row

Step = dict[str, str]  # tensor name -> .npy file


class Workload(Struct, frozen=True, kw_only=True):
    key: str  # changes with the content
    folder: Path
    script: str | None = None
    files: dict[str, str] = {}  # by their keys in the scenario: model, weights, inputs, expected
    inputs: tuple[Step, ...] = ()
    expected: tuple[Step, ...] | None = None
    outputs: tuple[tuple[str, int | None], ...] = ()  # names and ranks, where the model declares them
    tolerance: float | None = None  # the default for this model

    def tolerance_for(self, row: Row) -> float | None:
        return self.tolerance if row.tolerance is None else row.tolerance

    @property
    def is_onnx(self) -> bool:
        return self.files.get("model", "").lower().endswith(".onnx")

    @property
    def reads(self) -> set[str]:
        """What a container must mount. A model's external data lies beside it."""
        arrays = {str(Path(file).parent) for step in self.inputs for file in step.values()}
        places = [Path(file) for file in self.files.values()]
        beside = [Path(file).parent for key, file in self.files.items() if key in ("model", "script")]
        return arrays | {str(path.resolve()) for path in places} | {str(path) for path in [*beside, *places]}
