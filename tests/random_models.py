"""Small valid models, made from a seed, with the shapes of graph that trip a reduction pass."""

import itertools
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from reprogrid.formats.editor import Greedy

node, value = helper.make_node, helper.make_tensor_value_info
OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
TWICE = helper.make_function("local", "Twice", ["a"], ["b"], [node("Add", ["a", "a"], ["b"])], OPSETS[:1])


class _Scope:
    """A graph in the making. Every tensor in `widths` is a float matrix with the batch's rows."""

    def __init__(self, rng, widths, depth=0):
        self.rng, self.widths, self.depth = rng, dict(widths), depth
        self.nodes, self.weights = [], []
        # Sibling subgraphs use the same names, as ONNX allows and exporters do.
        self.names = (f"{'tuvw'[depth]}{number}" for number in itertools.count())

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [next(self.names) for _ in range(outputs)]
        self.nodes.append(node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), next(self.names)))
        return self.weights[-1].name

    def floats(self, *shape):
        return np.random.default_rng(self.rng.randrange(99)).uniform(-1, 1, shape).astype(np.float32)

    def pick(self, width=None):
        """Mostly the newest tensor, so that there are long chains."""
        fitting = [name for name, has in self.widths.items() if width in (None, has)]
        return fitting[-1] if self.rng.random() < 0.7 else self.rng.choice(fitting)

    def grow(self, width=None):
        x = self.pick(width)
        kinds = ["unary"] * 3 + ["binary", "binary", "weighted", "constant", "clip", "call", "reshape"]
        kinds += ["branch", "branch", "loop"] * (self.depth < 2) + ["widen", "split", "sequence"] * (
            not width
        )
        self.widths |= getattr(self, self.rng.choice(kinds))(x, self.widths[x])

    def unary(self, x, width):
        for _ in range(self.rng.choice([1, 1, 3])):
            x = self.add(self.rng.choice(["Neg", "Abs", "Tanh", "Identity"]), x)
        return {x: width}

    def binary(self, x, width):
        other = self.rng.choice([name for name, has in self.widths.items() if has == width])
        return {self.add(self.rng.choice(["Add", "Sub"]), x, other): width}

    def weighted(self, x, width):
        return {self.add("Mul", x, self.weight(self.floats(width))): width}

    def constant(self, x, width):
        constant = self.add("Constant", value=numpy_helper.from_array(self.floats(1)))
        return {self.add("Add", self.add("Neg", constant), x): width}

    def clip(self, x, width):
        return {self.add("Clip", x, "", self.weight(np.float32(0.5))): width}

    def call(self, x, width):
        return {self.add("Twice", x, domain="local"): width}

    def reshape(self, x, width):
        flat = self.add("Reshape", x, self.weight([-1]))
        return {self.add("Reshape", flat, self.weight([-1, width])): width}

    def widen(self, x, width):
        wider = self.rng.choice([4, 6, 80])
        return {self.add("MatMul", x, self.weight(self.floats(width, wider))): wider}

    def split(self, x, width):
        return dict.fromkeys(self.add("Split", self.add("Concat", x, x, axis=1), axis=1, outputs=2), width)

    def sequence(self, x, width):
        return {self.add("SequenceAt", self.add("SequenceConstruct", x, x), self.weight(1)): width}

    def branch(self, x, width):
        count = self.rng.choice([1, 1, 2])

        def body():
            inner = _Scope(self.rng, self.widths, self.depth + 1)
            results = [inner.result(width) for _ in range(count)]
            results[-1] = self.rng.choice(results)  # one tensor may be given twice
            return inner.graph([], [value(name, TensorProto.FLOAT, [None, width]) for name in results])

        names = self.add("If", "flag", outputs=count, then_branch=body(), else_branch=body())
        return dict.fromkeys([names] if count == 1 else names, width)

    def loop(self, x, width):
        inner = _Scope(self.rng, self.widths, self.depth + 1)
        turn, again, carried = (next(inner.names) for _ in range(3))
        inner.widths[carried] = width
        go_on, result = inner.add("Identity", again), inner.result(width)
        body = inner.graph(
            [
                value(turn, TensorProto.INT64, []),
                value(again, TensorProto.BOOL, []),
                value(carried, TensorProto.FLOAT, [None, width]),
            ],
            [value(go_on, TensorProto.BOOL, []), value(result, TensorProto.FLOAT, [None, width])],
        )
        return {self.add("Loop", self.weight(2), self.weight(True), x, body=body): width}

    def result(self, width):
        self.grow(width)
        return list(self.widths)[-1]

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, "g", inputs, outputs, self.weights)


