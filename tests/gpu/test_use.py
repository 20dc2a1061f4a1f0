"""From NVML's samples to a verdict. Nothing is run here."""

import numpy as np
import pytest

from gpu.bench import DATA
from reprogrid.runners.channel import _mark
from reprogrid.verdict.compare import Rules, compare
from reprogrid.verdict.gpu_use import GpuTrace, GpuUse, OwnReport, Sample, gpu_use
from reprogrid.verdict.judge import Criteria, judge
from reprogrid.verdict.observation import Difference, Observation
from reprogrid.verdict.symptoms import FailureSpec

pytestmark = pytest.mark.unit

TOTAL, IDLE, CONTEXT = 143771, 615, 610  # an H200's
OURS, OTHER = 7, 9
SILENT, SAYS_SO = OwnReport(), OwnReport(on_gpu=True)
LEAK = [FailureSpec(kind="memory", growth_mib=4096)]


def use(*held, report=SILENT, attributed=True, listed=True, totals=True, idle=IDLE):
    """Each process's MiB before the attempt, in each of its samples, and after it."""
    samples = [
        Sample(
            time=number / 10,
            total_mib=TOTAL if totals else None,
            used_mib=idle + sum(each.values()) if totals else None,
            processes=each if listed else None if listed is None else {},
        )
        for number, each in enumerate(held)
    ]
    pids = {pid for each in held for pid in each} if attributed and listed else set()
    before, *during, after = samples
    trace = GpuTrace(before=before, during=during, after=after, ours=pids & {OURS}, foreign=pids - {OURS})
    return gpu_use(trace, report)


def alone(*sizes, **keywords):
    return use({}, *({OURS: size} if size else {} for size in sizes), {}, **keywords)


def judged(gpu, failures=(), accept=None, **seen):
    criteria = Criteria(failures=failures, accept=accept, device="cuda")
    return judge(Observation(script="run.py", gpu=gpu, **seen), criteria)


def raised(log):
    text = (DATA / "logs" / log).read_text()
    return {
        "exit_code": 1,
        "exception_type": "RuntimeError",
        "exception": text.split("Error: ", 1)[1],
        "log": text,
    }


@pytest.mark.parametrize(
    ("found", "evidence"),
    [
        (alone(CONTEXT), "process"),
        (alone(CONTEXT, attributed=False), "totals"),
        (alone(CONTEXT, attributed=False, totals=False), "totals"),
        (alone(CONTEXT, listed=False), "totals"),
        (alone(CONTEXT, listed=None, idle=40000), "totals"),  # beside a desktop
        (alone(0, report=OwnReport(has_context=True)), "context"),
        (alone(0, report=SAYS_SO, listed=None), "report"),
        (alone(0, report=SAYS_SO, listed=None, totals=False), "report"),
        (alone(0), None),
        (alone(0, report=SAYS_SO), None),  # NVML would have seen it
        (alone(20, listed=None), None),
    ],
)
def test_a_pass_needs_evidence_and_no_healthy_attempt_is_its_own_neighbour(found, evidence):
    assert (found.evidence, found.neighbour) == (evidence, "")
    assert judged(found).verdict == ("pass" if evidence else "error")
    assert judged(found.replace(expected=False)).verdict == "pass"


@pytest.mark.parametrize("view", [{}, {"attributed": False}, {"listed": False}, {"listed": None}])
@pytest.mark.parametrize("before", [{}, {OTHER: 900}])
def test_a_neighbours_memory_is_no_evidence(view, before):
    found = use(before, {OTHER: 900}, {OTHER: 5000}, {OTHER: 5000}, **view)
    assert found.evidence is None and found.neighbour
    assert judged(found).cause == "machine"


@pytest.mark.parametrize(
    ("sizes", "growth", "pool"),
    [
        ([CONTEXT], 0, 0),
        ([100, 300, 300], 0, 0),
        ([200, *[200] * 12, 500], 300, 0),  # where a context is small, so is the allowance for it
        ([CONTEXT + 256 * n for n in range(65)], 16384, 0),
        ([CONTEXT, CONTEXT + 65536], 65536, 0),
        ([CONTEXT + 107828], 0, 107798),
        ([CONTEXT, 900, 900 + 107828, 900 + 107828], 290, 107828),
        ([CONTEXT, CONTEXT + 107828, CONTEXT + 107828 + 5000], 5000, 107828),
        ([CONTEXT + 4096 * n for n in range(33)], 131072, 0),
    ],
)
@pytest.mark.parametrize("listed", [True, None])
def test_growth_leaves_out_the_context_and_a_pool(sizes, growth, pool, listed):
    found = alone(*sizes, listed=listed)
    assert (found.growth_mib, found.pool_mib, found.peak_mib) == (growth, pool, max(sizes) - pool)
    assert judged(found, LEAK).verdict == ("reproduced" if growth > 4096 else "pass")


