"""Every model format. Nothing else imports one."""

from pathlib import Path

from reprogrid.formats.base import ModelFormat
from reprogrid.formats.caffe.format import Caffe
from reprogrid.formats.litert.format import LiteRt
from reprogrid.formats.onnx.format import Onnx
from reprogrid.formats.script.format import ScriptFormat
from reprogrid.formats.torch.format import ExportedProgram, TorchScript
from reprogrid.formats.workload import Workload

FORMATS: list[ModelFormat] = [Onnx(), Caffe(), LiteRt(), TorchScript(), ExportedProgram()]

_OPAQUE = ModelFormat()
_SCRIPT = ScriptFormat()  # chosen by the scenario's key, since a script can have any suffix


def format_for(model: str | Path) -> ModelFormat:
    suffix = Path(model).suffix.lower()
    return next((each for each in FORMATS if suffix in each.suffixes), _OPAQUE)


def format_of(workload: Workload) -> ModelFormat:
    return _SCRIPT if workload.script else format_for(workload.files["model"])


def companions(model: Path) -> set[str]:
    return format_for(model).companions(model)
