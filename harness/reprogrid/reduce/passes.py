"""The passes that apply to a case, in the order that shrinks it fastest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from reprogrid.formats.caffe import prototxt
from reprogrid.formats.caffe.prototxt import Prototxt
from reprogrid.formats.case import Case
from reprogrid.formats.onnx import cuts, rewiring, shapes
from reprogrid.formats.onnx.graph import Graph
from reprogrid.reduce.problem import Pass, greedy, in_chunks


def model_passes(case: Case) -> list[Pass[Case]]:
    if isinstance(case.model, Graph):
        return [
            _greedy(cuts.slices),
            _greedy(rewiring.chains),
            _in_chunks(lambda graph: graph.nodes, cuts.without),
            _greedy(cuts.fewer_outputs),
            _in_chunks(rewiring.bypassable, rewiring.bypass),
            _greedy(rewiring.other_operands),
            _greedy(rewiring.branches),
            _greedy(rewiring.inside_subgraphs),
            _in_chunks(lambda graph: range(len(graph.steps)), cuts.without_steps),
            _greedy(shapes.smaller),
        ]
    if isinstance(case.model, Prototxt):
        return [_greedy(prototxt.shorter), _in_chunks(prototxt.removable, prototxt.without)]
    return []


def smaller_params(case: Case) -> Iterator[Case]:
    for name, value in case.cell.params.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            for lower in _towards_one(value):
                yield replace(case, cell=structs.replace(case.cell, params=case.cell.params | {name: lower}))


def fewer_iterations(case: Case) -> Iterator[Case]:
    row = case.cell.row
    for lower in _towards_one(row.iterations or 1):
        yield replace(case, cell=structs.replace(case.cell, row=structs.replace(row, iterations=lower)))


def _towards_one(value: float) -> list[int]:
    """Whole numbers nearer to 1, boldest first. Zero is left out: it tends to fail for reasons of its own."""
    gap = int(abs(value)) - 1 + (value != int(value))
    sign, steps = (1 if value > 0 else -1), []
    while gap > 0:
        steps.append(gap)
        gap //= 2
    top = int(abs(value)) + (value != int(value))
    return [sign * (top - step) for step in steps]


def _greedy(candidates: Callable[[Any], Iterable[Any]]) -> Pass[Case]:
    return greedy(lambda case: (_with(case, model) for model in candidates(case.model)))


def _in_chunks(
    items: Callable[[Any], Sequence[Any]], without: Callable[[Any, Sequence[Any]], Any]
) -> Pass[Case]:
    return in_chunks(
        lambda case: items(case.model), lambda case, chunk: _with(case, without(case.model, chunk))
    )


def _with(case: Case, model: Graph | Prototxt | None) -> Case | None:
    return (
        None
        if model is None or (isinstance(model, Graph) and not model.nodes)
        else replace(case, model=model)
    )
