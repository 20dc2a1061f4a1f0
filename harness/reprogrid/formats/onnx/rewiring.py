"""Take nodes out of the middle, where no cut reaches: join their ends, or pick one branch of an If."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from onnx import GraphProto, NodeProto, TensorProto, helper

from reprogrid.formats.onnx.cuts import pruned
from reprogrid.formats.onnx.graph import Graph, Node, declaration
from reprogrid.formats.onnx.walk import subgraphs


def bypassable(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if _like_inputs(graph, node)]


def bypass(graph: Graph, nodes: Sequence[Node], choice: int = 0) -> Graph | None:
    """Let whatever read each node's output read its input instead."""
    renamed: dict[str, str] = {}
    for node in nodes:
        source = _like_inputs(graph, node)[choice]
        renamed[node.writes[0]] = renamed.get(source, source)
    kept = tuple(_renamed(node, renamed) for node in graph.nodes if node not in nodes)
    outputs = tuple(dict.fromkeys(renamed.get(name, name) for name in graph.outputs))
    written = {name for node in kept for name in node.writes}
    outputs = tuple(name for name in outputs if name in written or name in graph.outputs)
    return pruned(replace(graph, nodes=kept, outputs=outputs, values=None)) if outputs else None


def chains(graph: Graph) -> Iterator[Graph | None]:
    """Bypass a whole run of nodes that each have one input and feed only the next, longest first."""
    runs: list[list[Node]] = []
    ends: dict[str, list[Node]] = {}
    for node in bypassable(graph):
        if len(node.reads) == 1:
            if (run := ends.pop(node.reads[0], None)) is None:
                runs.append(run := [])
            run.append(node)
            ends[node.writes[0]] = run
    for run in sorted(runs, key=len, reverse=True):
        if len(run) > 2:
            yield bypass(graph, run)


def other_operands(graph: Graph) -> Iterator[Graph | None]:
    """Keep the second branch of a sum or product in place of the first."""
    for node in graph.nodes:
        for choice in range(1, len(_like_inputs(graph, node))):
            yield bypass(graph, [node], choice)


def branches(graph: Graph) -> Iterator[Graph | None]:
    """Replace an If by one of its branches; along a chain of nested ones, by a branch far down it."""
    for node in graph.nodes:
        for name in ("then_branch", "else_branch") if node.proto.op_type == "If" else ():
            deeper: list[Graph] = []
            current, ifs = graph, [node]
            while ifs:
                current, inlined = _inlined(current, ifs[0], name)
                deeper.append(current)
                ifs = [each for each in inlined if each.proto.op_type == "If"]
            depth = len(deeper)
            while depth:
                yield pruned(deeper[depth - 1])
                depth //= 2


def _like_inputs(graph: Graph, node: Node) -> list[str]:
    """The inputs that have the type and shape of the node's one output."""
    if len(node.writes) != 1 or (wanted := _form(graph, node.writes[0])) is None:
        return []
    return [
        name
        for name in dict.fromkeys(node.proto.input)
        if name not in graph.weights and _form(graph, name) == wanted
    ]


def _form(graph: Graph, name: str) -> object:
    if graph.values is not None and (arrays := graph.arrays(name)):
        return [(array.dtype, array.shape) for array in arrays]
    return declaration(graph, name).type.SerializeToString() or None


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    if not any(name in names for name in node.reads):
        return node
    copy = NodeProto.FromString(node.key)
    _rename(copy, names)
    return Node(copy)


def _rename(node: NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    for body in subgraphs(node):
        for inner in body.node:
            _rename(inner, names)


def _inlined(graph: Graph, node: Node, branch: str) -> tuple[Graph, list[Node]]:
    body = next(attribute.g for attribute in node.proto.attribute if attribute.name == branch)
    names = _names_outside(graph, node, body)
    inlined = []
    for inner in body.node:
        copy = NodeProto.FromString(inner.SerializeToString())
        _rename(copy, names)
        copy.output[:] = [names.get(name, name) for name in copy.output]
        inlined.append(Node(copy))
    for result, outer in zip(body.output, node.proto.output, strict=True):
        # A result that is a weight, or is given twice, has no node of its own to rename.
        if outer and (source := names.get(result.name, result.name)) != outer:
            inlined.append(Node(helper.make_node("Identity", [source], [outer])))
    place = graph.nodes.index(node)
    nodes = (*graph.nodes[:place], *inlined, *graph.nodes[place + 1 :])
    weights = dict(graph.weights)
    for tensor in body.initializer:
        weight = TensorProto.FromString(tensor.SerializeToString())
        weight.name = names[tensor.name]
        weights[weight.name] = weight
    return replace(graph, nodes=nodes, weights=weights, values=None), inlined


def _names_outside(graph: Graph, node: Node, body: GraphProto) -> dict[str, str]:
    """What a branch's tensors are called once inlined. Other subgraphs may use the same names."""
    taken = {*graph.weights, *graph.steps[0], *graph.types, *node.writes}
    taken.update(name for other in graph.nodes if other is not node for name in other.defines)
    written = [name for inner in body.node for name in inner.output if name]
    own = [*written, *(tensor.name for tensor in body.initializer)]
    names = {}
    for name in own:
        fresh = name
        while fresh in taken or (fresh != name and fresh in own):
            fresh += "_"
        taken.add(fresh)
        names[name] = fresh
    results = zip(body.output, node.proto.output, strict=True)
    return names | {inner.name: outer for inner, outer in results if outer and inner.name in written}
