"""ONNX's own evaluator, written in numpy. It serves as one of the references."""

from . import _nesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List

    from ..inference import Arrays, Context, Infer


def import_sdk() -> str:
    import onnx.reference

    return str(onnx.__version__)


def load(context: "Context") -> "Infer":
    import onnx.reference

    model = onnx.load(context.model)
    evaluator = onnx.reference.ReferenceEvaluator(model)
    context.ran_on("cpu")
    containers = {each.name: _layers(each.type) for each in model.graph.input if _layers(each.type)}
    absent = {each.name: None for each in model.graph.input if each.type.HasField("optional_type")}

    def infer(feeds: "Arrays") -> "Arrays":
        given = dict(absent, **_nesting.nested(feeds, containers))
        return dict(zip(evaluator.output_names, evaluator.run(None, given)))

    return infer


def _layers(declared: "Any") -> "List[str]":
    if declared.HasField("map_type"):
        return ["map(string" if declared.map_type.key_type == 8 else "map(int64"]
    if declared.HasField("optional_type"):
        return _layers(declared.optional_type.elem_type)
    return ["seq"] + _layers(declared.sequence_type.elem_type) if declared.HasField("sequence_type") else []
