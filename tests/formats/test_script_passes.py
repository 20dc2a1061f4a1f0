"""The passes over scripts, on seeded scripts and against a stand-in SDK in this process."""

import ast
import textwrap
from collections import Counter

import pytest

from random_scripts import random_script
from reprogrid.formats.script import flow, folding, modules, recorded, search, trials
from reprogrid.formats.script.inlining import functions
from reprogrid.formats.script.search import applied
from standins.script_trials import InProcessShrinking

pytestmark = pytest.mark.unit

EXACT = [*search.UNFOLDING, *search.FOLDING, flow.dead_statements]
BY_TRIAL = [
    *search.FOLLOWING,
    *(recorded.recorded_values, recorded.plain_tensors, recorded.other_tensors, recorded.sizes),
    *(trials.fewer_statements, trials.flatter_statements, trials.simpler_expressions),
    *(trials.fewer_arguments, trials.earlier_results, flow.idle_calls),
]
SORTS = "unsupported number of sorted inputs"


def start(folder, code, words=SORTS, **options):
    (folder / "run.py").write_text(textwrap.dedent(code))
    return InProcessShrinking(folder, words, **options)


def test_every_pass_gives_smaller_scripts_that_parse(tmp_path):
    offered = Counter()
    for seed in range(3):
        runs = start(tmp_path, random_script(seed))
        runs.reduce()
        inlined = applied(runs.history[0], list(functions(runs.history[0])), sweep=False)
        for source in [inlined, *runs.history[:4], *runs.history[4::4]]:
            for one in [*EXACT, *BY_TRIAL]:
                for edit in list(one(source))[:4]:
                    if raw := edit.apply(source):
                        ast.parse(raw.text)
                    if candidate := applied(source, [edit], sweep=bool(source.anchor)):
                        offered[one] += 1
                        assert candidate.weight < source.weight
        assert runs.best.statements <= 3
        assert [each.weight for each in runs.history] == sorted(
            {e.weight for e in runs.history}, reverse=True
        )
    assert {*EXACT, *BY_TRIAL} - {*offered} <= {
        modules.own_modules,
        trials.earlier_results,
        flow.idle_calls,
        folding.known_items,
    }


@pytest.mark.parametrize("seed", range(12))
def test_the_exact_passes_keep_what_a_script_computes(tmp_path, seed):
    runs = start(tmp_path, random_script(seed))
    source, steps = runs.best, 0
    for one in [*search.UNFOLDING, *search.FOLDING] * 2:
        for edit in list(one(source)):
            if candidate := applied(source, [edit], sweep=False):
                source, steps = candidate, steps + 1
                assert runs.ran(source, True).observation.exception == runs.original.exception, source.text
    assert steps > 3


def test_a_changing_prefix_and_changing_numbers_are_one_failure(tmp_path):
    runs = start(tmp_path, "import sdk\nimport numpy as np\nx = np.ones((1, 64))\nsdk.sort(x.T)")
    best = runs.reduce()
    assert runs.original.exception.startswith("INTERNAL")
    assert runs.ran(best, True).observation.exception == f"first stage: {SORTS}: 4"


def test_a_setting_that_matters_stays_and_the_others_go(tmp_path):
    code = """
        import sdk
        sdk.configure(verbose=True)
        unused = sdk.configure(fast=True)
        sdk.configure(seed=1)
        sdk.fast_sum([1, 2, 3])
    """
    best = start(tmp_path, code, "no fast kernel").reduce()
    assert "fast=True" in best.text
    assert best.statements == 3


FAR_CHECK = """
    import sys
    import numpy as np
    import sdk

    class Model:
        def __init__(self, width):
            self.weights = np.linspace(1, 2, width) + {noise}

        def __call__(self, rows):
            hidden = sdk.double(rows * self.weights)
            return hidden.sum(axis=1)

    def verdicts(scores, limit):
        found = []
        for number, score in enumerate(scores):
            if score > limit:
                found.append(number)
        return found

    def main():
        model = Model(6)
        rows = np.ones((40, 6))
        assert len(rows) == 40
        alarms = verdicts(model(rows), 21)
        {check}
        print("accepted")

    main()
"""


@pytest.mark.parametrize(
    "check",
    [
        'assert not alarms, f"{len(alarms)} false alarms"',
        'if alarms: raise ValueError("false alarms")',
        'if alarms: print("false alarms", alarms); sys.exit(2)',
    ],
)
@pytest.mark.parametrize("noise", ["0", "sdk.noise(width) / 50"])
def test_a_check_moves_to_the_call_that_goes_wrong(tmp_path, check, noise):
    runs = start(tmp_path, FAR_CHECK.format(check=check, noise=noise), "false alarms")
    best = runs.reduce()
    assert "sdk.double(np.ones(" in best.text
    assert "noise" not in best.text
    assert best.statements <= 6  # of which a check that prints and exits takes three
    assert "false alarms" in runs.ran(best, True).observation.log
    assert runs.ran(best, False).passed


def test_a_reference_beside_the_call_stays_a_reference(tmp_path):
    code = """
        import numpy as np
        import sdk
        x = np.random.default_rng(1).normal(size=(8, 8)) + 5
        got = sdk.double(x)
        assert np.allclose(got, x + x), "not twice"
    """
    best = start(tmp_path, code, "not twice").reduce()
    assert best.check is None
    assert "x + x" in best.text
    assert "random" not in best.text


def test_a_check_that_stays_keeps_its_form_and_its_message(tmp_path):
    check = "assert abs(y[0] - 2) < 1e-05, f'the first is {y[0]}'"
    code = f"import numpy as np, sdk\nprint(1)\ny = sdk.double(np.ones(8))\n{check}"
    assert check in start(tmp_path, code, "the first is").reduce().text


