"""Two builds' runs, compared part by part and repeated as the comparison asks."""

import json
import os
import pickle
import random
import uuid
import zipfile
from datetime import datetime
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.verdict import written
from reprogrid.verdict.behaviour import Behaviour, TestResult
from reprogrid.verdict.observation import Observation
from reprogrid.verdict.parts import cannot_run, compare_behaviours, states

pytestmark = pytest.mark.unit
OLD, NEW = 0, 1
NEEDS = ("baseline", "same seed", "another seed", "tests")


def settle(program):
    """`program(build, seed, only_tests)` gives a run's fields. Returns the parts, and each build's runs."""
    runs, seeds, need, parts = ([], []), count(1), "same seed", []
    for _ in range(40):
        seed = 0 if need in ("baseline", "same seed") else next(seeds)
        only = tuple(each.part for each in parts if each.needs == need) if need == "tests" else ()
        for build in (OLD,) if need == "baseline" else (OLD, NEW):
            runs[build].append(Behaviour(seed=seed, only_tests=only, **program(build, seed, only)))
        parts = compare_behaviours(*runs)
        needs = [each.needs for each in parts if each.needs in NEEDS]
        if not needs:
            return {each.part: each for each in parts}, runs
        need = min(needs, key=NEEDS.index)
    raise AssertionError(f"never settled: {parts}")


def worse(program):
    return sorted(name for name, each in settle(program)[0].items() if each.is_worse)


def printing(before, after, stream="stdout"):
    versions = {"toy": "1.0"}, {"toy": "2.0"}
    return lambda build, *_: {stream: (before, after)[build], "versions": versions[build]}


def ended(code):
    return {"verdict": "reproduced" if code else "pass", "observation": Observation(exit_code=code)}


def suite(outcomes, only=()):
    tests = {name: TestResult(each) for name, each in outcomes.items() if not only or name in only}
    return {"tests": tests, **ended(int(any(each.outcome in ("failed", "error") for each in tests.values())))}


@pytest.fixture
def writing(tmp_path):
    numbers = count()

    def program(name, write):
        def run(build, *_):
            path = tmp_path / f"{next(numbers)}-{name}"
            write(path, build)
            return {"files": {name: path}}

        return run

    return program


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("loss 0.5", "loss np.float64(0.5)"),
        ("[14, True, 'a']", "[np.int64(14), np.True_, np.str_('a')]"),
        ("lr 1e-05", "lr 0.00001"),
        ("[1.  2.5]", "[1.0 2.500001]"),
        ("mean 0.1", "mean 0.10000000149011612"),
        ("MAE 6.46 mm", "MAE 6.47 mm"),
        ("max diff 1.2e-07", "max diff 3.6e-07"),
        ("took 980 ms", "took 1.1 s"),
        ("done in 0.501s", "done in 1.501s"),
        ("time: 2", "time: 3"),
        ("12.3 ms ± 1 ms per loop (100 loops each)", "980 μs ± 11 μs per loop (1,000 loops each)"),
        ("real\t0m1.234s", "real\t1m2.5s"),
        ("[[1.5 2.5\n  3.5]]", "[[1.5\n 2.5 3.5]]"),
        ("z=1.5+2.5j", "z=1.5+2.5000001j"),
        ("latency p50 (ms): 12.345", "latency p50 (ms): 17.111"),
        ("[1.  2.  3.]", "[1.0 2.0 3.0]"),
        ("acc 0.9 | 12.5 frames/s", "acc 0.9 | 48.1 frames/s"),
        ("numpy 1.26.4, toy 1.0", "numpy 2.3.0rc1, toy 2.0"),
        ("0.1.dev3+g1a2b3c4d5 3.0", "0.2.dev0 3.0"),
        ("built from 1.1+4.gabc1234", "built from 1.2rc1"),
        ("[08:01:59] run 3fa9c210: ok", "[08:02:00] run 77b0e1aa: ok"),
        ("<Model at 0x7f3a2c001d90>", "<Model at 0x7f11aa0bc010>"),
        ("wrote /tmp/eval-ab12/x.csv", "wrote /tmp/eval-zz99/x.csv"),
        ("ok", " 40%|####      | 4/10 [00:01<00:02, 3.1it/s]\nok"),
        ("ok", "/lib/a.py:3: FutureWarning: it will change\n  frame.fillna(0)\nok"),
        ("model  acc  latency\na      0.9  12.25", "model  acc  latency\na      0.9  31.75"),
    ],
)
def test_what_never_decides_takes_one_run_of_each(before, after):
    parts, runs = settle(printing(before, after))
    assert {each.outcome for each in parts.values()} <= {"same", "varies"}
    assert list(map(len, runs)) == [1, 1]


