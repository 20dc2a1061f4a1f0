"""The onnx package is slow to import, so only the methods that a warm run never calls import it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from reprogrid.formats.base import Checked, ModelFormat, ReferenceSdk
from reprogrid.formats.onnx.external_data import locations

if TYPE_CHECKING:
    from reprogrid.formats.onnx.editor import OnnxEditor
    from reprogrid.verdict.arrays import Arrays

_EVALUATOR = ReferenceSdk("onnx", timeout=20, installed=True)  # in numpy, and too slow for large models
_ONNXRUNTIME = ReferenceSdk("onnxruntime", {"optimization": "none"})
_OPENVINO = ReferenceSdk("openvino")


class Onnx(ModelFormat):
    name = "ONNX"
    suffixes = (".onnx",)
    makes_inputs = True
    inputs_version = 4
    reads_example_folders = True
    names_its_files = True
    references = (_EVALUATOR, _ONNXRUNTIME, _OPENVINO)
    recorders = (_ONNXRUNTIME, _EVALUATOR, _OPENVINO)

    def companions(self, model: Path) -> set[str]:
        return locations(model)

    def companion_name(self, name: str, model: Path) -> str:
        return name

    def read(self, model: Path, path: Path, key: str, shown: str) -> "Sequence[Arrays]":
        from reprogrid.formats.onnx.examples import read

        return read(model, path, key, shown)

    def check(
        self, model: Path, inputs: "Sequence[Arrays]", expected: "Sequence[Arrays]", shown: Mapping[str, str]
    ) -> Checked:
        from reprogrid.formats.onnx.interface import check

        return check(model, inputs, expected, shown)

    def names(self, model: Path) -> set[str]:
        from reprogrid.formats.onnx.interface import load_model

        nodes = load_model(model, model.name).graph.node
        return {name for node in nodes for name in (node.name, *node.input, *node.output)}

    def multiplies_matrices(self, model: Path) -> bool:
        from reprogrid.formats.onnx.products import multiplies_matrices

        return multiplies_matrices(model)

    def widened(self, model: Path, target: Path) -> None:
        from reprogrid.formats.onnx.edges import write_widened

        write_widened(model, target)

    def nudged(self, model: Path, target: Path, seed: int) -> bool:
        from reprogrid.formats.onnx.nudge import nudged

        return nudged(model, target, seed)

    def derandomised(self, model: Path, target: Path) -> bool:
        from reprogrid.formats.onnx.randomness import derandomised

        return derandomised(model, target)

    def as_code(self, model: Path, *, stand_in: bool, quoted: str) -> str:
        from reprogrid.formats.onnx.as_code import as_code

        return as_code(model, stand_in=stand_in, quoted=quoted)

    def editor(self) -> "OnnxEditor":
        from reprogrid.formats.onnx.editor import OnnxEditor

        return OnnxEditor()