def test_a_leak_inside_a_pool_shows_by_the_allocators_own_count():
    found = alone(CONTEXT, CONTEXT + 107828, report=OwnReport(peak_mib=9000))
    assert judged(found, LEAK).summary == "GPU memory growth in run: 9000 MiB"


def test_the_summary_says_which_memory_grew():
    host = judged(alone(CONTEXT), LEAK, growth_mib=5000)
    assert (host.summary, host.signature) == (
        "memory growth in run: 5000 MiB on the host",
        "memory growth in run",
    )


def test_memory_that_cannot_be_measured_is_not_called_steady():
    blind = alone(0, report=SAYS_SO, listed=None, totals=False)
    assert judged(blind, LEAK).verdict == "blocked"


@pytest.mark.parametrize(
    ("held", "seen", "verdict"),
    [
        (139000, raised("needs-8gib-beside-a-neighbour.log"), "error"),
        (700, raised("too-large.log"), "error"),
        (700, {"ending": "hang", "exit_code": None}, "error"),
        (700, {"timings": ({"phase": "run"},)}, "error"),
        (139000, {"ending": "signal", "signal": "SIGSEGV", "exit_code": None}, "error"),
        (700, raised("stray-read.log"), "different"),
        (139000, {"differences": (Difference(output="y"),)}, "different"),
        (139000, {}, "pass"),
    ],
)
def test_a_neighbour_is_named_for_what_it_can_cause(held, seen, verdict):
    judgement = judged(use({OTHER: held}, {OTHER: held, OURS: CONTEXT}, {OTHER: held}), **seen)
    assert judgement.verdict == verdict
    assert (f"process {OTHER}, with {held} MiB" in judgement.summary) == (verdict == "error")


def test_an_accepted_lack_of_memory_is_no_pass_beside_a_neighbour():
    seen = raised("needs-8gib-beside-a-neighbour.log") | {"accept": "out of memory"}
    assert judged(alone(CONTEXT), **seen).verdict == "pass"
    assert judged(alone(CONTEXT, listed=False, idle=60000), **seen).verdict == "error"


@pytest.mark.parametrize("kind", ["exception", "memory"])
def test_nor_is_one_that_a_script_only_prints_reproduced(kind):
    beside, failure_spec = (
        use({OTHER: 700}, {OTHER: 700, OURS: CONTEXT}, {OTHER: 700}),
        FailureSpec(kind=kind, log=["out of"]),
    )
    verdicts = [
        judged(each, [failure_spec], log="out of memory").verdict for each in (alone(CONTEXT), beside)
    ]
    assert verdicts == ["reproduced", "error"]


def test_a_failure_needs_no_evidence():
    assert judged(GpuUse(), **raised("too-large.log")).verdict == "different"


def tf32(array):
    return ((array.astype("f4").view("u4") + 0x1000) & 0xFFFFE000).view("f4")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_twenty_layers_in_tf32_are_right_and_one_percent_is_not(seed, scale):
    random = np.random.default_rng(seed)
    want = got = random.standard_normal((32, 128)) * scale
    for _ in range(20):
        weight = (random.standard_normal((128, 128)) / 8).astype("f4")
        want, got = np.maximum(want, 0) @ weight, tf32(np.maximum(got, 0)) @ tf32(weight)
    expected, rules = {"y": want.astype("f4")}, Rules().computed_in("tf32")
    assert not compare({"y": got}, expected, rules)
    assert compare({"y": got * np.float32(1.01)}, expected, rules)
    assert compare({"y": got}, expected, Rules()) or scale < 1


def test_a_precision_never_tightens_or_replaces_what_the_model_or_the_scenario_says():
    assert [Rules(precision=each).computed_in("tf32").precision for each in ("half", "double")] == [
        "half",
        "double",
    ]
    one = np.ones(4, "f4")
    assert compare({"y": one + np.float32(2e-3)}, {"y": one}, Rules(tolerance=1e-4).computed_in("tf32"))


def test_what_a_script_may_report():
    assert _mark("device memory: 512.5 MiB\r") == {"event": "device memory", "mib": 512.5}
    assert _mark("precision: TF32")["name"] == "tf32"
    assert _mark("device memory: a lot")["event"] == "broken"
