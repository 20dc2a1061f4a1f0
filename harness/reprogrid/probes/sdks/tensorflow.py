"""TensorFlow, from 1.13 on: a frozen GraphDef. Option: `outputs`; without it, the nodes that none reads."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List

    from ..inference import Arrays, Context, Infer


def import_sdk() -> str:
    return str(importlib.import_module("tensorflow").__version__)


def load(context: "Context") -> "Infer":
    tf = importlib.import_module("tensorflow").compat.v1
    for name in set(context.options) - {"outputs"}:
        context.broken("the tensorflow probe does not take the option " + name)
    graph = tf.Graph()
    with open(context.model, "rb") as file, graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
    outputs = context.options.get("outputs") or _unread(graph)
    if not outputs:
        context.broken("the graph has no outputs; name them in the option 'outputs'")
    fetches = {name: _tensor(name) for name in ([outputs] if isinstance(outputs, str) else outputs)}
    config = tf.ConfigProto(intra_op_parallelism_threads=context.threads, inter_op_parallelism_threads=1)
    session = tf.Session(graph=graph, config=config)
    # Without its CUDA libraries, TensorFlow warns and goes on with the CPU.
    has_gpu = any(device.device_type == "GPU" for device in session.list_devices())
    context.ran_on("cuda" if has_gpu else "cpu")

    def infer(feeds: "Arrays") -> "Arrays":
        return dict(session.run(fetches, {_tensor(name): array for name, array in feeds.items()}))

    return infer


def _unread(graph: "Any") -> "List[str]":
    nodes = [node for node in graph.get_operations() if node.type not in ("Const", "Placeholder")]
    return [node.name for node in nodes if node.outputs and not any(t.consumers() for t in node.outputs)]


def _tensor(name: str) -> str:
    return name if ":" in name else name + ":0"
