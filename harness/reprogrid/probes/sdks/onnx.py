"""ONNX's own evaluator, written in numpy. It serves as one of the references."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..inference import Context, Infer


def import_sdk() -> str:
    import onnx.reference

    return str(onnx.__version__)


def load(context: "Context") -> "Infer":
    import onnx.reference

    evaluator = onnx.reference.ReferenceEvaluator(onnx.load(context.model))
    context.ran_on("cpu")
    return lambda feeds: dict(zip(evaluator.output_names, evaluator.run(None, feeds)))
