"""What the reducer shrinks: a cell's settings and, where it can be edited, its model."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from reprogrid.formats.arrays import load_step, save_steps
from reprogrid.formats.caffe import prototxt
from reprogrid.formats.caffe.prototxt import Prototxt
from reprogrid.formats.onnx import graph as onnx_graph
from reprogrid.formats.onnx.element_types import as_output
from reprogrid.formats.onnx.graph import Graph
from reprogrid.formats.workload import Workload
from reprogrid.scenario.cell import Cell
from reprogrid.support import cache
from reprogrid.support.text import count, decode


@dataclass(frozen=True, eq=False)
class Case:
    cell: Cell
    workload: Workload  # the scenario's own files, for these params
    model: Graph | Prototxt | None = None  # replaces the workload's

    @property
    def key(self) -> Hashable:
        model = self.model.key if isinstance(self.model, Graph) else self.model
        return cache.digest(self.cell.params), self.cell.row.iterations, model

    @property
    def nodes(self) -> int | None:
        if isinstance(self.model, Graph):
            return onnx_graph.node_count(self.model)
        return len(self.model.layers) if self.model else None

    def __str__(self) -> str:
        parts = (
            []
            if self.nodes is None
            else [count(self.nodes, "node" if isinstance(self.model, Graph) else "layer")]
        )
        if isinstance(self.model, Graph):
            size = sum(map(onnx_graph.weight_size, self.model.weights.values()))
            size += sum(array.nbytes for step in self.model.steps for array in step.values())
            parts.append(f"{size:,} bytes of weights and inputs")
        parts += [f"{name}={value}" for name, value in self.cell.params.items()]
        if self.cell.row.iterations:
            parts.append(count(self.cell.row.iterations, "iteration"))
        return ", ".join(parts) or "the scenario as it is"


def editable(workload: Workload) -> Graph | Prototxt | None:
    if workload.script:
        return None
    path = Path(workload.files["model"])
    if workload.is_onnx:
        return onnx_graph.load(path, [load_step(step) for step in workload.inputs])
    return prototxt.parse(decode(path.read_bytes())) if path.suffix == ".prototxt" else None


def written(case: Case, folder: Path, *, every_tensor: bool = False) -> Workload:
    """The case as an attempt reads it."""
    model, workload = case.model, case.workload
    if isinstance(model, Prototxt):
        (folder / "model.prototxt").write_text(model.text, encoding="utf-8")
        return replace(
            workload, files=workload.files | {"model": str(folder / "model.prototxt")}, expected=None
        )
    if model is None:
        return workload
    proto = onnx_graph.to_model(model, every_tensor=every_tensor)
    onnx_graph.save(proto, model, folder / "model.onnx")
    expected = None if every_tensor else model.expected
    return Workload(
        key=cache.digest(str(folder)),
        folder=folder,
        files={"model": str(folder / "model.onnx")},
        inputs=save_steps(model.steps, folder, "input"),
        expected=save_steps(expected, folder, "expected") if expected else None,
        declared=tuple(map(as_output, proto.graph.output)),
        precision=workload.precision,  # a tighter tolerance would find failures that the original has not
    )
