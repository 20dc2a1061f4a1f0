import flatbuffers
import numpy as np
import pytest
import tflite
from hypothesis import given, settings
from hypothesis import strategies as st

from reprogrid.formats.litert.write import write_model
from reprogrid.formats.random_inputs import Input, synthesise
from reprogrid.formats.registry import format_for
from reprogrid.support.errors import BadInput

SHOWN = {"model": "m.tflite", "inputs": "in.npz", "expected": "out.npz"}
TABLE = np.random.default_rng(0).standard_normal((5, 3), np.float32)


def lookup(path):
    """y = tanh(TABLE[ids] + x)"""
    rows = np.zeros((40, 3), np.float32)
    tensors = {"ids": np.zeros(40, np.int32), "x": rows, "table": TABLE, "rows": rows, "sum": rows, "y": rows}
    nodes = [("GATHER", ["table", "ids"], "rows"), ("ADD", ["rows", "x"], "sum"), ("TANH", ["sum"], "y")]
    write_model(
        path, tensors, nodes, ["ids", "x"], {"rows": ("GatherOptions", {}), "sum": ("AddOptions", {})}
    )
    return path


def check(model, inputs=(), expected=()):
    return format_for(model).check(model, inputs, expected, SHOWN)


@pytest.mark.unit
def test_made_up_indices_cover_their_table_and_stay_inside_it(tmp_path):
    checked = check(lookup(tmp_path / "m.tflite"))
    assert checked.synthetic and len(checked.inputs) == 3
    assert {int(each) for step in checked.inputs for each in step["ids"]} == set(range(5))
    assert [(each.name, each.dtype) for each in checked.declared] == [("y", "float32")]


@pytest.mark.unit
@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["bool", "int8", "uint8", "int16", "int64", "float16", "float32", "complex64"]),
    st.lists(st.integers(0, 4), max_size=3),
    st.none() | st.integers(1, 1000),
    st.booleans(),
)
def test_made_up_inputs_are_as_declared_and_always_the_same(dtype, shape, entries, quantised):
    wanted = [Input("x", dtype, tuple(shape), entries, quantised)]
    for one, again in zip(synthesise(wanted, "m"), synthesise(wanted, "m"), strict=True):
        assert (one["x"].dtype.name, one["x"].shape) == (dtype, tuple(shape))
        assert np.array_equal(one["x"], again["x"])
        assert not (entries and one["x"].dtype.kind in "iu") or ((one["x"] >= 0) & (one["x"] < entries)).all()


@pytest.mark.unit
def test_a_file_that_is_cut_short_or_no_model_is_refused(tmp_path):
    whole = lookup(tmp_path / "m.tflite").read_bytes()
    for damaged in (b"", b"version https://git-lfs", *(whole[:size] for size in range(8, len(whole), 16))):
        (tmp_path / "m.tflite").write_bytes(damaged)
        with pytest.raises(BadInput, match="not a LiteRT model, or not a whole one"):
            check(tmp_path / "m.tflite")


@pytest.mark.unit
def test_expected_outputs_need_inputs_and_a_known_name(tmp_path):
    model = lookup(tmp_path / "m.tflite")
    with pytest.raises(BadInput, match="no random inputs"):
        check(model, (), [{"y": TABLE}])
    with pytest.raises(BadInput, match="has no output 'z'"):
        check(model, check(model).inputs[:1], [{"z": TABLE}])


@pytest.mark.unit
def test_inputs_in_another_layout_are_left_to_the_probe(tmp_path):
    inputs = [{"ids": np.zeros(40, np.int32), "x": np.zeros((3, 40), np.float32)}]
    checked = check(lookup(tmp_path / "m.tflite"), inputs)
    assert checked.inputs == inputs and not checked.declared


