"""The recorder's own rules, on a made-up SDK, and how recordings are read and matched."""

import gc
import json
import threading
import types
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.execution.inferences import (
    Inference,
    ModelRun,
    ModelSettings,
    counterparts,
    recorded_models,
    unrecorded,
)
from reprogrid.execution.replay import _exposed, _seems_slower
from reprogrid.probes import recording
from reprogrid.verdict.behaviour import Behaviour

pytestmark = pytest.mark.unit


def loading(session, source):
    yield
    recording.tag(session, recording.ModelFiles({"model.onnx": source}, "model.onnx").run_by("onnxruntime"))


def running(session, x):
    if recording.tagged(session):
        yield from recording.tagged(session).inference([np.shape(x)], lambda: {"x": x})


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    class Session:
        def __init__(self, source):
            pass

        def run(self, x):
            """Doubles it in place."""
            x *= 2
            if np.any(np.asarray(x) == -2):
                raise ValueError("refused")
            return x

    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setattr(
        recording, "_place", {"folder": str(tmp_path / "kept"), "root": str(tmp_path / "root")}
    )
    monkeypatch.setattr(recording, "_models", {})
    recording.watch(Session, "__init__", loading)
    recording.watch(Session, "run", running)
    return types.SimpleNamespace(Session=Session, folder=tmp_path / "kept")


def kept(sdk):
    return [np.load(each.inputs["x"]) for model in recorded_models(sdk.folder) for each in model.inferences]


def test_inputs_are_kept_as_they_were_given_and_only_if_the_call_succeeds(sdk):
    session = sdk.Session(b"model")
    with pytest.raises(ValueError, match="refused"):
        session.run(np.array([-1.0]))
    assert session.run(np.array([3.0])) == 6 and session.run.__doc__ == "Doubles it in place."
    session.run(np.array([3.0]))
    assert kept(sdk) == [3] and unrecorded(sdk.folder) == {}


def test_a_long_loop_is_thinned_out_and_leaves_room_for_a_late_shape_or_test(sdk, monkeypatch):
    monkeypatch.setattr(recording, "MOST_SAMPLES", {"shape": 2, "test": 2, "call": 5})
    session = sdk.Session(b"model")
    for number in range(1, 300):
        session.run(np.array([number]))
    session.run(np.array([500, 500]))
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "test_a.py::test_b[x (y)] (call)")
    session.run(np.array([600]))
    assert [each[0] for each in kept(sdk)] == [1, 2, 3, 4, 8, 16, 500, 600]
    assert recorded_models(sdk.folder)[0].inferences[-1].test == "test_a.py::test_b[x (y)]"


def test_a_model_is_kept_as_it_was_loaded_and_named_from_the_root(sdk, tmp_path):
    (tmp_path / "root/models").mkdir(parents=True)
    for path, content in (("root/models/a b.onnx", b"1"), ("root/models/a b.onnx", b"2"), ("c.onnx", b"3")):
        (tmp_path / path).write_bytes(content)
        session = sdk.Session(str(tmp_path / path))
        (tmp_path / path).unlink()
        session.run(np.ones(1))
    found = {each.name: (each.folder / "model.onnx").read_bytes() for each in recorded_models(sdk.folder)}
    assert found == {"models/a b.onnx": b"1", "models/a b.onnx#2": b"2", "c.onnx": b"3"}


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [
        ("MOST_MODELS", 1, "only the first 1 models"),
        ("MOST_BYTES", 100, "half of the free space"),
        ("LARGEST_SAMPLE", 100, "are not recorded"),
    ],
)
def test_what_is_past_a_limit_is_named_and_the_program_goes_on(sdk, monkeypatch, limit, value, said):
    monkeypatch.setattr(recording, limit, value)
    assert sdk.Session(b"first").run(np.ones(1)) == 2
    assert sdk.Session(b"second").run(np.ones(100)).sum() == 200
    assert kept(sdk) == [1] and said in str(unrecorded(sdk.folder))


def test_no_fault_of_the_recorder_reaches_the_program(sdk, tmp_path):
    assert sdk.Session(b"model").run([{}]) == [{}, {}]
    assert sdk.Session(object()).run(np.ones(1)) == 2
    assert len(unrecorded(sdk.folder)) == 2 and kept(sdk) == []
    (tmp_path / "file").touch()
    recording._place["folder"] = str(tmp_path / "file")
    assert sdk.Session(b"other").run(np.ones(1)) == 2