@pytest.mark.parametrize(
    ("before", "after", "part"),
    [
        ("accuracy 0.97", "accuracy 0.96", "accuracy"),
        ("rows: 14", "rows: 14.0", "rows"),
        ("100000 rows", "100001 rows", "rows"),
        ("loss=0.25", "loss=nan", "loss"),
        ("MAE 6.46 mm | R2 0.99 | 9.1 frames/s", "MAE 30862.39 mm | R2 0.99 | 8.0 frames/s", "MAE"),
        ("MAE 6.46 mm | R2 0.99", "MAE 6.46 mm | R2 0.12", "R2"),
        ("prediction: cat", "prediction: dog", "prediction"),
        ("took 1.2 s: cat", "took 1.3 s: dog", "took"),
        ("score 1.0", "score 2.0", "score"),  # which are also the versions
        ("error rate 0.02", "error rate 0.2", "error rate"),
        ("first day 2020-01-02", "first day 2020-02-01", "first day"),
        ("mean duration 12.345 s", "mean duration 17.111 s", "mean duration"),
        ("sha256: 3fa9c210aa", "sha256: 77b0e1aabb", "sha256"),
        ("cat\ndog", "dog\ncat", "order of lines"),
        ("ok\nfallback used", "ok", "fallback"),
        ("ok", "ok\nfallback used", "fallback"),
        ("2.5", "-2.5", "text"),
        ("Rows: 100000.", "Rows: 100001.", "Rows"),
        ("time series accuracy 0.9", "time series accuracy 0.5", "time series accuracy"),
        ("ONNX Runtime output 0.9", "ONNX Runtime output 0.5", "ONNX Runtime output"),
        ("mean 0.5 min 0.1", "mean 0.7 min 0.1", "mean"),
        ("######## F1 0.9 ########", "######## F1 0.5 ########", "F1"),
        ("model  acc  latency\na      0.9  12.25", "model  acc  latency\na      0.5  12.25", "acc"),
    ],
)
def test_a_changed_answer_is_named_by_its_label(before, after, part):
    assert worse(printing(before, after)) == [f"stdout:{part}"]


def test_a_log_counts_by_the_lines_that_both_builds_write():
    line = f"{datetime.now():%Y-%m-%d %H:%M:%S},123 INFO [%d] F1 %s\n"
    assert worse(printing(line % (7, 0.8), line % (9, 0.8) + "using a new kernel", "stderr")) == []
    assert worse(printing(line % (7, 0.8), line % (9, 0.3), "stderr")) == ["stderr:F1"]


@pytest.mark.parametrize("seed", range(10))
def test_noise_excuses_only_what_is_as_small_as_itself(seed):
    chance = random.Random(seed)

    def program(drop):
        return lambda build, *_: {
            "stdout": f"token {uuid.UUID(int=chance.getrandbits(128)).hex[:12]}x is in use\n"
            f"accuracy {chance.gauss(0.95 - drop * build, 0.01):.4f}"
        }

    assert worse(program(0)) == []
    assert worse(program(0.2)) == ["stdout:accuracy"]


def test_a_number_that_varies_excuses_no_other_beside_it():
    chance = random.Random(0)
    found = worse(lambda build, *_: {"values": {"pair": [100 * chance.random(), 0.9 - build / 10]}})
    assert found == ["variable:pair"]


def test_a_seeded_answer_is_held_to_its_pair():
    def drawn(seed):
        return np.random.default_rng(seed).standard_normal(50)

    assert worse(lambda build, seed, _: {"values": {"y": list(drawn(seed).tolist())}}) == []
    assert worse(lambda build, seed, _: {"values": {"y": (drawn(seed) * (1 - 2 * build)).tolist()}})


@pytest.mark.parametrize(("drop", "found"), [(0, []), (0.1, ["variable:accuracy"])])
def test_other_random_draws_are_like_another_seed(drop, found):
    def program(build, seed, _):
        return {"values": {"accuracy": random.Random(2 * seed + build).gauss(0.9 - drop * build, 0.01)}}

    assert worse(program) == found


