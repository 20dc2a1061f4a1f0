from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.formats.base import Checked, ModelFormat, ReferenceSdk

if TYPE_CHECKING:
    from reprogrid.verdict.arrays import Arrays


class LiteRt(ModelFormat):
    name = "LiteRT"
    suffixes = (".tflite",)
    makes_inputs = True
    inputs_version = 2
    names_its_files = True
    references = (ReferenceSdk("litert", {"kernels": "reference"}, timeout=300), ReferenceSdk("openvino"))

    def companions(self, model: Path) -> set[str]:
        return set()

    def read(self, model: Path, path: Path, key: str, shown: str) -> "Sequence[Arrays]":
        from reprogrid.formats.litert.interface import read

        return read(model, path, key, shown)

    def check(
        self, model: Path, inputs: "Sequence[Arrays]", expected: "Sequence[Arrays]", shown: Mapping[str, str]
    ) -> Checked:
        from reprogrid.formats.litert.interface import check

        return check(model, inputs, expected, shown)

    def names(self, model: Path) -> set[str]:
        from reprogrid.formats.litert.graph import read_graph

        return {each.name for each in read_graph(model, model.name).tensors}