def test_nothing_is_kept_alive_and_no_random_number_is_drawn(sdk):
    import random

    states = random.getstate(), np.random.get_state()[1].tolist()
    gc.disable()
    try:
        session, array = sdk.Session(b"model"), np.ones(1)
        session.run(array)
        assert vars(session) == {}
        left = weakref.ref(session), weakref.ref(array)
        del session, array
        assert [each() for each in left] == [None, None]
    finally:
        gc.enable()
    assert states == (random.getstate(), np.random.get_state()[1].tolist())


def test_threads_share_one_recording(sdk):
    threads = [
        threading.Thread(target=lambda n=n: sdk.Session(b"model").run(np.ones(n + 1))) for n in range(8)
    ]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert sorted(map(len, kept(sdk))) == list(range(1, 9)) and unrecorded(sdk.folder) == {}


def test_a_recording_cannot_name_files_outside_it(sdk):
    sdk.Session(b"model").run(np.ones(1))
    file = next(sdk.folder.glob("models/*/model.json"))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model": "../../spent"}))
    assert recorded_models(sdk.folder) == []


def run_of(number, files, name="", test="", inferences=()):
    about = ModelSettings(sdk="onnxruntime", files=files, model="model.onnx", name=name, test=test)
    return ModelRun(f"{name}#{number}", files, about, None, inferences)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([("a", "m"), ("b", "m")], [("c", "m"), ("a", "m")], ["a", "c"]),
        ([("a", "tmp1", "t1"), ("b", "tmp2", "t2")], [("c", "tmp3", "t2"), ("d", "tmp4", "t1")], ["d", "c"]),
        ([("a", "m", "t1"), ("b", "n", "t1")], [("c", "n", "t2"), ("d", "m", "t2")], ["d", "c"]),
        ([("a", "m"), ("b", "m")], [("c", "m")], [None, None]),
    ],
    ids=["content", "test", "name", "unclear"],
)
def test_models_of_two_runs_are_matched_only_where_that_is_clear(ours, theirs, expected):
    ours, theirs = ([run_of(n, *each) for n, each in enumerate(side)] for side in (ours, theirs))
    found = counterparts(ours, theirs)
    assert [found[each.name].key if each.name in found else None for each in ours] == expected


SIDE = st.dictionaries(st.sampled_from("abcdef"), st.tuples(st.sampled_from("mn"), st.sampled_from("st")))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(SIDE, SIDE)
def test_no_model_is_matched_twice_and_the_same_file_always_is(left, right):
    ours, theirs = ([run_of(files, files, *side[files]) for files in side] for side in (left, right))
    found = counterparts(ours, theirs)
    assert len({each.key for each in found.values()}) == len(found)
    assert all(found[each.name].key == each.key for each in ours if each.key in right)


def test_only_a_shape_whose_fastest_call_lost_much_is_worth_timing():
    def run(**calls):
        timed = [Inference({}, shape, "", each) for shape in calls for each in calls[shape]]
        return replace(run_of(0, "a"), inferences=tuple(timed))

    ours = run(small=[0.0001], large=[0.5, 0.01])
    assert _seems_slower(ours, run(small=[0.0002], large=[0.9, 0.012], other=[9]), 1.5) is None
    assert _seems_slower(ours, run(small=[0.0009], large=[0.03]), 1.5).shapes == "large"
    assert _seems_slower(ours, None, 1.5) is None


def test_the_slowest_models_of_an_sdk_that_changed_are_timed_in_any_case():
    seconds = [0.0001, 0.01, 0.02, 0.03, 0.04]
    models = [run_of(n, "a", inferences=(Inference({}, "", "", each),)) for n, each in enumerate(seconds)]
    old, other, new = (
        Behaviour(versions={"onnxruntime-gpu": sdk, "numpy": numpy}) for sdk, numpy in ("11", "12", "21")
    )
    assert list(_exposed(models, old, new)) == ["#4", "#3", "#2"]
    assert not _exposed(models, old, other) and not _exposed(models[:1], old, new)