def test_an_answer_that_is_only_sometimes_wrong_is_worse():
    turns = count()
    assert worse(lambda build, *_: {"stdout": f"sum {7 if build and next(turns) % 3 == 0 else 5}"})


def test_tables_and_json_go_by_column_and_key(writing):
    chance = random.Random(0)

    def table(path, build):
        path.write_text(f"frame,mae_mm,r2,latency_ms\na,{6.4 + build},0.5,{chance.random()}\nb,1.0,,2\n")

    def report(path, build):
        data = {"run": f"{chance.getrandbits(32):07x}a", "finished": datetime.now().isoformat()}
        data |= {"seconds": chance.random(), "versions": {"toy": f"{build}.0"}}
        path.write_text(
            json.dumps(data | {"metrics": {"frames": (14, 14.0)[build], "r2": 0.5 + build / 1e9}})
        )

    assert worse(writing("frames.csv", table)) == ["frames.csv:mae_mm"]
    assert worse(writing("m.json", report)) == ["m.json:metrics.frames"]


def test_arrays(writing):
    x = np.linspace(0.1, 2, 1000, dtype=np.float32)
    coarse = x.view(np.uint32) & np.uint32(0xFFFF0000)
    stepped = coarse + (np.arange(1000, dtype=np.uint32) % 10 == 0) * np.uint32(1 << 16)

    def saving(*arrays):
        return writing("y.npz", lambda path, build: np.savez(path, y=arrays[build]))

    assert worse(saving(x, x + 1e-6)) == worse(saving(coarse.view("f"), stepped.view("f"))) == []
    for other in (x * 1.01, x[:-1], x.astype(int), np.where(x > 1.99, np.nan, x)):
        assert worse(saving(x, other)) == ["y.npz:y"]
    assert worse(saving(np.array([2**60]), np.array([2**60 + 1])))


def test_pictures(writing):
    from PIL import Image, ImageDraw

    def plot(end=100, shift=0, speck=False):
        image = Image.new("RGB", (320, 240), "white")
        ImageDraw.Draw(image).line([(20 + shift, 200), (300 + shift, end)], "blue", 2)
        image.putpixel((5, 5), (0, 0, 0) if speck else (255, 255, 255))
        return image

    def saving(*images):
        return writing("a.png", lambda path, build: images[build].save(path))

    mask = np.arange(10000, dtype=np.uint8).reshape(100, 100) // 64
    assert worse(saving(plot(), plot(shift=1, speck=True))) == []
    assert worse(saving(plot(), plot(end=180))) == ["a.png"]
    assert worse(saving(Image.fromarray(mask), Image.fromarray(3 - mask))) == ["a.png"]


def test_what_cannot_be_read_is_never_called_the_same(writing, monkeypatch):
    parts, _ = settle(writing("model.bin", lambda path, build: path.write_bytes(bytes([0, build]))))
    assert (parts["model.bin"].outcome, parts["model.bin"].needs) == ("undecided", None)
    parts, _ = settle(writing("run.db", lambda path, _: path.write_bytes(b"\0" + uuid.uuid4().bytes)))
    assert parts["run.db"].outcome == "not compared"
    for name in ("plot.svg", "plot.html"):
        parts, _ = settle(writing(name, lambda path, build: path.write_text(f"<svg>{build}</svg>")))
        assert parts[name].outcome == "not compared"
    monkeypatch.setattr(written, "MOST_TEXT", 10)
    parts, _ = settle(writing("long.txt", lambda path, build: path.write_text("a" * 20 + str(build))))
    assert parts["long.txt"].outcome == "undecided"


def test_a_file_that_is_no_longer_written_is_worse(tmp_path):
    (tmp_path / "a").write_text("1")
    assert worse(lambda build, *_: {"files": {} if build else {"a.txt": tmp_path / "a"}}) == ["a.txt:text"]
    assert worse(lambda build, *_: {"files": {"a.txt": tmp_path / "a"} if build else {}}) == []


def test_tests_one_by_one():
    before = dict.fromkeys(["same", "fails", "errs", "skips", "gone", "t[0.5]"], "passed")
    before |= {"broken": "failed", "mended": "failed"}
    after = {"same": "passed", "fails": "failed", "errs": "error", "skips": "skipped", "broken": "failed"}
    after |= {"mended": "passed", "t[np.float64(0.5)]": "passed"}
    parts, runs = settle(lambda build, _, only: suite((before, after)[build], only))
    assert {name: each.outcome for name, each in parts.items()} == {
        **dict.fromkeys(["command", "same", "t[0.5]"], "same"),
        **dict.fromkeys(["fails", "errs", "skips", "gone"], "worse"),
        "broken": "still failing",
        "mended": "fixed",
    }
    assert [bool(each.only_tests) for each in runs[NEW]] == [False] + [True] * 4


