"""Drive a model through an SDK's probe, and dump its outputs. The harness compares them."""

import importlib
import os
import sys
import zlib
from collections import OrderedDict

from . import gpu, stopwatch, timing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

    from .events import Events

    Arrays = Dict[str, Any]
    Infer = Callable[[Arrays], Arrays]

_CANNOT_COMPARE = "the output '{}' is {}, which reprogrid cannot compare. Cast it to float32 in the model."
_PLAIN_TYPES = ["str", "bool", "float16", "float32", "float64", "complex64", "complex128"] + [
    sign + str(bits) for sign in ("int", "uint") for bits in (8, 16, 32, 64)
]
_imported = {}  # type: Dict[str, Tuple[Any, str]]  # probes with their SDKs' versions, before a fork


class Context:
    """All that a probe is told, and all that it can say."""

    def __init__(self, job: "Dict[str, Any]", events: "Events") -> None:
        self.model = str(job["model"])
        self.weights = job["weights"]
        self.compiled = job["compiled"] or os.path.join(job["folder"], "compiled")
        # Each output's rank and type, where the model declares them, in the model's order.
        self.outputs = OrderedDict(
            (each["name"], None if each["shape"] is None else len(each["shape"])) for each in job["outputs"]
        )
        self.types = {each["name"]: each["dtype"] for each in job["outputs"]}
        self.expected_types = dict(job["expected_types"])  # by name, for a model that declares no outputs
        self.device = str(job["device"])
        self.threads = int(job["threads"])
        self.options = dict(job["options"])
        self.phase = events.phase
        # Timed or under compute-sanitizer: a probe should then do nothing that it can leave out.
        self.measured = bool(job.get("timed") or job.get("under_sanitizer"))
        self.screened = bool(job.get("screened")) and not self.measured  # its idle threads should not spin
        self.allows_tf32 = gpu.allows_tf32()  # as far as the GPU and NVIDIA_TF32_OVERRIDE go
        self._events = events

    def ran_on(self, device: str) -> None:
        self._events.send("device", name=device)

    def nodes_ran_on(self, counts: "Dict[str, int]") -> None:
        """How many nodes ran on each kind of device. If none did on the one asked for, that is an error."""
        self._events.send("nodes", counts=counts)
        if counts and self.device not in counts:
            self.ran_on(" and ".join(sorted(counts)))

    def computed_in(self, precision: str) -> None:
        """How the SDK multiplies float32 matrices: "single", "tf32" or "half"."""
        self._events.send("precision", name=precision)

    def device_memory(self, mib: float) -> None:
        """The most that was in use, by the count of an allocator that keeps a pool."""
        self._events.send("device memory", mib=mib)

    def as_declared(self, name: str, array: "Any") -> "Any":
        """For an SDK that by design works in a few types only. No cast is made that hides an error."""
        dtype = self.types.get(name) or self.expected_types.get(name)
        if dtype not in _PLAIN_TYPES or dtype in ("str", array.dtype.name):
            return array
        cast = array.astype(dtype)
        is_rounding = array.dtype.name == "float32" and cast.dtype.kind == "f"
        return cast if is_rounding or (cast == array).all() else array

    def blocked(self, reason: str) -> None:
        self._events.give_up("blocked", reason)

    def broken(self, reason: str) -> None:
        self._events.give_up("broken", reason)


def load_probe(probe: str) -> "Any":
    """A built-in probe by its name, or a project's by its path."""
    if not probe.endswith(".py"):
        return importlib.import_module(".sdks." + probe, __package__)
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("reprogrid_probe", probe)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_ahead(name: str) -> "Any":
    """Make the imports with which an attempt begins. Returns the probe."""
    probe = load_probe(name)
    _imported[name] = probe, str(probe.import_sdk())
    importlib.import_module("numpy")
    return probe


def run(job: "Dict[str, Any]", events: "Events", drive: "Optional[Callable[..., None]]" = None) -> None:
    """`drive` takes over once the SDK is imported."""

    def sdk_call(phase: str, function: "Callable[..., Any]", *arguments: "Any") -> "Any":
        events.phase(phase)
        try:
            return function(*arguments)
        except Exception as error:
            import traceback

            traceback.print_exc()
            events.exception(error, phase == "import")
            os._exit(1)

    try:
        probe, numpy = _import(job, events, sdk_call)
        (drive or _drive)(job, events, sdk_call, probe, numpy)
    except Exception as error:  # not from the SDK: a full disk, say
        ending = "machine" if isinstance(error, (OSError, MemoryError)) else "broken"
        events.give_up(ending, "the probe failed: {}: {}".format(type(error).__name__, error))


