"""Whatever a pass makes of a valid model is valid and smaller, and any tensors that it keeps are true."""

import functools
import random

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from random_models import offers, onnx_model, pass_name
from reprogrid.formats.onnx import graph, rewiring
from reprogrid.formats.onnx.editor import OnnxEditor
from reprogrid.formats.onnx.interface import check_inputs, interface
from reprogrid.formats.onnx.walk import subgraphs

pytestmark = pytest.mark.unit

EDITOR = OnnxEditor()
SEEDS = (
    *range(70),
    71,
    72,
    87,
    90,
    111,
    114,
    160,
    169,
    176,
    177,
    276,
)  # the later ones make rare shapes of graph
GUESSING = ("replaced", "smaller")  # they leave it to the check and the recorder whether shapes fit


def outputs_of(proto, steps):
    evaluator = ReferenceEvaluator(proto)
    return [dict(zip(evaluator.output_names, evaluator.run(None, dict(step)), strict=True)) for step in steps]


def recorded(model):
    """With its tensors, of which a probe writes each in a sequence as `name[0]`, `name[1]`."""
    steps = []
    for step in outputs_of(graph.to_model(model, every_tensor=True), model.steps):
        steps.append({name: np.asarray(each) for name, each in step.items() if not isinstance(each, list)})
        for name in step.keys() - steps[-1].keys():
            steps[-1] |= {f"{name}[{index}]": each for index, each in enumerate(step[name])}
    return EDITOR.with_tensors(model, steps)


@functools.cache
def original(seed):
    """Every fourth is as it would be if no reference could run it."""
    proto, steps = onnx_model(seed)
    onnx.checker.check_model(proto, full_check=True)
    model = EDITOR.checked(graph.of(proto, steps), strict=True)
    return recorded(model) if seed % 4 else model


def measure(model):
    def operators(nodes):
        for node in nodes:
            yield node.op_type
            for body in subgraphs(node):
                yield from operators(body.node)

    found = list(operators(node.proto for node in model.nodes))
    elements = sum(array.size for step in model.steps for array in step.values())
    elements += sum(np.prod(tensor.dims) for tensor in model.weights.values())
    return len(found) - found.count("Identity"), len(found), len(model.outputs), len(model.steps), elements


def require_valid(proto, *, known):
    """With nothing recorded, an output's rank may be unknown. Runtimes allow that; the checker does not."""
    checked = onnx.ModelProto.FromString(proto.SerializeToString())
    if not known:
        assert {each.name for each in proto.graph.output} <= {
            *(each.name for each in proto.graph.input),
            *(name for node in proto.graph.node for name in node.output),
        }
        del checked.graph.output[:]
        checked.graph.output.extend(each for each in proto.graph.output if each.type.tensor_type.shape.dim)
    onnx.checker.check_model(checked, full_check=True)


def accepted(model, candidate, *, guessed):
    """The candidate as a reduction would go on with it, after checking all that must hold of it."""
    assert candidate.nodes and measure(candidate) < measure(model)
    assert EDITOR.key(candidate) != EDITOR.key(model)
    if EDITOR.tensors(candidate) is None:
        candidate = EDITOR.checked(candidate, strict=True)
        if guessed and candidate is None:
            return None
        assert candidate is not None
        if guessed or EDITOR.tensors(model):
            try:
                candidate = recorded(candidate)
            except (ValueError, RuntimeError, TypeError):
                assert guessed
                return None
    proto = graph.to_model(candidate)
    require_valid(proto, known=bool(EDITOR.tensors(candidate)))
    check_inputs(interface(proto), candidate.steps, "inputs")
    if EDITOR.tensors(candidate):
        for got, want in zip(outputs_of(proto, candidate.steps), EDITOR.expected(candidate), strict=True):
            for name, value in got.items():
                sequence = isinstance(value, list)
                np.testing.assert_array_equal(value[0] if sequence else value, want[name + "[0]" * sequence])
    return candidate


@pytest.mark.parametrize("model_pass", EDITOR.passes, ids=pass_name)
def test_a_pass_gives_valid_and_smaller_models(model_pass):
    results = [
        accepted(original(seed), candidate, guessed=pass_name(model_pass) in GUESSING)
        for seed in SEEDS
        for candidate in offers(model_pass, original(seed), random.Random(seed), 3)
    ]
    assert sum(map(bool, results)) >= 10


def test_passes_work_on_each_others_results():
    for seed in SEEDS:
        model, rng = original(seed), random.Random(seed)
        for model_pass in rng.sample(EDITOR.passes, len(EDITOR.passes)):
            for candidate in offers(model_pass, model, rng, 1):
                model = accepted(model, candidate, guessed=pass_name(model_pass) in GUESSING) or model
        assert measure(model) < measure(original(seed))


def test_a_branch_whose_result_is_a_weight_is_inlined():
    proto = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (bool flag) => (float[1] y) {
            t = If (flag) <
                then_branch = yes () => (float[1] w) <float[1] w = {1}> {},
                else_branch = no () => (float[1] w) <float[1] w = {2}> {}
            >
            y = Neg (t)
        }""")
    model = recorded(graph.of(proto, [{"flag": np.array(True)}]))
    inlined = [accepted(model, candidate, guessed=False) for candidate in rewiring.branches(model)]
    assert [each.expected[0]["y"] for each in inlined] == [-1, -2]
