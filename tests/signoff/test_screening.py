"""Many models at once, with the stand-in SDK. A fault is a crash, a sleep or a size that dwarfs all noise."""

import json
import shutil

import numpy as np
import pytest

from helpers import ORT_BAD, ORT_GOOD
from reprogrid.ledger.comparison import Measure, Thresholds

PAIR = ("--baseline", "1.0", "--candidate", "2.0")
HEALTHY = "def infer(feeds): return {'y': 2 * feeds['x']}\n"
START = "import os, sys, time\nbad, calls = release == '2.0', []\n"
COUNTING = "def infer(feeds):\n    calls.append(0)\n    {}\n    return {{'y': 2 * feeds['x']}}\n"


def models(workspace, healthy=12, **special):
    """The special ones lie amid the healthy ones, in the order given."""
    codes = {f"a{n:02}": HEALTHY for n in range(healthy // 2)} | special
    codes |= {f"z{n:02}": HEALTHY for n in range(healthy // 2)}
    names = [f"models/{name}.toy" for name in codes]
    for name, code in zip(names, codes.values(), strict=True):
        workspace.write(name, f"# {name}\n{START}{code}")
    np.savez(workspace.root / "models/inputs.npz", x=np.linspace(1, 2, 8, dtype=np.float32))
    return names


def sign(workspace, *arguments):
    signoff = workspace.cli("signoff", "toy", *PAIR, "--json", *arguments).cell
    outcomes = {each["scenario"][7:-4]: each["outcome"] for each in signoff["findings"]}
    return signoff, {name: outcome for name, outcome in outcomes.items() if outcome != "passing"}


def ran_alone(workspace):
    lines = [line for file in workspace.root.glob("results/*/cells.jsonl") for line in file.open()]
    records = list(map(json.loads, lines))
    return {each["scenario"][7:-4] for each in records if each["observations"][0]["started"] == "fresh"}


def test_a_crash_costs_no_other_model_its_verdict_and_only_suspects_run_alone(workspace):
    names = models(
        workspace,
        crash=f"if bad: os.abort()\n{HEALTHY}",
        reworded="raise ValueError('no kernel' if bad else 'not implemented')",
    )
    signoff, outcomes = sign(workspace, *names)
    assert outcomes == {"crash": "regression", "reworded": "not-compared"}
    assert len(signoff["findings"]) == 14 and ran_alone(workspace) == {"crash"}


def test_shards_cover_every_model_once_and_say_what_they_are_about(workspace):
    names = models(workspace, 16)
    shards = [sign(workspace, *names, "--shard", each)[0] for each in ("1/2", "2/2")]
    assert [(each["decision"], each["shard"]) for each in shards] == [("go", "1/2"), ("go", "2/2")]
    assert sorted(finding["scenario"] for each in shards for finding in each["findings"]) == names
    assert not ran_alone(workspace)


FAULTS = {
    "drifted": "def infer(feeds): return {'y': (2 + bad / 100) * feeds['x']}",
    "late": COUNTING.format("feeds = {'x': feeds['x'] + (bad and len(calls) > 20)}"),
    "slow": COUNTING.format("time.sleep(0.004 if bad else 0.002)"),
    "first": COUNTING.format("time.sleep(0.5 * (bad and len(calls) == 1))"),
    "load": f"time.sleep(0.07 * bad)\n{HEALTHY}",
    "large": f"kept = b'x' * (bad * 200 << 20)\n{HEALTHY}",
    "leak": COUNTING.format("calls[-1] = b'x' * (bad * 8 << 10)"),
    "exit": f"import atexit\nif bad: atexit.register(os.abort)\n{HEALTHY}",
}


@pytest.mark.slow
def test_screening_notices_each_sign_that_a_full_comparison_looks_for(workspace):
    _, outcomes = sign(workspace, *models(workspace, 24, **FAULTS))
    assert outcomes == {
        **dict.fromkeys(("drifted", "late"), "drifted"),
        **dict.fromkeys(("slow", "first", "load"), "slower"),
        **dict.fromkeys(("large", "leak"), "more-memory"),
        "exit": "regression",
    }


@pytest.mark.slow
def test_what_one_model_does_to_its_process_neither_blames_nor_clears_another(workspace):
    lazy = "if bad and not hasattr(sys, 'is_set_up'): time.sleep(0.4)\nsys.is_set_up = True\n" + HEALTHY
    names = models(
        workspace,
        24,
        spoiler=f"sys.is_spoilt = bad\n{HEALTHY}",
        victim=f"assert not getattr(sys, 'is_spoilt', False)\n{HEALTHY}",
        giver=f"sys.has_kernel = True\n{HEALTHY}",
        taker=f"assert not bad or hasattr(sys, 'has_kernel')\n{HEALTHY}",
        **dict.fromkeys(("lazy1", "lazy2", "lazy3"), lazy),
    )
    assert sign(workspace, *names)[1] == {"taker": "regression"} | {f"lazy{n}": "slower" for n in (1, 2, 3)}


@pytest.mark.slow
def test_a_model_that_holds_up_its_screening_gets_its_verdict_alone(workspace):
    stuck = "if os.path.exists(os.environ['HOME'] + '/screened'): time.sleep(1000)\n" + HEALTHY
    signoff, _ = sign(workspace, *models(workspace, stuck=stuck))
    assert signoff["decision"] == "go" and ran_alone(workspace) == {"stuck"}


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["local", "docker"])
def test_a_folder_of_real_models_is_screened_once(workspace, runner, request):
    import onnx.parser

    env = {"REPROGRID_BASE_IMAGE": request.getfixturevalue("debian_12")} if runner == "docker" else {}
    bodies = {
        op: f"y = {op}(x)"
        for op in ["Abs", "Ceil", "Cos", "Exp", "Floor", "Neg", "Relu", "Sigmoid", "Sin", "Tanh", "Unknown"]
    }
    bodies["pool"] = """
        border = Constant <value = int64[8] {0, 0, 1, 1, 0, 0, 1, 1}> ()
        padded = Pad(x, border)
        y = AveragePool <kernel_shape = [3, 3], pads = [0, 0, 0, 0]> (padded)
    """
    for name, body in bodies.items():
        text = (
            f'<ir_version: 8, opset_import: ["" : 17]> g (float[n,3,8,8] x) => (float[n,3,8,8] y) {{{body}}}'
        )
        onnx.save(onnx.parser.parse_model(text), workspace.write(f"models/{name}/m.onnx", ""))
    shutil.rmtree(workspace.root / "scenarios")
    words = ("onnxruntime", "models", "--baseline", ORT_GOOD, "--candidate", ORT_BAD, "--runner", runner)
    first, again = (workspace.cli("signoff", *words, "--json", env=env) for _ in range(2))
    for result in (first, again):
        outcomes = {each["scenario"].split("/")[1]: each["outcome"] for each in result.cell["findings"]}
        assert outcomes == dict.fromkeys(bodies, "passing") | {"pool": "drifted", "Unknown": "not-compared"}
    assert "Screening left 1 model" in first.err and "screening" not in again.err


@pytest.mark.unit
@pytest.mark.parametrize(
    ("phase", "before", "after", "change"),
    [
        ("inference", [10e-6], [25e-6], "no worse"),  # far under the floor
        ("inference", [10e-6], [55e-6], "unclear"),
        ("inference", [1e-3], [0.9e-3], "unclear"),  # processes that ran apart differ by more
        ("inference", [1e-3, 2e-3], [1e-3, 2e-3], "no worse"),
        ("inference", [1e-3, 2e-3], [0.9e-3, 2.2e-3], "unclear"),
        ("inference", [1e-3] * 6, [1.1e-3] * 6, "unclear"),
        ("inference", [1e-3] * 6, [9e-3] * 6, "unclear"),  # only fresh processes find a build worse
        ("memory", [500], [520], "no worse"),
        ("memory", [500], [700], "unclear"),
        ("leak", [0], [0], "no worse"),
        ("leak", [0], [1], "unclear"),
    ],
)
def test_screened_figures_clear_only_what_is_well_within_its_limit(phase, before, after, change):
    measure = Measure(phase=phase, threads=1, baseline=tuple(before), candidate=tuple(after), screened=True)
    assert measure.assessed(Thresholds().of(measure)).change == change