def _import(job: "Dict[str, Any]", events: "Events", sdk_call: "Callable[..., Any]") -> "Tuple[Any, Any]":
    if job.get("switches"):
        from . import switches

        switches.install(job, events)
    probe, version = _imported.get(job["probe"]) or (load_probe(job["probe"]), None)
    events.send("version", text=str(sdk_call("import", probe.import_sdk)) if version is None else version)
    return probe, sdk_call("import", importlib.import_module, "numpy")


def _drive(
    job: "Dict[str, Any]", events: "Events", sdk_call: "Callable[..., Any]", probe: "Any", numpy: "Any"
) -> None:
    steps = [{name: numpy.load(path) for name, path in step.items()} for step in job["inputs"]]
    context = Context(job, events)
    events.baseline()
    compiles = hasattr(probe, "compile_model")
    if (job["compiled"] or job["compile_only"]) and not compiles:
        context.blocked("this SDK's probe has no compile step of its own; remove 'compiled_with'")
    if compiles and not job["compiled"]:
        _, spent = sdk_call("compile", stopwatch.timed, probe.compile_model, context)
        if "compile" in job["timed"]:
            stopwatch.report(events, "compile", job["threads"], spent)
    loads = not job["compile_only"] and (job["iterations"] or not compiles)
    if loads and job["timed"]:
        timing.run(
            job,
            events,
            sdk_call,
            lambda threads: probe.load(Context(dict(job, threads=threads), events)),
            steps,
            lambda result: flatten(numpy, result.items()),
        )
    elif loads:
        infer = sdk_call("load", probe.load, context)
        if job.get("watched"):
            events.send("usual precision", name=gpu.usual_precision())
        with open(os.path.join(job["folder"], "outputs"), "wb") as file:
            dump(job, context, events, sdk_call, infer, steps, file)
        gpu.checkpoint(events, "end")
        # Releasing the model is the SDK's work too, and a place where it crashes.
        sdk_call("exit", getattr(infer, "close", sys.stdout.flush))
        del infer
    events.send("done")


def dump(
    job: "Dict[str, Any]",
    context: Context,
    events: "Events",
    sdk_call: "Callable[..., Any]",
    infer: "Infer",
    steps: "List[Arrays]",
    file: "Any",
) -> None:
    """Make the job's inferences, and write their outputs to the file."""
    import numpy

    for name, dtype in context.types.items() if job["iterations"] else ():
        if dtype and dtype not in _PLAIN_TYPES:
            context.blocked(_CANNOT_COMPARE.format(name, dtype))
    dumped = [[] for _ in steps]  # type: List[List[Any]]
    for number in range(1, job["iterations"] + 1):
        step = (number - 1) % len(steps)
        feeds = {name: array.copy() for name, array in steps[step].items()}
        result = sdk_call("inference {}".format(number), infer, feeds)
        outputs = list(flatten(numpy, sorted(result.items())))
        for name, array in outputs:
            if array.dtype.kind not in "SU" and array.dtype.name not in _PLAIN_TYPES:
                context.blocked(_CANNOT_COMPARE.format(name, array.dtype.name))
        # A repeat of what this step gave last time needs no second comparison.
        repeats = outputs if job["iterations"] > len(steps) else []
        summary = [(name, a.shape, a.dtype.str, zlib.crc32(a.tobytes())) for name, a in repeats]
        if dumped[step] != summary or not summary:
            dumped[step] = summary
            for _, array in outputs:
                numpy.save(file, array, allow_pickle=False)
            file.flush()
            events.send("outputs", inference=number, names=[name for name, _ in outputs])


def flatten(numpy: "Any", outputs: "Any") -> "Iterator[Tuple[str, Any]]":
    """Sequences and maps become one array per element: y[0], y[1] and so on. An empty one is y[]."""
    for name, value in outputs:
        if isinstance(value, (list, tuple, dict)):
            items = sorted(value.items()) if isinstance(value, dict) else list(enumerate(value))
            yield from flatten(
                numpy, [("{}[{}]".format(name, key), item) for key, item in items or [("", numpy.zeros(0))]]
            )
        elif value is not None:
            array = numpy.asarray(value)
            is_text = array.dtype.kind == "O" and all(isinstance(each, (str, bytes)) for each in array.flat)
            yield name, array.astype(str) if is_text else array
