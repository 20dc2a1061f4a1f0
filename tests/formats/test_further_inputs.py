"""The inputs that a comparison adds: at other sizes, and for each branch. ONNX's evaluator is the witness."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from random_models import onnx_model
from reprogrid.formats.onnx.format import Onnx
from reprogrid.formats.random_inputs import Input, further

pytestmark = pytest.mark.unit

SIDES = """If (c) <then_branch = a () => (float t) { z = Relu (one)  t = Add (z, one) },
                   else_branch = b () => (float e) { e = Neg (one) }>"""
NUMBERS = """<float one = {1}, float five = {5}, float many = {5000}, int64 i0 = {0}, int64 i1 = {1},
              int64 i2 = {2}, int64 i3 = {3}, int64 i300 = {300}, bool yes = {1}>"""
THEN = "the then branch of If 'y'"


@pytest.fixture
def made(tmp_path):
    def steps(text, given=(), **weights):
        """Every inference's inputs and first output, and what a comparison is told."""
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]> g {text}')
        for name, shape in weights.items():
            values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
        onnx.save(model, tmp_path / "m.onnx")
        checked = Onnx().check(tmp_path / "m.onnx", given, [], {"model": "m.onnx"})
        found = checked.further()
        inputs = [*checked.inputs, *found.steps]
        outputs = (
            []
            if "vendor." in text
            else [ReferenceEvaluator(model).run(None, {"x": None, **e})[0] for e in inputs]
        )
        return inputs, outputs, found

    return steps


def sizes(inputs, name="x"):
    return list(dict.fromkeys(step[name].shape for step in inputs))


def unreached(found):
    return [name for name, takers in found.branches.items() if not takers]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("float[batch,sequence] x", [(2, 64), (3, 37), (1, 131), (2, 32), (1, 1)]),
        ("float[n,3,h,w] x", [(1, 3, 224, 224), (3, 3, 127, 127), (1, 3, 227, 229), (1, 3, 192, 192)]),
        ("float[n,10] x", [(32, 10), (3, 10), (1, 10), (67, 10)]),
        ("float[n] x", [(16,), (9,), (35,), (8,), (1,)]),
        ("float[4,10] x", [(4, 10)]),
    ],
)
def test_free_dimensions_vary_and_the_first_inputs_come_again(made, declared, expected):
    inputs, _, found = made(f"({declared}) => (float y) {{ y = Relu (x) }}")
    assert sizes(inputs) == expected
    assert np.array_equal(inputs[-1]["x"], inputs[0]["x"]) if expected[1:] else not found.steps


def test_a_dimension_that_cannot_vary_leaves_the_others_free(made):
    inputs, _, _ = made("(float[batch,seq,4] x) => (float y) { y = Add (x, k) }", k=(64, 4))
    assert sizes(inputs) == [(2, 64, 4), (3, 64, 4), (1, 64, 4), (1, 1, 4)]


def test_an_image_whose_sides_must_be_even_gets_another_even_size(made):
    text = """(float[1,1,h,w] x) => (float y) <float[4] zoom = {1, 1, 2, 2}> {
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  r = Resize (p, , zoom)  y = Add (r, x) }"""
    assert sizes(made(text)[0]) == [(1, 1, 224, 224), (1, 1, 192, 192)]


def test_sizes_that_follow_from_others_still_do(made):
    inputs, _, _ = made(
        """(int64[batch,seq] input_ids, int64[batch,total] attention_mask, float[batch,2,past,8] past_key)
           => (int64 y) { y = Size (input_ids) }"""
    )
    assert len(sizes(inputs, "past_key")) > 3
    for step in inputs:
        assert step["attention_mask"].shape[1] == step["input_ids"].shape[1] + step["past_key"].shape[2]


def test_given_inputs_get_no_other_sizes(made):
    assert not made("(float[n] x) => (float y) { y = Relu (x) }", [{"x": np.ones(2, np.float32)}])[2].steps


