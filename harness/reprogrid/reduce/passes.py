"""The passes that apply to a case, in the order that shrinks it fastest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from reprogrid.formats.editor import Greedy, Guided, InChunks
from reprogrid.reduce.guided import CaseShrinking
from reprogrid.reduce.predicate import Predicate
from reprogrid.reduce.problem import Pass, greedy, in_chunks
from reprogrid.workloads.case import Case


def passes_for(case: Case, predicate: Predicate) -> list[Pass[Case]]:
    own = [] if case.model is None else [_lifted(each, predicate) for each in case.editor.passes]
    return own if case.is_code else [*own, greedy(_fewer_iterations)]


def smaller_params(case: Case) -> Iterator[Case]:
    for name, value in case.cell.params.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            for lower in _towards_one(value):
                yield replace(case, cell=structs.replace(case.cell, params=case.cell.params | {name: lower}))


def _fewer_iterations(case: Case) -> Iterator[Case]:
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


def _lifted(model_pass: Greedy[Any] | InChunks[Any] | Guided[Any], predicate: Predicate) -> Pass[Case]:
    """A format's pass over models, as a pass over cases."""
    if isinstance(model_pass, Guided):
        return lambda problem: model_pass.search(CaseShrinking(problem, predicate))
    if isinstance(model_pass, Greedy):
        return greedy(lambda case: (_with(case, model) for model in model_pass.candidates(case.model)))
    return in_chunks(
        lambda case: model_pass.items(case.model),
        lambda case, chunk: _with(case, model_pass.without(case.model, chunk)),
    )


def _with(case: Case, model: object | None) -> Case | None:
    return None if model is None else replace(case, model=model)
