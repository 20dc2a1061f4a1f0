"""An ONNX model is edited together with its inputs, since a cut turns tensors into new ones."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from msgspec import structs

from reprogrid.formats.editor import Editor, Greedy, InChunks, candidate
from reprogrid.formats.onnx import bodies, cuts, graph, left_on_disk, rewiring, shapes
from reprogrid.formats.onnx.declared import as_tensor
from reprogrid.formats.onnx.element_types import as_output
from reprogrid.formats.onnx.graph import Graph
from reprogrid.formats.workload import Workload
from reprogrid.runners.arrays import load_step, save_steps
from reprogrid.support.errors import BadInput
from reprogrid.support.text import one_line
from reprogrid.verdict.arrays import Arrays

_INLINE_LIMIT = 1 << 30  # protobuf cannot hold 2 GiB
_MAPPED_LIMIT = 16 << 20  # a reference maps external data, which is quicker than parsing it


class OnnxEditor(Editor[Graph]):
    passes = (
        Greedy(cuts.slices),
        Greedy(rewiring.chains),
        InChunks(cuts.all_nodes, cuts.without),
        Greedy(cuts.fewer_outputs),
        InChunks(rewiring.bypassable, rewiring.bypass),
        Greedy(rewiring.other_operands),
        InChunks(bodies.plain_nodes, bodies.replaced),
        Greedy(rewiring.branches),
        InChunks(bodies.nesting_nodes, bodies.replaced),
        InChunks(cuts.all_steps, cuts.without_steps),
        Greedy(shapes.smaller),
    )

    def parse(self, workload: Workload) -> Graph | None:
        """None if it takes a sequence or a map, or lacks an optional input."""
        path = Path(workload.files["model"])
        try:
            model = left_on_disk.load(path)
            if any(
                as_tensor(each).layers
                or (
                    each.type.HasField("optional_type")
                    and any(each.name not in step for step in workload.inputs)
                )
                for each in model.graph.input
            ):
                return None
            return graph.of(model, [load_step(step) for step in workload.inputs])
        except ValueError as error:
            raise BadInput(
                f"{path.name}: its external data cannot be read: {one_line(str(error))}",
                "Save the model again, with its weights beside it.",
            ) from None

    def size(self, model: Graph) -> int:
        return graph.node_count(model)

    def key(self, model: Graph) -> Hashable:
        return model.key

    def describe(self, model: Graph) -> str:
        size = sum(map(graph.weight_size, model.weights.values()))
        size += sum(array.nbytes for step in model.steps for array in step.values())
        return f"{super().describe(model)}, {size:,} bytes of weights and inputs"

    def listing(self, model: Graph) -> str:
        return str(onnx.printer.to_text(graph.to_model(model, skeleton=True)))

    def operations(self, model: Graph) -> list[str]:
        return [node.proto.op_type for node in model.nodes if node.proto.op_type != "Constant"]

    def checked(self, model: Graph, *, strict: bool) -> Graph | None:
        return graph.with_inferred_types(model, strict=strict)

    def write(self, model: Graph, original: Workload, folder: Path) -> Workload:
        expected = save_steps(model.expected or (), folder, "expected") or None
        workload = _written(graph.to_model(model), model, original, folder, _INLINE_LIMIT)
        return structs.replace(workload, expected=expected)

    def write_for_recording(
        self, model: Graph, original: Workload, folder: Path, *, by_reference: bool = False
    ) -> Workload:
        limit = _MAPPED_LIMIT if by_reference else _INLINE_LIMIT
        return _written(graph.to_model(model, every_tensor=True), model, original, folder, limit)

    def with_one_inference(self, model: Graph) -> Graph:
        return replace(model, steps=model.steps[:1])

    def with_tensors(self, model: Graph, tensors: Sequence[Arrays]) -> Graph:
        return replace(model, values=tuple(tensors))

    def tensors(self, model: Graph) -> Sequence[Arrays] | None:
        return model.values

    def expected(self, model: Graph) -> Sequence[Arrays] | None:
        return model.expected


def _written(proto: onnx.ModelProto, model: Graph, original: Workload, folder: Path, limit: int) -> Workload:
    path = folder / "model.onnx"
    left_on_disk.save(proto, path, apart=sum(map(graph.weight_size, model.weights.values())) > limit)
    rounded = {each.name: each.rounded_to for each in original.declared}
    return structs.replace(
        candidate(original, path),
        files={"model": str(path)},
        inputs=save_steps(model.steps, folder, "input"),
        declared=tuple(
            structs.replace(as_output(each), rounded_to=rounded.get(each.name)) for each in proto.graph.output
        ),
    )