def test_a_chance_failure_of_the_baseline_hides_no_other_of_the_candidate():
    def program(build, seed, _):
        before = TestResult("passed") if seed else TestResult("failed", "TimeoutError: slow")
        return {
            "tests": {
                "a": TestResult("passed"),
                "t": TestResult("failed", "KeyError: 1") if build else before,
            }
        }

    assert worse(program) == ["t"]


def test_flaky_tests_are_told_from_broken_ones():
    def outcome(rates, seed):
        chance, turns = random.Random(seed), count()

        def program(build, _, only):
            fails = build if next(turns) < 2 else chance.random() < rates[build]
            return suite({"a": "passed", "t": "failed" if fails else "passed"}, only)

        return settle(program)[0]["t"].outcome

    assert sum(outcome((0.4, 0.4), seed) == "worse" for seed in range(200)) <= 6  # after the worst start
    assert sum(outcome((0.1, 1), seed) == "worse" for seed in range(50)) == 50
    assert sum(outcome((0, 0.6), seed) == "worse" for seed in range(50)) >= 48


@pytest.mark.parametrize("alone", ["passed", "failed"])
def test_a_test_that_depends_on_the_others_is_judged_among_them(alone):
    def program(build, _, only):
        return suite({"a": "passed", "t": alone if only else ("passed", "failed")[build]}, only)

    assert worse(program) == ["t"]


def test_a_runner_s_report_is_left_out_and_what_follows_it_is_not():
    def program(build, *_):
        report = (
            f"=== test session starts ===\nplugins: {build}\n..\n=== 2 passed, {build} warnings in 1s ===\n"
        )
        return {**suite({"a": "passed"}), "stdout": f"{report}MAE {build}.5"}

    assert worse(program) == ["stdout:MAE"]


@pytest.mark.parametrize(
    "report",
    [
        "=== test session starts ===\nplugins: x-1.{0}\ncollected 2 items\n"
        "\nt.py F1 0.{0}\n..\n=== 2 passed in 1s ===",
        ".F1 0.{0}\n.\n=== warnings summary ===\nt.py:{0}\n2 passed, {0} warnings in 0.{0}s",
    ],
)
def test_the_figures_that_tests_print_count(report):
    assert worse(lambda build, *_: {**suite({"a": "passed"}), "stdout": report.format(build + 1)}) == [
        "stdout:F1"
    ]


def test_a_flaky_test_hides_no_later_step():
    turns = count()

    def program(build, _, only):
        if next(turns) in (1, 2):
            return suite({"a": "passed", "t": "failed"}, only)
        return {**suite({"a": "passed", "t": "passed"}, only), "stdout": f"MAE {build}.5"}

    assert worse(program) == ["stdout:MAE"]


def test_a_coin_that_no_seed_reaches_is_seldom_taken_for_a_change():
    chance = random.Random(0)
    assert sum(bool(worse(lambda *_: {"stdout": chance.choice(["cat", "dog"])})) for _ in range(200)) <= 3


def test_a_command_that_ran_no_test_or_failed_after_them_is_worse():
    assert worse(lambda build, *_: {} if build else suite({"a": "passed"})) == ["a"]
    assert worse(lambda build, *_: suite({"a": "passed"}) | ended(build)) == ["command"]


def test_a_crash_is_one_part():
    assert worse(lambda build, *_: ended(1) if build else {"stdout": "sum 5"}) == ["command"]
    assert worse(lambda build, *_: {"died": {"worker": "SIGSEGV"} if build else {}}) == ["worker"]


def test_a_baseline_cannot_run_unless_it_passes_or_some_test_does():
    assert cannot_run(Behaviour(**ended(127))) and cannot_run(Behaviour(**suite({"a": "error"})))
    assert not cannot_run(Behaviour(**suite({"a": "passed", "b": "failed"})))


