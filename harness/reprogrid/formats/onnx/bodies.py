"""Take nodes out of the bodies of If, Loop and Scan, at any depth.

Nothing is recorded in there, so another tensor stands in for what a node wrote. The checker says
whether that still fits.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import onnx
from onnx import GraphProto, NodeProto, helper

from reprogrid.formats.onnx.cuts import pruned
from reprogrid.formats.onnx.graph import REFUSALS, Graph, Node, to_model
from reprogrid.formats.onnx.walk import subgraphs

Place = tuple[int, ...]  # a node, one of its bodies, a node in that, and so on


@dataclass(frozen=True)
class Inner:
    place: Place
    stand_in: str
    has_bodies: bool


def plain_nodes(graph: Graph) -> list[Inner]:
    """Without these, the nesting is as deep as before."""
    return [each for each in _inner_nodes(graph) if not each.has_bodies]


def nesting_nodes(graph: Graph) -> list[Inner]:
    return [each for each in _inner_nodes(graph) if each.has_bodies]


def replaced(graph: Graph, inner: Sequence[Inner]) -> Graph | None:
    stand_ins, nodes = {each.place: each.stand_in for each in inner}, list(graph.nodes)
    for number in {place[0] for place in stand_ins}:
        copy = NodeProto.FromString(nodes[number].key)
        _replace_within(copy, (number,), stand_ins, {})
        nodes[number] = Node(copy)
    return pruned(replace(graph, nodes=tuple(nodes), values=None))


def _inner_nodes(graph: Graph) -> list[Inner]:
    if not any(body for node in graph.nodes for body in subgraphs(node.proto)):
        return []
    model = to_model(graph, skeleton=True)
    with suppress(*REFUSALS):
        model = onnx.shape_inference.infer_shapes(model)
    return list(_walk(model.graph, (), {}, {}))


def _walk(
    body: GraphProto, place: Place, outer_forms: Mapping[str, bytes], outer_firsts: Mapping[bytes, str]
) -> Iterator[Inner]:
    """`firsts` has the earliest tensor of each type and shape, which depends on the least."""
    typed = (
        each
        for each in (*body.value_info, *body.input, *body.output)
        if each.type.tensor_type.HasField("shape")
    )
    forms = {**outer_forms, **{each.name: each.type.SerializeToString() for each in typed}}
    inputs = {forms[each.name]: each.name for each in reversed(body.input) if each.name in forms}
    firsts = {**inputs, **outer_firsts}
    for number, node in enumerate(body.node):
        nested = list(subgraphs(node))
        if place and len(node.output) == 1 and node.op_type != "Identity":
            form, own = forms.get(node.output[0], b""), list(filter(None, node.input))
            alike = [name for name in own if forms.get(name) == form] or filter(None, [firsts.get(form)])
            for name in [*alike, *own][:1]:
                yield Inner((*place, number), name, bool(nested))
        for index, inner in enumerate(nested):
            yield from _walk(inner, (*place, number, index), forms, firsts)
        for name in filter(forms.__contains__, node.output):
            firsts.setdefault(forms[name], name)


def _replace_within(
    owner: NodeProto, place: Place, stand_ins: Mapping[Place, str], outer: Mapping[str, str]
) -> None:
    for index, body in enumerate(subgraphs(owner)):
        renamed, needed = dict(outer), {each.name for each in body.output}
        for number, node in enumerate(body.node):
            node.input[:] = [renamed.get(name, name) for name in node.input]
            if name := stand_ins.get(here := (*place, index, number)):
                renamed[node.output[0]] = renamed.get(name, name)
                # It stays only as a body's output, which must be written inside the body.
                node.CopyFrom(helper.make_node("Identity", [renamed[node.output[0]]], node.output[:]))
            else:
                _replace_within(node, here, stand_ins, renamed)
        for number in reversed(range(len(body.node))):
            if needed.intersection(body.node[number].output):
                needed.update(Node(body.node[number]).reads)
            else:
                del body.node[number]
        needed.update(each.name for each in body.input)
        for entries in (body.initializer, body.value_info):
            for number in reversed(range(len(entries))):
                if entries[number].name not in needed:
                    del entries[number]
