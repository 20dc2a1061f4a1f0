from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.formats.base import Checked, ModelFormat, ReferenceSdk

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Arrays


class TorchScript(ModelFormat):
    name = "TorchScript"
    suffixes: tuple[str, ...] = (".pt", ".pth", ".ts", ".jit", ".torchscript")
    references = (ReferenceSdk("torch", {"optimize": False}, timeout=300),)

    def companions(self, model: Path) -> set[str]:
        """A project's own probe may take any checkpoint with these suffixes."""
        return {name for name in super().companions(model) if (model.parent / name).is_file()}

    def check(
        self, model: Path, inputs: "Sequence[Arrays]", expected: "Sequence[Arrays]", shown: Mapping[str, str]
    ) -> Checked:
        from reprogrid.formats.torch.archive import check_script

        return check_script(model, inputs)


class ExportedProgram(TorchScript):
    name = "torch.export"
    suffixes = (".pt2",)
    makes_inputs = True
    inputs_version = 2

    def check(
        self, model: Path, inputs: "Sequence[Arrays]", expected: "Sequence[Arrays]", shown: Mapping[str, str]
    ) -> Checked:
        from reprogrid.formats.torch.archive import check_program

        return check_program(model, inputs, expected, shown)
