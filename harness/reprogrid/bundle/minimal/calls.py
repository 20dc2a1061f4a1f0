"""What each probe does, as the few lines that a user of its SDK would write. Running them is the check."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reprogrid.formats.workload import Workload
from reprogrid.scenario.cell import Cell
from reprogrid.support import versions
from reprogrid.support.variables import NO_TELEMETRY
from reprogrid.verdict.arrays import Arrays


@dataclass(frozen=True)
class Subject:
    cell: Cell
    workload: Workload
    files: Mapping[str, str]  # in the bundle, by their keys in a scenario
    inputs: Sequence[Arrays]
    outputs: Sequence[str]  # the names, as far as they are known; in the model's order if it declares them
    threads: int
    releases: Sequence[str]  # on which the script must run
    precision: str | None = None  # in which the SDK computed, if that is known
    inline: bool = False  # the variable `model` holds the model's bytes

    @property
    def model(self) -> str:
        return "model" if self.inline else ascii(self.files["model"])

    @property
    def device(self) -> str:
        return self.cell.row.need.kind


@dataclass(frozen=True)
class Calls:
    """`infer` reads the variable `inputs`. Then `outputs` has the expression for each output, by its name."""

    imports: Sequence[str]
    load: Sequence[str]
    infer: Sequence[str]
    outputs: Mapping[str, str]
    setup: Sequence[str] = ()  # once, however often the model is loaded
    env: Mapping[str, str] | None = None
    plain: bool = True  # every output has the type and the rank that the model declares


def plain_calls(subject: Subject) -> Calls | None:
    """None for a probe or a setting that only the probe itself knows."""
    write = _WRITERS.get(subject.cell.sdk.recipe.probe or "")
    return write(subject) if write else None


def through_probe(subject: Subject) -> Calls:
    files = ", ".join(f"{key}={subject.files.get(key)!a}" for key in ("model", "weights"))
    return Calls(
        imports=[
            "import drive_sdk  # the calls to the SDK are in this file",
            "from repro import SETTINGS",
            "from supervisor.probes import inference",
        ],
        setup=[
            "drive_sdk.import_sdk()",
            "folder = tempfile.TemporaryDirectory()",
            f"job = dict(SETTINGS['job'], {files}, folder=folder.name)",
            "ignore = lambda *_, **__: None",
            "events = types.SimpleNamespace(phase=ignore, send=ignore, give_up=lambda _, why: sys.exit(why))",
            *(["drive_sdk.compile_model(inference.Context(job, events))"] if _compiles(subject.cell) else []),
        ],
        load=["infer = drive_sdk.load(inference.Context(job, events))"],
        infer=["outputs = dict(inference._flatten(np, infer(inputs).items()))"],
        outputs=_by_name(subject),
    )


def _compiles(cell: Cell) -> bool:
    return bool(cell.sdk.probe) and b"\ndef compile_model(" in Path(str(cell.sdk.probe)).read_bytes()


def _by_name(subject: Subject) -> dict[str, str]:
    return {name: f"outputs[{name!a}]" for name in subject.outputs}


def _by_place(subject: Subject, expression: str = "outputs[{}]") -> dict[str, str]:
    """Of several outputs that the model does not declare, the order is not known."""
    names = [each.name for each in subject.workload.declared]
    names = names or list(subject.outputs if len(subject.outputs) == 1 else ())
    return {name: expression.format(place) for place, name in enumerate(names)}


_PROVIDERS = {"cpu": "CPU", "cuda": "CUDA", "amd-gpu": "ROCM"}
_LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


def _onnxruntime(subject: Subject) -> Calls | None:
    if subject.device not in _PROVIDERS:
        return None
    provider = repr(f"{_PROVIDERS[subject.device]}ExecutionProvider")
    setup, more = ["options = ort.SessionOptions()", f"options.intra_op_num_threads = {subject.threads}"], ""
    for name, value in subject.cell.row.options.items():
        if name == "optimization":
            setup.append(
                f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{_LEVELS[value]}"
            )
        elif name == "disabled_optimizers":
            more = f", disabled_optimizers={[value] if isinstance(value, str) else list(value)!a}"
        elif name == "config":
            texts = {key: str(int(each) if isinstance(each, bool) else each) for key, each in value.items()}
            setup += [f"options.add_session_config_entry({key!a}, {each!a})" for key, each in texts.items()]
        elif name.isidentifier():
            setup.append(f"options.{name} = {value!a}")
        else:
            return None
    load = [f"session = ort.InferenceSession({subject.model}, options, providers=[{provider}]{more})"]
    if subject.device != "cpu":
        setup += ["getattr(ort, 'preload_dlls', list)()"] if subject.device == "cuda" else []
        load += [f"session.get_providers().index({provider})  # it must not have fallen back to the CPU"]
        load += ["session.disable_fallback()"]
    feeds = "inputs"
    if any(array.dtype.kind == "U" for step in subject.inputs for array in step.values()):
        feeds = "{name: a.astype(object) if a.dtype.kind == 'U' else a for name, a in inputs.items()}"
    infer = [f"outputs = session.run(None, {feeds})"]
    return Calls(["import onnxruntime as ort"], load, infer, _by_place(subject), setup, NO_TELEMETRY)


def _opencv(subject: Subject) -> Calls | None:
    if subject.files["model"].endswith(".onnx"):
        read = f"readNetFromONNX({'np.frombuffer(model, np.uint8)' if subject.inline else subject.model})"
    elif subject.inline:
        return None
    else:
        read = f"readNet({subject.model}, {subject.files.get('weights', '')!a})"
    load = [f"net = cv2.dnn.{read}"]
    for name, value in subject.cell.row.options.items():
        if name not in ("fusion", "winograd"):
            return None
        load.append(f"net.enable{name.title()}({value!a})")
    if subject.device == "cuda":
        load += ["net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)"]
        load += ["net.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)"]
    # A bare 3-D array would be taken for an image with channels.
    is_3d = any(array.ndim == 3 for step in subject.inputs for array in step.values())
    given = "cv2.Mat(array, wrap_channels=False)" if is_3d else "array"
    names = [each.name for each in subject.workload.declared]
    forward = f"net.forward({ascii(names) if names else 'net.getUnconnectedOutLayersNames()'})"
    infer = ["for name, array in inputs.items():", f"    net.setInput({given}, name)"]
    infer.append(f"outputs = [net.forward({names[0]!a})]" if len(names) == 1 else f"outputs = {forward}")
    setup = [f"cv2.setNumThreads({subject.threads})"]
    return Calls(["import cv2"], load, infer, _by_place(subject), setup, plain=False)


_OPENVINO_DEVICES = {"cpu": "CPU", "intel-gpu": "GPU", "npu": "NPU"}


def _openvino(subject: Subject) -> Calls | None:
    if subject.device not in _OPENVINO_DEVICES:
        return None
    config = {} if subject.device == "npu" else {"INFERENCE_PRECISION_HINT": "f32"}
    config |= {"INFERENCE_NUM_THREADS": str(subject.threads)} if subject.device == "cpu" else {}
    for name, value in subject.cell.row.options.items():
        config[name] = ("YES" if value else "NO") if isinstance(value, bool) else str(value)
    weights = f", {subject.files['weights']!a}" if "weights" in subject.files else ""
    model, device = f"core.read_model({subject.model}{weights})", _OPENVINO_DEVICES[subject.device]
    imports, setup = ["from openvino import Core"], ["core = Core()"]
    if any(versions.matches("<2023.1", each) for each in subject.releases):  # newer ones lack this module
        imports = [
            "try:",
            f"    {imports[0]}",
            "except ImportError:",
            "    from openvino.runtime import Core",
        ]
    return Calls(
        imports,
        load=[f"request = core.compile_model({model}, {device!r}, config).create_infer_request()"],
        infer=["request.infer(inputs)"],
        outputs=_by_place(subject, "request.get_output_tensor({}).data"),
        setup=[*setup, f"config = {config!a}"],
    )


def _tensorflow(subject: Subject) -> Calls | None:
    named = subject.cell.row.options.get("outputs") or subject.outputs
    names = [named] if isinstance(named, str) else list(named)
    fetches = ascii({name: name if ":" in name else f"{name}:0" for name in names})
    if not names:
        nodes = (
            "[op for op in graph.get_operations() if op.type not in ('Const', 'Placeholder') and op.outputs]"
        )
        fetches = f"[op.outputs[0] for op in {nodes} if not any(t.consumers() for t in op.outputs)]"
    threads = f"intra_op_parallelism_threads={subject.threads}, inter_op_parallelism_threads=1"
    load = [
        f"with open({subject.model}, 'rb') as file, tf.Graph().as_default() as graph:",
        "    tf.import_graph_def(tf.GraphDef.FromString(file.read()), name='')",
        f"session = tf.Session(graph=graph, config=tf.ConfigProto({threads}))",
        f"fetches = {fetches}",
    ]
    feeds = "{name if ':' in name else name + ':0': array for name, array in inputs.items()}"
    infer = [f"outputs = session.run(fetches, {feeds})"]
    return Calls(["import tensorflow.compat.v1 as tf"], load, infer, _by_name(subject))


def _caffe(subject: Subject) -> Calls | None:
    setup = [f"caffe.set_mode_{'gpu' if subject.device == 'cuda' else 'cpu'}()", "caffe.set_random_seed(0)"]
    if subject.inline:
        setup += ["file = tempfile.NamedTemporaryFile(buffering=0)", "file.write(model)"]
    weights = f", weights={subject.files['weights']!a}" if "weights" in subject.files else ""
    load = [f"net = caffe.Net({'file.name' if subject.inline else subject.model}, caffe.TEST{weights})"]
    infer = [
        "for name, array in inputs.items():",
        "    net.blobs[name].reshape(*array.shape)",
        "    net.blobs[name].data[...] = array",
        "outputs = net.forward()",
    ]
    return Calls(["import caffe"], load, infer, _by_name(subject), setup)


def _torch(subject: Subject) -> Calls | None:
    options, device = subject.cell.row.options, subject.device
    setup = [f"torch.set_num_threads({subject.threads})", "torch.manual_seed(0)"]
    if "tf32" in options:
        setup += [
            f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {options['tf32']!a}"
        ]
    to = "" if device == "cpu" else f".to({device!r})"
    if subject.files["model"].endswith(".pt2"):
        load = [f"program = torch.export.load({subject.model})", f"model = program.module(){to}"]
        arguments = f"*[torch.from_numpy(inputs[name]){to} for name in program.graph_signature.user_inputs]"
    else:
        load = [f"model = torch.jit.load({subject.model}, map_location={device!r}).eval()"]
        arguments = f"**{{name: torch.from_numpy(array){to} for name, array in inputs.items()}}"
    load += ["model = torch.compile(model)"] if options.get("compile") else []
    plain = "" if options.get("optimize", True) else ", torch.jit.optimized_execution(False)"
    infer = [f"with torch.no_grad(){plain}:", f"    outputs = model({arguments})"]
    outputs = {}
    for name in subject.outputs:  # the probe calls a result that is no dict `output`
        places = re.fullmatch(r"output((?:\[\d+\])*)", name)
        outputs[name] = f"outputs{places[1] if places else f'[{name!a}]'}.cpu().numpy()"
    return Calls(["import torch"], load, infer, outputs, setup)


_KERNELS = {"builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}


def _litert(subject: Subject) -> Calls | None:
    options = subject.cell.row.options
    kernels = _KERNELS.get(options.get("kernels", ""))
    resolver = f", experimental_op_resolver_type=litert.OpResolverType.{kernels}" if kernels else ""
    arguments = f"model_path={subject.model}, num_threads={subject.threads}{resolver}"
    load = [
        f"interpreter = litert.Interpreter({arguments})",
        "index = {each['name']: each['index'] for each in interpreter.get_input_details()}",
    ]
    if subject.cell.row.iterations == 0:
        load.append("interpreter.allocate_tensors()")
    infer = [
        "for name, array in inputs.items():",
        "    interpreter.resize_tensor_input(index[name], array.shape)",
        "interpreter.allocate_tensors()",
        *(
            ["interpreter.reset_all_variables()"]
            if subject.inputs[1:] and not options.get("keep_state")
            else []
        ),
        "for name, array in inputs.items():",
        "    interpreter.set_tensor(index[name], array)",
        "interpreter.invoke()",
        "details = interpreter.get_output_details()",
        "outputs = {each['name']: interpreter.get_tensor(each['index']) for each in details}",
    ]
    return Calls(["from ai_edge_litert import interpreter as litert"], load, infer, _by_name(subject))


_WRITERS: Mapping[str, Callable[[Subject], Calls | None]] = {
    "onnxruntime": _onnxruntime,
    "opencv": _opencv,
    "openvino": _openvino,
    "tensorflow": _tensorflow,
    "caffe": _caffe,
    "torch": _torch,
    "litert": _litert,
}