@pytest.mark.slow
def test_real_releases_are_held_to_the_references_and_a_wrong_file_is_no_failure_of_theirs(workspace):
    ids, x = np.arange(40, dtype=np.int32) % 5, np.ones((40, 3), np.float32)
    right = np.tanh(TABLE[ids] + x)
    files = {
        "made-up": {},
        "right": {"inputs": {"ids": ids, "x": x}, "expected": {"y": right}},
        "wrong": {"inputs": {"ids": ids, "x": x}, "expected": {"y": right + 0.1}},
        "double": {"inputs": {"ids": ids, "x": x.astype(float)}},
        "misnamed": {"inputs": {"ids": ids, "X": x}},
    }
    for name, arrays in files.items():
        keys = "".join(f"{key}: {key}.npz\n" for key in arrays)
        text = f"model: m.tflite\n{keys}matrix: [{{sdk: litert, releases: [1.0.1, 2.4.1]}}]"
        folder = workspace.write(f"scenarios/{name}/scenario.yaml", text).parent
        lookup(folder / "m.tflite")
        for key, step in arrays.items():
            np.savez(folder / f"{key}.npz", **step)
    cells = workspace.run("-j", "1").cells
    verdicts = {
        "made-up": "pass",
        "right": "pass",
        "wrong": "different",
        "double": "error",
        "misnamed": "error",
    }
    assert sorted((each["scenario"], each["verdict"]) for each in cells) == sorted(2 * [*verdicts.items()])
    for cell in cells:
        if cell["scenario"] == "made-up":
            assert "litert" in cell["reference"] and "openvino" in cell["reference"]
        if cell["scenario"] == "double":
            assert "astype('float32')" in cell["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(("keep_state", "verdict"), [("false", "pass"), ("true", "different")])
def test_a_resource_variable_starts_anew_in_each_inference(workspace, keep_state, verdict):
    """The model adds its input to a variable that it cannot reset, and gives the sum."""
    text = f"""
        model: m.tflite
        inputs: inputs.npz
        expected: expected.npz
        iterations: 3
        options: {{kernels: builtin, keep_state: {keep_state}}}
        matrix: [{{sdk: litert, releases: [1.0.1, 2.4.1]}}]
    """
    folder = workspace.write("scenarios/counter/scenario.yaml", text).parent
    x = np.ones(2, np.float32)
    (folder / "m.tflite").write_bytes(accumulator())
    np.savez(folder / "inputs.npz", x=x)
    np.savez(folder / "expected.npz", y=x)
    assert set(workspace.run("-j", "1").verdicts().values()) == {verdict}


def accumulator():
    builder = flatbuffers.Builder()

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def tables(*items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def ints(*values):
        return builder.CreateNumpyVector(np.array(values, np.int32))

    def tensor(name, kind="FLOAT32", buffer=0):
        shape, kind = ints(2) if kind == "FLOAT32" else ints(), getattr(tflite.TensorType, kind)
        return table("Tensor", Name=builder.CreateString(name), Shape=shape, Type=kind, Buffer=buffer)

    names = ["VAR_HANDLE", "ASSIGN_VARIABLE", "READ_VARIABLE", "ADD", "CALL_ONCE"]

    def node(name, given, made, kind="NONE", **options):
        more = {"BuiltinOptions": table(kind, **options)} if options else {}
        fields = {"Inputs": ints(*given), "Outputs": ints(*made), "OpcodeIndex": names.index(name)}
        return table("Operator", BuiltinOptionsType=getattr(tflite.BuiltinOptions, kind), **fields, **more)

    def handle():
        return node("VAR_HANDLE", [], [0], "VarHandleOptions", SharedName=builder.CreateString("sum"))

    def graph(tensors, nodes, given, made):
        ends = {"Inputs": ints(*given), "Outputs": ints(*made)}
        return table("SubGraph", Tensors=tables(*tensors), Operators=tables(*nodes), **ends)

    steps = [node("CALL_ONCE", [], [], "CallOnceOptions", InitSubgraphIndex=1), handle()]
    steps += [node("READ_VARIABLE", [0], [2]), node("ADD", [1, 2], [3]), node("ASSIGN_VARIABLE", [0, 3], [])]
    main = graph([tensor("sum", "RESOURCE"), *map(tensor, ["x", "before", "y"])], steps, [1], [3])
    zeros = [tensor("sum", "RESOURCE"), tensor("zeros", buffer=1)]
    start = graph(zeros, [handle(), node("ASSIGN_VARIABLE", [0, 1], [])], [], [])
    numbers = [getattr(tflite.BuiltinOperator, each) for each in names]
    codes = [table("OperatorCode", BuiltinCode=n, DeprecatedBuiltinCode=min(n, 127)) for n in numbers]
    buffers = tables(table("Buffer"), table("Buffer", Data=builder.CreateByteVector(bytes(8))))
    parts = {"OperatorCodes": tables(*codes), "Subgraphs": tables(main, start), "Buffers": buffers}
    builder.Finish(table("Model", Version=3, **parts), b"TFL3")
    return bytes(builder.Output())
