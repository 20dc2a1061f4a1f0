"""Take nodes out. What they produced is fed in as recorded, and what they consumed comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnx import numpy_helper

from reprogrid.formats.onnx.declared import as_tensor, is_plain
from reprogrid.formats.onnx.graph import Graph, Node, weight_size
from reprogrid.formats.onnx.sizes import least
from reprogrid.formats.onnx.synthetic_inputs import can_synthesise, plain
from reprogrid.verdict.arrays import Array

_NODE_COST = 20_000  # about as long to load as this many bytes of weights


def keep(graph: Graph, nodes: Sequence[Node]) -> Graph | None:
    """The graph with only these nodes. The recorded tensors stay true, so no reference need run."""
    written = {name for node in nodes for name in node.writes}
    read = dict.fromkeys(name for node in nodes for name in node.reads)
    was_read = {name for node in graph.nodes for name in node.reads}
    outputs = [name for name in graph.outputs if name in written or (name in read and name in graph.steps[0])]
    outputs += [
        n for node in nodes for n in node.writes if n in was_read and n not in read and n not in outputs
    ]
    if not outputs:
        return None
    weights = {name: graph.weights[name] for name in read if name in graph.weights}
    sparse = {tensor.values.name for tensor in graph.shell.graph.sparse_initializer}
    steps: list[dict[str, Array]] = [{} for _ in graph.steps]
    varying = _depends_on_inputs(graph)
    for name in read:
        if name in written or name in weights or name in sparse:
            continue
        if not (arrays := graph.arrays(name) or _synthetic(graph, name)):
            return None
        if name in varying:
            for step, array in zip(steps, arrays, strict=True):
                step[name] = array
        else:  # optimisers treat constants differently, so a constant stays one
            weights[name] = numpy_helper.from_array(arrays[0], name)
    return replace(graph, nodes=tuple(nodes), weights=weights, steps=tuple(steps), outputs=tuple(outputs))


def all_nodes(graph: Graph) -> Sequence[Node]:
    return graph.nodes


def without(graph: Graph, dropped: Sequence[Node]) -> Graph | None:
    return keep(graph, [node for node in graph.nodes if node not in dropped])


def slices(graph: Graph) -> Iterator[Graph | None]:
    """Cut from the front and the back at once, trying the slices that are cheapest to run first.

    Halving from one end would start with the largest candidates, and most of the time goes there.
    """
    total = len(graph.nodes)
    costs = [
        _NODE_COST + sum(weight_size(graph.weights[name]) for name in node.reads if name in graph.weights)
        for node in graph.nodes
    ]
    spans = {
        (start, min(total, start + size))
        for size in (total // 8, total // 4, total // 2)
        if size >= 6
        for start in range(0, total - size // 2, size // 2)
    }
    for start, end in sorted(spans, key=lambda span: (sum(costs[span[0] : span[1]]), span)):
        yield keep(graph, graph.nodes[start:end])


def fewer_outputs(graph: Graph) -> Iterator[Graph | None]:
    """Each output alone, with just the nodes that lead to it."""
    for name in graph.outputs if len(graph.outputs) > 1 else ():
        yield pruned(replace(graph, outputs=(name,)))


def pruned(graph: Graph) -> Graph | None:
    """Without the nodes, weights and inputs that lead to no output. None if no node does."""
    needed = set(graph.outputs)
    nodes = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.writes):
            nodes.append(node)
            needed.update(node.reads)
    if not nodes:
        return None
    return replace(
        graph,
        nodes=tuple(reversed(nodes)),
        weights={name: tensor for name, tensor in graph.weights.items() if name in needed},
        steps=tuple({name: array for name, array in step.items() if name in needed} for step in graph.steps),
    )


def all_steps(graph: Graph) -> Sequence[int]:
    return range(len(graph.steps))


def without_steps(graph: Graph, dropped: Sequence[int]) -> Graph | None:
    kept = [number for number in range(len(graph.steps)) if number not in dropped]
    if not kept:
        return None
    values = tuple(graph.values[number] for number in kept) if graph.values else None
    return replace(graph, steps=tuple(graph.steps[number] for number in kept), values=values)


def _depends_on_inputs(graph: Graph) -> set[str]:
    varying = set(graph.steps[0])
    for node in graph.nodes:
        if varying.intersection(node.reads):
            varying.update(node.writes)
    return varying


def _synthetic(graph: Graph, name: str) -> list[Array] | None:
    """Where no reference can run the model, there is nothing recorded; a crash seldom minds."""
    if graph.values is not None or name not in graph.types:
        return None
    tensor = as_tensor(graph.types[name])
    if not (can_synthesise(tensor) and tensor.dtype is not None and is_plain(tensor.dtype)):
        return None
    return [plain([tensor], least([tensor]))[name]] * len(graph.steps)