@pytest.mark.parametrize(
    ("declared", "condition"),
    [
        ("bool x", "c = Identity (x)"),
        ("bool x, bool v, bool w", "n = Not (v)  p = And (x, n)  c = And (p, w)"),
        ("int64 x", "c = Equal (x, i300)"),
        ("float[8] x", "m = ReduceMax <keepdims = 0> (x)  c = Greater (m, five)"),
        ("float[8] x", "m = ReduceMin <keepdims = 0> (x)  c = Greater (m, many)"),
        ("float[100,100] x", "m = ReduceMean <keepdims = 0> (x)  c = Greater (m, five)"),
        ("float[80,100] x", "p = MatMul (x, k)  m = ReduceMax <keepdims = 0> (p)  c = Greater (m, many)"),
        ("float[8] x", "m = ReduceSum <keepdims = 0> (x)  c = IsNaN (m)"),
        ("float[8] x", "g = Greater (x, five)  f = NonZero (g)  n = Size (f)  c = Greater (n, i0)"),
        ("float[80] x", "g = Less (x, five)  f = NonZero (g)  n = Size (f)  c = Greater (n, i0)"),
        ("float[batch,seq] x", "s = Shape (x)  n = Gather (s, i1)  c = Greater (n, i300)"),
        ("float[batch,seq] x", "s = Shape (x)  n = Gather (s, i1)  q = Div (n, i300)  c = Greater (q, i0)"),
        ("float[batch,4] x", "s = Shape (x)  n = Gather (s, i0)  c = Equal (n, i2)"),
    ],
)
def test_both_sides_of_an_if_are_taken(made, declared, condition):
    _, outputs, found = made(
        f"({declared}) => (float y) {NUMBERS} {{ {condition}  y = {SIDES} }}", k=(100, 50)
    )
    assert {float(each) for each in outputs} == {2, -1}
    assert not unreached(found)
    for name, takers in found.branches.items():
        assert {float(outputs[n - len(found.steps)]) for n in takers} == {2 if name == THEN else -1}


def test_given_inputs_are_changed_so_that_they_take_the_other_side(made):
    text = f"(bool c, float[2] x) => (float y) {NUMBERS} {{ y = {SIDES} }}"
    inputs, outputs, _ = made(text, [{"c": np.array(False), "x": np.float32([3, 4])}])
    assert outputs == [-1, 2] and inputs[1]["x"].tolist() == [3, 4]


def test_an_if_within_a_branch_or_a_loop_is_followed(made):
    _, outputs, found = made(
        f"""(int64 mode, float[4] x) => (float y) {NUMBERS} {{
            outer = Equal (mode, i3)
            y = If (outer) <then_branch = p () => (float u) {{
                                m = ReduceMin <keepdims = 0> (x)  c = Greater (m, five)  u = {SIDES} }},
                            else_branch = q () => (float v) {{ v = Neg (five) }}> }}"""
    )
    assert {float(each) for each in outputs} == {2, -1, -5} and not unreached(found)
    _, outputs, found = made(
        f"""(int64 turns) => (float[n] y) {NUMBERS} {{
            y = Loop (turns, yes) <body = p (int64 i, bool go) => (bool on, float u) {{
                on = Identity (go)  c = Greater (i, i2)  u = {SIDES} }}> }}"""
    )
    assert 2 in np.concatenate([each.ravel() for each in outputs]) and not unreached(found)


def test_an_optional_input_is_also_left_out(made):
    text = f"(optional(float[2]) x) => (float y) {NUMBERS} {{ c = OptionalHasElement (x)  y = {SIDES} }}"
    inputs, outputs, found = made(text)
    assert (outputs[-2:], inputs[-1], unreached(found)) == ([2, -1], {}, [])


@pytest.mark.parametrize(("picked", "steps"), [("depth", 0), ("width", 1)])
def test_a_constant_stays_one_among_an_inputs_integers(made, picked, steps):
    _, _, found = made(
        f"""(int64[1] x) => (float y) {NUMBERS} {{
            d = Constant <value = int64[1] {{1}}> ()  both = Concat <axis = 0> (d, x)
            depth, width = Split (both)  c = Equal ({picked}, i1)  y = {SIDES} }}"""
    )
    assert (len(found.steps), unreached(found)) == (steps, [])


def test_a_decoder_without_its_cache_gets_no_past(made):
    inputs, _, found = made(
        """(float[batch,seq] input_ids, float[batch,total] attention_mask, float[batch,2,past,8] past_key,
            bool[1] use_cache_branch) => (float y) {
            y = If (use_cache_branch) <then_branch = a () => (float t) { t = Relu (past_key) },
                else_branch = b () => (float e) { e = Mul (input_ids, attention_mask) }> }"""
    )
    assert not unreached(found)
    assert [step["past_key"].shape[2] for step in inputs if not step["use_cache_branch"]] == [0]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("s = Sigmoid (x)  m = ReduceMax <keepdims = 0> (s)  c = Greater (m, five)", [THEN]),
        ("c = vendor.Decides (x)", ["the else branch of If 'y'", THEN]),
        ("s = Shape (x)  n = Gather (s, i0)  p = Mul (n, n)  c = Equal (p, i300)", [THEN]),
        ("s = Shape (x)  n = Gather (s, i1)  c = Equal (n, i1)", []),  # no inputs can take these
        ("s = Shape (x)  n = Size (s)  c = Equal (n, i3)", []),
        ("c = Greater (one, five)", []),
    ],
)
def test_a_branch_that_stays_untaken_is_named_unless_it_is_dead(made, condition, expected):
    assert (
        unreached(made(f"(float[n,8] x) => (float y) {NUMBERS} {{ {condition}  y = {SIDES} }}")[2])
        == expected
    )


