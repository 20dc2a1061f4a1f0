from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.formats.caffe import prototxt
from reprogrid.reduce.problem import Problem, in_chunks, until_stuck
from reprogrid.workloads.signatures import stable_phrase


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 39), max_size=5), st.integers(1, 4))
def test_chunks_leave_exactly_what_is_needed_and_test_nothing_twice(needed, width):
    tested = []

    def test(items):
        tested.append(items)
        return items if needed <= set(items) else None

    without = in_chunks(lambda items: items, lambda items, chunk: tuple(n for n in items if n not in chunk))
    with ThreadPoolExecutor(width) as pool:
        problem = Problem([tuple(range(40))], test, lambda items: items, pool, width)
        until_stuck(problem, [without])
    assert set(problem.best) == needed
    assert len(tested) == len(set(tested))


def test_a_dropped_layers_readers_are_rewired():
    net = prototxt.parse("""
        name: "layer { in a string"  # layer { in a comment
        layer { name: "in" type: "Input" top: "data" input_param { shape { dim: 1 } } }
        layer { name: "a" bottom: "data" top: "a" }
        layer { name: "in-place" bottom: "a" top: "a" }
        layer { name: "b" bottom: "a" top: "b" }
    """)
    assert prototxt.removable(net) == [1, 2, 3]
    assert prototxt.without(net, [1, 2]).layers[1:] == ('layer { name: "b" bottom: "data" top: "b" }',)


def test_a_learnt_phrase_holds_no_tensor_name_number_or_path():
    log = "/src/a.cc:9 bad thing at conv3 weights because its rank is not 4"
    assert (
        stable_phrase("bad thing at conv3 weights because its rank is not N", log, {"weights"})
        == "because its rank is not"
    )
