"""Hide a gallery scenario's graph in the middle of a residual network, as a reporter's model would."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

GALLERY = Path(__file__).resolve().parent.parent / "scenarios"
SIDE = 32
DETOUR = 20  # nodes put on an edge inside the bug, where no cut from the front or back reaches them


def bury(
    name: str, project: Path, channels: int = 64, blocks: int = 24, detours: Sequence[str] = (), seed: int = 0
) -> Path:
    """Write the scenario `name` into a project, with the large model in place of its builder."""
    with tempfile.TemporaryDirectory() as built:
        subprocess.run([sys.executable, GALLERY / name / "build.py"], cwd=built, check=True)
        bug = onnx.load(Path(built, "model.onnx"))
    folder = project / "scenarios" / name
    folder.mkdir(parents=True)
    onnx.save(_around(bug, channels, blocks, detours, np.random.default_rng(seed)), folder / "model.onnx")
    scenario = yaml.safe_load((GALLERY / name / "scenario.yaml").read_text())
    del scenario["build"]
    scenario.pop("tolerance", None)
    (folder / "scenario.yaml").write_text(yaml.safe_dump(scenario))
    return folder


def _around(
    bug: onnx.ModelProto, channels: int, blocks: int, detours: Sequence[str], rng: np.random.Generator
) -> onnx.ModelProto:
    graph = onnx.GraphProto(name="network", initializer=bug.graph.initializer)
    names = (f"n{number}" for number in itertools.count())

    def add(op: str, *inputs: str | np.ndarray, output: str = "", **attributes: object) -> str:
        reads = [each if isinstance(each, str) else next(names) for each in inputs]
        for name, array in zip(reads, inputs, strict=True):
            if not isinstance(array, str):
                graph.initializer.append(numpy_helper.from_array(array, name))
        graph.node.append(helper.make_node(op, reads, [output or next(names)], **attributes))
        return graph.node[-1].output[0]

    def weights(inputs: int, *shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / np.float32(inputs**0.5)

    def conv(x: str, depth: int = channels) -> str:
        return add(
            "Conv", x, weights(9 * depth, channels, depth, 3, 3), kernel_shape=[3, 3], pads=[1, 1, 1, 1]
        )

    def residuals(x: str, count: int) -> str:
        for _ in range(count):
            x = add("Add", x, add("Tanh", conv(add("Relu", conv(x)))))
        return x

    def project(x: str, size: int, shape: Sequence[int]) -> str:
        flat = add("MatMul", add("Reshape", x, np.array([1, size])), weights(size, size, int(np.prod(shape))))
        return add("Reshape", flat, np.array(shape))

    (entry,), (exit_,) = bug.graph.input, bug.graph.output
    shape_in, shape_out = (
        [dim.dim_value or 5 for dim in each.type.tensor_type.shape.dim] for each in (entry, exit_)
    )
    trunk = residuals(conv("image", 3), blocks // 2)
    feed = project(add("GlobalAveragePool", trunk), channels, shape_in)
    if (element := entry.type.tensor_type.elem_type) != onnx.TensorProto.FLOAT:
        feed = add("Cast", feed, to=element)
    add("Tanh", feed, output=entry.name)
    ends: dict[str, str] = {}
    for node in bug.graph.node:
        graph.node.append(node)
        graph.node[-1].input[:] = [ends.get(name, name) for name in node.input]
        if (name := node.output[0]) in detours:
            for op in itertools.islice(itertools.cycle(["Tanh", "Neg"]), DETOUR):
                ends[name] = add(op, ends.get(name, name))
    result = exit_.name
    if exit_.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        result = add("Cast", result, to=onnx.TensorProto.FLOAT)
    gate = add("Sigmoid", project(result, int(np.prod(shape_out)), [1, channels, 1, 1]))
    last = residuals(add("Mul", trunk, gate), blocks - blocks // 2)
    graph.input.append(helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE]))
    graph.output.append(
        helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, [1, channels, SIDE, SIDE])
    )
    return helper.make_model(graph, opset_imports=bug.opset_import, ir_version=bug.ir_version)