def test_a_text_with_a_backslash_is_not_folded_into_an_f_string(tmp_path):
    code = "import sdk\nprint(1)\nend = '\\n'\nsdk.sort(list(f'abc{end}'))"
    assert start(tmp_path, code).reduce().statements <= 3


def test_a_constant_is_folded_into_a_function_that_stands_before_it(tmp_path):
    runs = start(tmp_path, "import sdk\ndef f(): return sdk.sort([0] * size)\nsize = 4\nsdk.jit(f)()")
    folded = applied(runs.best, list(folding.variables(runs.best))[1:], sweep=False)
    assert "[0] * 4" in folded.text
    assert "size" not in folded.text


def test_values_that_vary_from_run_to_run_stay_too_many_to_be_right_by_chance(tmp_path):
    code = (
        "import numpy as np, sdk\ngot = sdk.unwritten(np.ones(30))\nassert (got == 1).all(), f'wrong: {got}'"
    )
    assert "30" in start(tmp_path, code, "wrong").reduce().text


def test_one_check_does_not_stand_for_another_with_the_same_words(tmp_path):
    code = """
        import numpy as np
        import sdk
        x = np.ones(4)
        small = x[:2]
        assert (sdk.double(small) == 2).all(), "wrong"
        assert (sdk.double(x) * 2 == 4).all(), "wrong"
    """
    assert "small" not in start(tmp_path, code, "wrong").reduce().text


def test_without_a_good_release_the_check_and_its_reference_stay_whole(tmp_path):
    code = """
        import numpy as np
        import sdk

        def by_hand(x):
            return np.array([each + each for each in x])

        def main():
            rng = np.random.default_rng(3)
            skipped = rng.normal(size=5)
            print("starting", np.arange(9).mean())
            unrelated = sdk.double([1])
            x = rng.normal(size=16)
            got = np.zeros(16)
            np.copyto(got, sdk.double(x))
            assert np.allclose(got, by_hand(x)), "not twice"
            print("done")

        main()
    """
    runs = start(tmp_path, code, "not twice", has_good=False)
    best = runs.reduce()
    assert runs.ran(best, False).passed  # which the reduction had no way to ask
    for kept in ("each + each", "size=16", "size=5", "copyto"):
        assert kept in best.text
    assert not {"starting", "unrelated", "done"} & {*best.text.replace("'", " ").split()}


@pytest.mark.parametrize(
    "check",
    [
        "if not is_right:\n    assert False, 'wrong'",
        "bad = 0\nif not is_right:\n    bad = 1\nassert not bad, 'wrong'",
        "for _ in range(2):\n    if is_right:\n        continue\n    raise ValueError('wrong')",
        "if is_right:\n    raise SystemExit(0)\nraise ValueError('wrong')",
        "assert (1 if is_right else 0), 'wrong'",
    ],
)
def test_without_a_good_release_no_form_of_check_decays(tmp_path, check):
    code = f"import sdk\nprint('start')\nis_right = sdk.double([1, 2, 3, 4])[0] == 2\n{check}"
    runs = start(tmp_path, code, "wrong", has_good=False)
    assert "start" not in runs.reduce().text
    assert runs.ran(runs.best, False).passed


def test_without_a_good_release_the_numbers_of_an_error_stay(tmp_path):
    runs = start(
        tmp_path, "import sdk\nimport numpy as np\nx = np.arange(64)\nsdk.sort(x + 1)", has_good=False
    )
    assert runs.ran(runs.reduce(), True).observation.exception == runs.original.exception


def test_a_failure_in_a_late_turn_keeps_the_state_of_that_turn(tmp_path):
    code = """
        import numpy as np
        import sdk
        seen, step = [], 0
        while True:
            step += 1
            seen.append(step * 1.5)
            rows = [sdk.sort(np.array(seen)) for _ in range(2)]
            if step > 9:
                break
    """
    best = start(tmp_path, code).reduce()
    assert "while" not in best.text
    assert best.statements <= 3


def test_own_modules_are_merged_and_needless_files_left(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("")
    (tmp_path / "lab/data.py").write_text(
        "import numpy as np\nSIZE = 2\ndef load(): return np.loadtxt('x.txt')"
    )
    (tmp_path / "steps.py").write_text(
        "import sdk\nfrom lab import data\nSIZE = 9\ndef go(): return sdk.sort(data.load()[:SIZE])"
    )
    (tmp_path / "x.txt").write_text("5 4 3 2 1")
    (tmp_path / "notes.txt").write_text("")
    runs = start(tmp_path, "from steps import go as run\nSIZE = 1\nprint(run(), SIZE)")
    before = {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}
    best = runs.reduce()
    assert (best.files, best.statements) == ((), 3)
    assert before == {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}


def test_values_that_must_stay_and_are_many_go_into_a_file(tmp_path):
    code = """
        import numpy as np
        import sdk
        x = np.random.default_rng(0).permutation(100) * 1.0
        sdk.sort(x[: 4 * (len({*x[x > 3].tolist()}) > 60 and x[1] < x[0] < 99)])
    """
    runs = start(tmp_path, code)
    search._Search(runs).isolate()
    source = runs.best
    edits = [each for each in recorded.recorded_values(source) if "load" in each.apply(source).text]
    candidate = applied(source, edits[-1:], sweep=True) or applied(source, edits[:1], sweep=True)
    assert len(candidate.written[1]) == 1
    assert runs.ran(candidate, True).fails_alike


def test_a_text_from_outside_the_script_is_never_written_into_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hunter2")
    code = "import os, sdk\ntoken = os.environ['HUB_TOKEN'].upper()\nsdk.sort(list(token))"
    runs = start(tmp_path, code)
    runs.reduce()
    assert not any("'H'" in each.text or "hunter" in each.text.lower() for each in runs.history)
