"""The passes over a shell script and its sources, against predicates that need no process."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnx.parser
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reprogrid.formats.editor import Greedy, InChunks
from reprogrid.formats.shell import sources, syntax
from reprogrid.formats.workload import Workload
from reprogrid.reduce.problem import Problem, greedy, in_chunks, until_stuck
from reprogrid.workloads.registry import kind_of
from reprogrid.workloads.shell import as_script

pytestmark = pytest.mark.unit


def shrunk(folder, code, is_kept):
    """`is_kept` is given the folder that a candidate was written to."""
    (folder / "given/run.sh").parent.mkdir(exist_ok=True)
    (folder / "given/run.sh").write_text(code)
    workload = Workload(key=str(folder), folder=folder / "given", script="run.sh")
    editor, places = kind_of(workload).editor(workload), (folder / str(n) for n in range(10**6))

    def written(source):
        return editor.write(source, workload, next(places)).folder

    passes = [
        greedy(each.candidates) if isinstance(each, Greedy) else in_chunks(each.items, each.without)
        for each in editor.passes
        if isinstance(each, Greedy | InChunks)
    ]
    with ThreadPoolExecutor(1) as pool:
        problem = Problem(
            [editor.parse(workload)], lambda it: it if is_kept(written(it)) else None, editor.key, pool
        )
        until_stuck(problem, passes)
    sizes = list(map(editor.size, problem.history))
    assert sizes[-1] == min(sizes)
    return written(problem.best)


@pytest.mark.parametrize(
    ("code", "needed", "left"),
    [
        (
            "A=1 B=2 tool -v in.bin --seed 7 \\\n  --fuse=1 >log 2>&1\n",
            "B=2 tool in.bin --fuse=1",
            "B=2 tool in.bin --fuse=1\n",
        ),
        ("mkdir out\n[ -f done ]\n", "-f", "[ -f done ]\n"),
        ("#!/bin/sh\n# why\nset -e; tool -x\n\necho done # end\n", "tool -x", "#!/bin/sh\ntool -x\n"),
        ("for n in 1 2; do\n  if true; then a && tool -x | tee log; fi\ndone\n", "tool -x", "tool -x\n"),
        ('ARGS="--a 1 --b 2"\ntool $ARGS\n', "--b $ARGS", 'ARGS=" --b"\ntool $ARGS\n'),
        ("ARGS=(--a 1 --b 2)\ntool ${ARGS[@]}\n", "--b ${ARGS[@]}", "ARGS=( --b)\ntool ${ARGS[@]}\n"),
        ("python - <<E\nimport a\nb()\nc()\nE\n", "python b()", "python - <<E\nb()\nE\n"),
        ("""tool '{"a": {"b": {"p": "(?:", "q": 1}}, "c": 2}'\n""", "(?:", """tool '{"p":"(?:"}'\n"""),
    ],
)
def test_only_what_is_needed_is_left(tmp_path, code, needed, left):
    def is_kept(folder):
        return all(each in (folder / "run.sh").read_text() for each in needed.split())

    assert (shrunk(tmp_path, code, is_kept) / "run.sh").read_text() == left


def test_a_model_that_is_named_shrinks_and_the_users_file_stays(tmp_path, own_cache):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[4,8] x) => (float[4,8] y) { a = Relu (x)  b = Erf (a)  c = Neg (b)  y = Abs (c) }
    """)
    (tmp_path / "given/nets").mkdir(parents=True)
    for name in ("nets/net.onnx", "spare.onnx"):
        onnx.save(model, tmp_path / "given" / name)
    (tmp_path / "given/cut.onnx").write_bytes(b"not a model")

    def operators(folder):
        return [node.op_type for node in onnx.load(folder / "nets/net.onnx").graph.node]

    left = shrunk(tmp_path, "tool\n", lambda it: (it / "nets/net.onnx").exists() and "Erf" in operators(it))
    assert operators(left) == ["Erf"] and len(operators(tmp_path / "given")) == 4
    assert not (left / "spare.onnx").exists() and (left / "cut.onnx").read_bytes() == b"not a model"


def test_a_source_loses_lines_blocks_and_long_calls_and_no_candidate_splits_a_bracket():
    best = [
        b'// why\nint f() {\n  return 1;\n}\n\nint main() {\n  log("(",\n      2);\n'
        b"  for (;;) {\n    if (x) {\n      boom();\n    }\n  }\n}\n"
    ]

    def adopt(text):
        assert text.count(b"{") == text.count(b"}") and (b"log" in text) == (b"2);" in text)
        if is_kept := b"main" in text and b"boom" in text and text.endswith(b"\n}\n"):
            best.append(text)
        return is_kept

    for _ in range(2):
        sources.shrink(best[-1], adopt)
    assert best[-1].split() == b"int main() { boom(); }".split()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("ab-= '\"$\\;é{", max_size=6), min_size=2, max_size=5))
@example(["a", "=="])
def test_a_typed_word_stays_one_word_whatever_goes(words):
    code = as_script(("tool", *words)).encode()
    spans = syntax.single_words(code)
    assert len(spans) == len(words)
    for place, span in enumerate(spans):
        left = syntax.replaced(code, {span: b""}).decode().partition("\n")[2]
        assert shlex.split(left) == ["tool", *words[:place], *words[place + 1 :]]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.integers(0, 9), lambda it: st.lists(it) | st.dictionaries(st.text("a'"), it), max_leaves=6
    )
)
def test_a_json_argument_only_gets_shorter(value):
    code = f"tool {shlex.quote(json.dumps(value))}\n".encode()
    for smaller in syntax.smaller_values(code):
        assert len(json.dumps(json.loads(shlex.split(smaller.decode())[1]))) < len(json.dumps(value))