def test_one_further_run_answers_for_each_part():
    def program(build, _=0, only=()):
        return {**suite({"a": "passed", "t": ("passed", "failed")[build]}, only), "stdout": f"MAE {build}.5"}

    parts, runs = settle(program)
    held = [each for each in parts.values() if each.is_worse]
    for run, want in ((program(OLD), "good"), (program(NEW), "bad"), (ended(2), "skip")):
        assert states(held, runs[OLD], Behaviour(**run)) == {"t": want, "stdout:MAE": want}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("ab1 09.e-+:|,\n\r\t/[]s%", max_size=60), st.text(max_size=20))
def test_any_text_equals_itself_and_any_two_are_settled(text, other):
    assert worse(printing(text + other, text + other)) == []
    settle(printing(text, other))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.floats(1e-6, 1e8), st.sampled_from(["{!r}", "{:.6e}", "{:.12f}", "np.float64({!r})"]))
def test_a_number_counts_by_its_value(number, form):
    assert worse(printing(f"y {number!r}", "y " + form.format(number))) == []
    assert worse(printing(f"y {number!r}", "y " + form.format(number * 1.05))) == ["stdout:y"]


def arrow_file(path, scores):
    from arro3 import core, io

    names = core.Array(["a", None, "c"], core.DataType.string())
    gaps = core.Array([1.5, None, 2.5], core.DataType.float64())
    table = core.Table.from_pydict({"score": core.Array.from_numpy(scores), "name": names, "gaps": gaps})
    (io.write_parquet if path.suffix == ".parquet" else io.write_ipc)(table, path)


def safetensors_file(path, scores):
    from safetensors.numpy import save_file

    save_file({"score": scores}, path)


def torch_file(path, scores):
    """As torch.save writes {"score": tensor}, for a tensor that starts at its storage's second number."""
    data = (
        b"(dVscore\nctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nDoubleStorage\nV0\nVcpu\nI4\ntQ"
        b"I1\n(I3\nt(I1\ntI00\nccollections\nOrderedDict\n)RtRs."
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("out/data.pkl", data)
        archive.writestr("out/data/0", np.append(random.random(), scores).tobytes())


def page(path, scores):
    rows = "".join(f"<tr>\n<td>x</td>\n<td>{each}</td></tr>" for each in scores)
    path.write_text(f"<style>#{uuid.uuid4()} {{}}</style><table><tr><th>name<th>score</tr>{rows}</table>")


def pickled(protocol):
    def write(path, scores):
        data = {"score": scores, "folds": [np.ones(2), np.ones(3)], "best": np.float32(0.5)}
        path.write_bytes(pickle.dumps(data, protocol))

    return write


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", arrow_file),
        ("a.feather", arrow_file),
        ("a.safetensors", safetensors_file),
        ("a.pt", torch_file),
        ("a.html", page),
        *(("a.pkl", pickled(protocol)) for protocol in (2, 4, 5)),
    ],
)
def test_numbers_in_a_file_of_data_are_compared_within_tolerance(writing, name, write):
    scores = np.array([0.123456, 0.754321, 0.512345])

    def outcomes(moved):
        parts, _ = settle(
            writing(name, lambda path, build: write(path, scores + np.eye(3)[1] * build * moved))
        )
        return {part: each.outcome for part, each in parts.items()}

    assert set(outcomes(1e-12).values()) == {"same"}
    assert {part: it for part, it in outcomes(0.1).items() if it != "same"} == {f"{name}:score": "worse"}


def test_a_pickled_table_is_compared_by_its_floats(writing):
    def table(*blocks):
        arrays = b"".join(pickle.dumps(np.array(each), 0)[:-1] for each in blocks)
        return b"cpandas.core.frame\nDataFrame\n(" + arrays + b"tR."

    def outcomes(*tables):
        parts, _ = settle(writing("a.pkl", lambda path, build: path.write_bytes(tables[build])))
        return parts["a.pkl:floats"].outcome, parts["a.pkl"].outcome

    assert outcomes(table([1.25, 2.25]), table([2.25], [1.25])) == ("same", "not compared")
    assert outcomes(table([1.25, 2.25]), table([1.25, 2.75])) == ("worse", "not compared")


def test_a_pickle_runs_no_code(writing, tmp_path):
    class Acting:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    made = tmp_path / "made"
    for held in (
        Acting(os.mkdir, (str(made),)),
        Acting(exec, (f"open({str(made)!r}, 'w')",)),
        Fraction(1, 3),
    ):
        write = lambda path, build, held=held: path.write_bytes(pickle.dumps([held, build]))  # noqa: E731
        assert settle(writing("a.pkl", write))[0]["a.pkl"].outcome == "not compared"
    assert not made.exists()