def test_an_if_that_only_squeezes_needs_no_inputs_of_its_own(made):
    text = f"""(float[n,8] x) => (float y) {NUMBERS} {{
        v = vendor.Op (x)  s = Shape (v)  n = Gather (s, i1)  c = Equal (n, i1)
        y = If (c) <then_branch = a () => (float t) {{ t = Squeeze (v) }},
                    else_branch = b () => (float e) {{ e = Identity (v) }}> }}"""
    assert not made(text)[2].branches
    computing = text.replace("Identity", "Relu")
    assert unreached(made(computing)[2]) == ["the else branch of If 'y'"]
    found = made(computing, [{"x": np.ones((1, 8), np.float32)}])[2]
    assert (found.branches, len(found.unfollowed)) == ({}, 1)


def test_a_branch_that_passes_on_what_was_computed_for_it_alone_is_taken(made):
    _, outputs, _ = made(
        f"""(float[n,8] x) => (float y) {NUMBERS} {{
            long = Neg (one)  s = Shape (x)  n = Gather (s, i0)  c = Greater (n, i300)
            y = If (c) <then_branch = a () => (float t) {{ t = Identity (long) }},
                        else_branch = b () => (float e) {{ e = Identity (one) }}> }}"""
    )
    assert -1 in outputs


def test_a_late_turn_of_a_loop_and_an_if_behind_a_rare_size_are_followed(made):
    _, outputs, found = made(
        f"""(float x) => (float[n] y) {NUMBERS} {{
            turns = Mul (i3, i3)  last = Add (turns, turns)  all = Add (last, i1)
            y = Loop (all, yes) <body = p (int64 i, bool go) => (bool on, float u) {{
                on = Identity (go)  c = Equal (i, last)  u = {SIDES} }}> }}"""
    )
    assert not found.branches and not found.steps
    _, outputs, found = made(
        f"""(float[n] x) => (float y) {NUMBERS} {{
            n = Size (x)  long = Greater (n, i300)
            y = If (long) <then_branch = p () => (float u) {{
                               far = Add (i300, i300)  c = Greater (n, far)  u = {SIDES} }},
                           else_branch = q () => (float v) {{ v = Neg (five) }}> }}"""
    )
    assert {float(each) for each in outputs} == {2, -1, -5} and not unreached(found)


@pytest.mark.parametrize("seed", range(20))
def test_every_branch_of_a_random_model_runs(tmp_path, seed, monkeypatch):
    model = onnx.inliner.inline_local_functions(onnx_model(seed)[0])
    onnx.save(model, tmp_path / "m.onnx")
    checked = Onnx().check(tmp_path / "m.onnx", [], [], {"model": "m.onnx"})
    found, ran, run = checked.further(), set(), ReferenceEvaluator.run
    sides = [each.g for node in model.graph.node if node.op_type == "If" for each in node.attribute]
    for number, body in enumerate(sides):
        body.doc_string = str(number)

    def noting(evaluator, *given, **more):
        ran.add(evaluator.proto_.doc_string)
        return run(evaluator, *given, **more)

    monkeypatch.setattr(ReferenceEvaluator, "run", noting)
    for step in (*checked.inputs, *found.steps):
        ReferenceEvaluator(model).run(None, step)
    assert all(body.doc_string in ran for body in sides) and not unreached(found)


def test_a_model_that_selects_gets_values_that_are_selected(made):
    text = f"(float[8] x) => (float[n] y) {NUMBERS} {{ keep = Greater (x, five)  y = Compress (x, keep) }}"
    assert [bool(each.size) for each in made(text)[1]] == [False, False, False, True]


def test_other_formats_vary_their_free_dimensions_alike():
    inputs = [Input("x", "float32", (1, 64, 8), free=(0, 1)), Input("mask", "int32", (1, 64), free=(0, 1))]
    steps = further(inputs, "m", has_branches=False).steps
    assert [step["x"].shape for step in steps] == [(3, 37, 8), (1, 67, 8), (1, 64, 8)]
    assert all(step["mask"].shape == step["x"].shape[:2] for step in steps)
    assert not further([Input("x", "float32", (1, 64))], "m", has_branches=False).steps