def onnx_model(seed):
    """A model, and its inputs for one to three inferences."""
    rng = random.Random(seed)
    scope, batch = _Scope(rng, {"x": 4, "z": 4}), rng.choice([3, "batch"])
    for _ in range(rng.choice([2, 4, 9])):
        scope.grow()
    names = list(scope.widths)
    outputs = dict.fromkeys([names[-1], *rng.sample(names, rng.choice([0, 1, 2]))])
    graph = scope.graph(
        [value("flag", TensorProto.BOOL, []), *(value(name, TensorProto.FLOAT, [batch, 4]) for name in "xz")],
        [value(name, TensorProto.FLOAT, [batch, scope.widths[name]]) for name in outputs],
    )
    rows = [3 if batch == 3 else rng.choice([2, 5]) for _ in range(rng.choice([1, 1, 3]))]
    steps = [
        {"flag": np.array(rng.random() < 0.5), "x": scope.floats(count, 4), "z": scope.floats(count, 4)}
        for count in rows
    ]
    return helper.make_model(graph, opset_imports=OPSETS, functions=[TWICE], ir_version=8), steps


def caffe_net(seed):
    """A prototxt in the styles that people write, whose layers are called L0, L1 and so on."""
    rng = random.Random(seed)
    blobs, numbers = ["data"], itertools.count()

    def field(key, names):
        quote = rng.choice("\"'")
        quoted = [f"{quote}{name}{quote}" for name in names]
        if names and rng.random() < 0.2:
            return f"{key}: [{', '.join(quoted)}]"
        return " ".join(f"{key}{rng.choice([': ', ':', ' : '])}{each}" for each in quoted)

    def layer(kind, bottoms, tops):
        remark = rng.choice(["", "", '# bottom: "old" }\n', '# type: "Data"\n', '# top: "data"\n'])
        parts = [
            f'name: "L{next(numbers)}" type: "{kind}"',
            remark,
            field("bottom", bottoms),
            field("top", tops),
        ]
        nested = rng.choice(["", 'param { weight_filler { type: "xavier" } }'])
        return f"layer{rng.choice([' ', ': ', ''])}{{ {' '.join(parts)} {nested} }}"

    lines = ['name: "layer { net"', rng.choice(['input: "data"', layer("Input", [], ["data"])])]
    for _ in range(rng.randint(1, 12)):
        x, new = rng.choice([blobs[-1], rng.choice(blobs)]), [f"b{len(blobs)}", f"b{len(blobs) + 1}"]
        kind, bottoms, tops = rng.choice(
            [
                ("Convolution", [x], new[:1]),
                ("Convolution", [x], new[:1]),
                ("ReLU", [x], [x]),
                ("Eltwise", [x, rng.choice(blobs)], new[:1]),
                ("Slice", [x], new),
                ("Silence", [x], []),
                (rng.choice(["Input", "Parameter"]), [], new[:1]),
            ]
        )
        lines.append(layer(kind, bottoms, tops))
        blobs += [top for top in tops if top not in blobs]
    return "\n".join(lines)


def offers(model_pass, model, rng, most):
    """Some of the candidates that a reduction could get from a pass."""
    if isinstance(model_pass, Greedy):
        found = list(model_pass.candidates(model))
    else:
        items = model_pass.items(model)
        spans = [(rng.randrange(len(items)), rng.choice([1, 1, 2, len(items)])) for _ in items[:most]]
        found = [model_pass.without(model, items[start : start + size]) for start, size in spans]
    found = [each for each in found if each is not None]
    return rng.sample(found, min(most, len(found)))


def pass_name(model_pass):
    return (model_pass.candidates if isinstance(model_pass, Greedy) else model_pass.without).__name__
