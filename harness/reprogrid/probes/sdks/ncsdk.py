"""Movidius NCSDK 2: mvNCCompile, then the FIFO API. Options are the compiler's, as named in FLAGS."""

import importlib

from . import _checks, _command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict

    from ..inference import Arrays, Context, Infer

FLAGS = {"shaves": "-s", "input_node": "-in", "output_node": "-on", "size": "-is"}
_OPTIONS = {
    "shaves": ("a number from 1 to 12", lambda number: _checks.is_count(number) and int(number) <= 12),
    "input_node": _checks.NAME,
    "output_node": _checks.NAME,
    "size": (
        "a list of a width and a height",
        lambda size: isinstance(size, list) and len(size) == 2 and all(map(_checks.is_count, size)),
    ),
}  # type: Dict[str, _checks.Rule]
_DEBUG = 0  # a hang returns no status, and only this level logs where it stood
_FIFO_ELEMENTS = 2


def _api() -> "Any":
    return importlib.import_module("mvnc.mvncapi")


def import_sdk() -> str:
    api = _api()
    major, minor = api.global_get_option(api.GlobalOption.RO_API_VERSION)[:2]
    return "{}.{:02d}".format(major, int(minor))


def compile_model(context: "Context") -> None:
    _checks.options(context, "ncsdk", _OPTIONS)
    command = ["mvNCCompile", context.model, "-o", context.compiled]
    if context.weights:
        command += ["-w", context.weights]
    for name, value in sorted(context.options.items()):
        command += [FLAGS[name]] + [str(each) for each in (value if isinstance(value, list) else [value])]
    _command.run(context, command)
    _command.require_output(context.compiled, "mvNCCompile")


def load(context: "Context") -> "Infer":
    if context.device != "ncs":
        context.blocked("NCSDK runs inferences on a stick only; give 'device: ncs' or 'iterations: 0'")
    api = _api()
    api.global_set_option(api.GlobalOption.RW_LOG_LEVEL, _DEBUG)
    device = _open(api, context)
    context.ran_on("ncs")
    with open(context.compiled, "rb") as file:
        return _Session(api, context, device, file.read())


def _open(api: "Any", context: "Context") -> "Any":
    """A stick that does not boot says nothing about the model."""
    handles = api.enumerate_devices()
    if not handles:
        context.broken("NCSDK sees no stick. Check its USB permissions, and libusb in the base image.")
    if len(handles) > 1:
        context.blocked("NCSDK sees several sticks and cannot tell which is leased. Plug in only one.")
    device = api.Device(handles[0])
    try:
        device.open()
    except Exception as error:
        context.broken("the stick did not open: {}. Replug it.".format(error))
    return device


class _Session:
    def __init__(self, api: "Any", context: "Context", device: "Any", compiled: bytes) -> None:
        self.context, self.device = context, device
        self.graph = api.Graph("graph")
        self.graph.allocate(device, compiled)
        self.to_stick = api.Fifo("input", api.FifoType.HOST_WO)
        self.from_stick = api.Fifo("output", api.FifoType.HOST_RO)
        for fifo, option in (
            (self.to_stick, api.GraphOption.RO_INPUT_TENSOR_DESCRIPTORS),
            (self.from_stick, api.GraphOption.RO_OUTPUT_TENSOR_DESCRIPTORS),
        ):
            fifo.allocate(device, self.graph.get_option(option)[0], _FIFO_ELEMENTS)

    def __call__(self, feeds: "Arrays") -> "Arrays":
        if len(feeds) != 1:
            self.context.broken("an NCSDK graph takes one input, not {}".format(len(feeds)))
        (array,) = feeds.values()
        if array.ndim == 4 and self.context.model.endswith(".prototxt"):
            array = array.transpose(0, 2, 3, 1)  # Caffe has the channels first, and the stick last
        self.to_stick.write_elem(array.astype("float32", order="C"), None)
        self.graph.queue_inference(self.to_stick, self.from_stick)
        return {"output": self.context.as_declared("output", self.from_stick.read_elem()[0])}

    def close(self) -> None:
        for handle in (self.to_stick, self.from_stick, self.graph):
            handle.destroy()
        self.device.close()
        self.device.destroy()
