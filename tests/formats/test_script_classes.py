"""Code that the SDK calls: nested modules, their containers, and hooks. No release is good."""

import ast
import textwrap

import pytest

from reprogrid.formats.script import folding, lifting, search
from reprogrid.formats.script.search import applied
from standins.script_trials import InProcessShrinking

pytestmark = pytest.mark.unit

NETWORK = """
import numpy as np
import sdk

class Inner(sdk.Module):
    def __init__(self, factor):
        super().__init__()
        self.scale = sdk.Scale(factor)
        self.last = {last}
        self.shift = np.arange(6.0)

    def prepared(self, x):
        return x + self.shift

    def forward(self, x):
        hidden = self.scale(self.prepared(x))
        return {result}

class Block(sdk.Module):
    def __init__(self, factor):
        self.inner = Inner(factor + 1)
        {in_block}

    def widen(self, module, given, output):
        return np.tile(output, 2)[:6] + 1

    def forward(self, x):
        return x + self.inner(x)

class Network(sdk.Module):
    def __init__(self, depth):
        self.blocks = {blocks}
        self.head = sdk.Sequential(Inner(2), sdk.Scale(3))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return {output}

class Watcher:
    def __init__(self, every):
        self.every, self.calls, self.seen = every, 0, []
        self.sorter = sdk.Sorter(2)

    def __call__(self, module, given, output):
        self.calls += 1
        if self.calls % self.every:
            return
        self.seen.append({watched})

def main():
    model = Network(2)
    model.blocks[-1].register_forward_hook(Watcher(3))
    for step in range(4):
        model.zero_grad()
        result = model(np.ones(6) * step)
        {after}

main()
"""
PLAIN = {
    "last": "sdk.Scale(1)",
    "result": "self.last(hidden)",
    "in_block": "pass",
    "blocks": "sdk.ModuleList([Block(each) for each in range(depth)])",
    "output": "self.head(x)",
    "watched": "output.sum()",
    "after": "print(result)",
}


def start(folder, code):
    (folder / "run.py").write_text(textwrap.dedent(code))
    return InProcessShrinking(folder, "unsupported number of sorted inputs", has_good=False)


@pytest.mark.parametrize(
    ("changes", "most"),
    [
        ({"watched": "sdk.sort(output - given[0])"}, 3),
        ({"watched": "self.sorter(output)"}, 3),
        ({"result": "sdk.sort(hidden)"}, 3),
        ({"last": "sdk.Sorter(factor)"}, 3),
        ({"blocks": "[Block(1), sdk.Sorter(depth)]"}, 3),
        # These fail only once every module has returned, on an object that no trace can record.
        ({"output": "sdk.defer(self.head(x))", "after": "result.finish()"}, 3),
        (
            {
                "in_block": "self.register_forward_hook(lambda *about: sdk.defer(about[2]))",
                "blocks": "sdk.ModuleList([Block(1)])",
                "output": "x",
                "watched": "0",
                "after": "result.finish()",
            },
            4,
        ),
    ],
)
def test_no_class_is_left_wherever_it_fails(tmp_path, changes, most):
    runs = start(tmp_path, NETWORK.format(**PLAIN | changes))
    best = runs.reduce()
    assert "class " not in best.text and best.statements <= most, best.text
    assert runs.ran(best, True).observation.exception == runs.original.exception
    assert runs.ran(best, False).passed  # which the reduction had no way to ask


def lifts(runs):
    assert search._Search(runs).trace()
    return [applied(runs.best, [each], sweep=False) for each in lifting.failing_frames(runs.best)]


def test_one_step_lifts_a_callback_with_the_values_of_the_call_that_failed(tmp_path):
    runs = start(tmp_path, NETWORK.format(**PLAIN | {"watched": "self.sorter(output + self.calls)"}))
    alone, whole, *_ = lifts(runs)
    for each in (alone, whole):
        assert "sdk.Sorter(2)" in each.text and "class " not in each.text
        assert runs.ran(each, True).fails_alike
    assert "calls = 3" in alone.text


