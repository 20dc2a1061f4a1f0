"""TensorFlow, from 1.13 on: a frozen GraphDef. Option: `outputs`; without it, the nodes that none reads."""

import importlib

from . import _checks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, List, Set

    from ..inference import Arrays, Context, Infer


def import_sdk() -> str:
    return str(importlib.import_module("tensorflow").__version__)


def load(context: "Context") -> "Infer":
    tf = importlib.import_module("tensorflow").compat.v1
    _checks.options(context, "tensorflow", {"outputs": _checks.NAMES})
    graph = tf.Graph()
    with open(context.model, "rb") as file, graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
    outputs = context.options.get("outputs") or _unread(graph)
    if not outputs:
        context.broken("the graph has no outputs; name them in the option 'outputs'")
    fetches = {name: _tensor(name) for name in ([outputs] if isinstance(outputs, str) else outputs)}
    tensors = {tensor.name for node in graph.get_operations() for tensor in node.outputs}
    for name in sorted(name for name in fetches if fetches[name] not in tensors):
        context.broken("the graph has no tensor '{}'. Correct the option outputs.".format(name))
    config = tf.ConfigProto(intra_op_parallelism_threads=context.threads, inter_op_parallelism_threads=1)
    session = tf.Session(graph=graph, config=config)
    # Without its CUDA libraries, TensorFlow warns and goes on with the CPU.
    has_gpu = any(device.device_type == "GPU" for device in session.list_devices())
    context.ran_on("cuda" if has_gpu else "cpu")
    checked = []  # type: List[Set[str]]

    def infer(feeds: "Arrays") -> "Arrays":
        given = {_tensor(name): array for name, array in feeds.items()}
        if set(given) not in checked:  # walking a large graph takes longer than an inference
            checked.append(set(given))
            _checks.inputs(context, given, tensors, _placeholders(graph, fetches.values(), given))
        return dict(session.run(fetches, given))

    return infer


def _unread(graph: "Any") -> "List[str]":
    nodes = [node for node in graph.get_operations() if node.type not in ("Const", "Placeholder")]
    return [node.name for node in nodes if node.outputs and not any(t.consumers() for t in node.outputs)]


def _placeholders(graph: "Any", outputs: "Iterable[str]", given: "Arrays") -> "List[str]":
    """Those that the outputs depend on. A tensor that is given stands for all that is behind it."""
    waiting, seen, found = list(outputs), set(), []
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen.add(name)
            node = graph.get_tensor_by_name(name).op
            found += [name] if node.type == "Placeholder" else []
            # A branch that is not taken needs no input.
            waiting += [] if name in given or node.type == "Merge" else [each.name for each in node.inputs]
    return found


def _tensor(name: str) -> str:
    return name if ":" in name else name + ":0"
