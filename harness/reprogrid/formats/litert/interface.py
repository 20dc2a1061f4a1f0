"""A LiteRT model's inputs and outputs: name them, and synthesise inputs that fit."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reprogrid.formats.arrays import is_npy, read_npy, read_steps
from reprogrid.formats.base import Checked
from reprogrid.formats.litert.graph import LiteRtGraph, LiteRtTensor, read_graph
from reprogrid.formats.random_inputs import Input, further, synthesise
from reprogrid.formats.workload import Output
from reprogrid.support.errors import BadInput, did_you_mean
from reprogrid.verdict.arrays import Array, Arrays

FREE_SIZE = 64  # for each free dimension but the first
_RANDOM = {"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}
_KEEP_VALUES = ("RESHAPE", "CAST", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE")
_NOT_IN_NUMPY = ("resource", "variant", "int4", "bfloat16", "unknown")


def read(model: Path, path: Path, key: str, shown: str) -> Sequence[Arrays]:
    """Under the tensors' names, also where the file has those of the model's signature."""
    graph = read_graph(model, model.name)
    names = [each.name for each in (graph.inputs if key == "inputs" else graph.outputs)]
    if len(names) == 1 and path.is_file() and is_npy(path):
        return [{names[0]: read_npy(path, shown)}]
    aliases = {alias: name for alias, name in graph.aliases.get(key, {}).items() if alias not in names}
    return [{aliases.get(n, n): array for n, array in step.items()} for step in read_steps(path, shown)]


def check(
    model: Path, inputs: Sequence[Arrays], expected: Sequence[Arrays], shown: Mapping[str, str]
) -> Checked:
    graph = read_graph(model, shown["model"])
    if not all(_fits(step, graph) for step in inputs):
        # OpenCV takes its channels first, so only the SDK's probe can tell whether these are wrong.
        return Checked(inputs)
    if expected and not inputs and graph.inputs:
        raise BadInput(f"{shown['expected']}: no random inputs will give these outputs", "Give 'inputs' too.")
    names = [each.name for each in graph.outputs]
    for name in sorted({name for step in expected for name in step} - set(names)):
        known = [*names, *graph.aliases.get("expected", ())]
        raise BadInput(f"{shown['expected']}: the model has no output '{name}'", did_you_mean(name, known))
    needed = [] if inputs else [_input(each, graph) for each in graph.inputs]
    return Checked(
        inputs or synthesise(needed, shown["model"]),
        # No shapes: the converter leaves stale ones wherever a shape depends on the data.
        tuple(Output(each.name, _dtype(each) or each.type) for each in graph.outputs),
        "half" if any(each.type in ("float16", "bfloat16") for each in graph.tensors) else "single",
        synthetic=bool(graph.inputs and not inputs),
        quantised=any(each.quantised for each in graph.tensors),
        random=bool(graph.kinds & _RANDOM),
        further=lambda: further(needed, shown["model"], has_branches="IF" in graph.kinds),
    )


def _fits(step: Arrays, graph: LiteRtGraph) -> bool:
    def fits(array: Array, tensor: LiteRtTensor) -> bool:
        sizes = zip(tensor.shape, array.shape, strict=False)
        return array.ndim == len(tensor.shape) and all(want in (-1, have) for want, have in sizes)

    return set(step) == {each.name for each in graph.inputs} and all(
        fits(step[each.name], each) for each in graph.inputs
    )


def _dtype(tensor: LiteRtTensor) -> str | None:
    return None if tensor.type in _NOT_IN_NUMPY else "str" if tensor.type == "string" else tensor.type


def _input(tensor: LiteRtTensor, graph: LiteRtGraph) -> Input:
    shape = tuple(size if size >= 0 else FREE_SIZE if axis else 1 for axis, size in enumerate(tensor.shape))
    free = tuple(axis for axis, size in enumerate(tensor.shape) if size < 0)
    return Input(tensor.name, _dtype(tensor), shape, _entries(tensor, graph), tensor.quantised, free)


def _entries(tensor: LiteRtTensor, graph: LiteRtGraph) -> int | None:
    same = {graph.tensors.index(tensor)}
    sizes: list[int] = []
    for each in graph.operators:
        if each.kind in _KEEP_VALUES and same & set(each.inputs[:1]):
            same |= set(each.outputs)
        elif each.kind == "GATHER" and same & set(each.inputs[1:2]):
            sizes += graph.tensors[each.inputs[0]].shape[each.axis :][:1]
        elif each.kind == "EMBEDDING_LOOKUP" and same & set(each.inputs[:1]):
            sizes += graph.tensors[each.inputs[-1]].shape[:1]
    return max(1, min(sizes)) if sizes else None