def test_a_lifted_body_keeps_its_settings_its_methods_and_its_effects(tmp_path):
    code = """
        import numpy as np
        import sdk
        sdk.configure(fast=True)

        class Layer(sdk.Module):
            def grown(self, item):
                return item + 1

            def forward(self, x):
                with np.errstate(all="ignore"):
                    held = sdk.Sorter(1)
                    held.factor = np.ones(4)
                    x = self.grown(x)
                    return held(x)

        sdk.Sequential(Layer())(1)
    """
    runs = start(tmp_path, code)
    alone, whole = lifts(runs)
    assert not runs.ran(alone, True).fails_alike and runs.ran(whole, True).fails_alike
    assert "fast=True" in whole.text and "def grown(item)" in whole.text and "class " not in whole.text


def test_a_scripts_own_check_is_never_lifted_away_from_what_it_checks(tmp_path):
    code = """
        import numpy as np
        import sdk
        def check(module, given, output):
            assert (output == 2).all(), "unsupported number of sorted inputs"
        class Twice(sdk.Module):
            def forward(self, x):
                return sdk.double(x)
        layer = Twice()
        layer.register_forward_hook(check)
        layer(np.ones(4))
    """
    runs = start(tmp_path, code)
    assert runs.ran(runs.reduce(), False).passed


@pytest.mark.parametrize(
    "model",
    [
        "sdk.Sequential(sdk.Scale(2), Add(1), Add(3))",
        "sdk.Sequential(*[Add(1), sdk.Scale(2)])",
        "sdk.Sequential(*[Add(n + 5) for n in range(1)])",
        "None\nlayers = [Add(2), sdk.Scale(2)]\nmodel = sdk.Sequential(*layers)",
        "sdk.ModuleList([Add(1)])[0]",
        "Add(1)\nmodel.register_forward_hook(lambda module, given, output: output * given[0] * 7)",
        "Add(1)\nmodel.register_forward_hook(lambda *_: None)\nmodel.zero_grad()",
    ],
)
def test_containers_and_hooks_dissolve_into_code_that_computes_the_same(tmp_path, model):
    code = (
        "import sdk\nclass Add(sdk.Module):\n def __init__(self, n): self.n = n\n"
        f" def forward(self, x): return x + self.n\nmodel = {model}\nsdk.sort([0] * (4 + model(3)))"
    )
    runs = start(tmp_path, code)
    flat = applied(runs.best, list(search.classes(runs.best)), sweep=False)
    assert "class " not in flat.text
    assert runs.ran(flat, True).observation.exception == runs.original.exception


@pytest.mark.parametrize(
    ("code", "folded"),
    [
        ("y = [a, b][-1]", "y = b"),
        ("y = next(iter([a, b]))", "y = a"),
        ("for x in [a]:\n    y = x", "x = a\ny = x"),
        ("y = [a][2]", None),
        ("y = [*a, b][1]", None),
        ("for x in [a]:\n    break", None),
    ],
)
def test_an_item_of_a_written_list_stands_for_itself(tmp_path, code, folded):
    source = start(tmp_path, "import sdk\nsdk.sort([0] * 4)").best.with_tree(ast.parse(code))
    found = applied(source, list(folding.known_items(source)), sweep=False)
    assert (found and found.text.strip()) == folded


def test_a_crash_does_not_shrink_into_one_that_depends_on_chance(tmp_path, monkeypatch):
    (tmp_path / "run.py").write_text(
        NETWORK.format(**PLAIN | {"watched": "sdk.take(output, np.arange(3) * 500)"})
    )
    runs = InProcessShrinking(tmp_path, "", has_good=False, kind="crash")
    best = runs.reduce()
    assert best.statements <= 3 and "class " not in best.text
    monkeypatch.setenv("MALLOC_PERTURB_", "255")
    assert runs.ran(best, True).fails_alike, best.text
