"""Every model format. Nothing else imports one."""

from pathlib import Path

from reprogrid.formats.base import ModelFormat
from reprogrid.formats.caffe.format import Caffe
from reprogrid.formats.litert.format import LiteRt
from reprogrid.formats.onnx.format import Onnx
from reprogrid.formats.torch.format import ExportedProgram, TorchScript
from reprogrid.formats.workload import Workload

FORMATS: list[ModelFormat] = [Onnx(), Caffe(), LiteRt(), TorchScript(), ExportedProgram()]

_OPAQUE = ModelFormat()


def format_for(model: str | Path) -> ModelFormat:
    suffix = Path(model).suffix.lower()
    return next((each for each in FORMATS if suffix in each.suffixes), _OPAQUE)


def format_of(workload: Workload) -> ModelFormat:
    """Of its model. With none, it has no references, and no weights to move."""
    return format_for(workload.files.get("model", ""))


def companions(model: Path) -> set[str]:
    return format_for(model).companions(model)
