"""OpenVINO 2018 R1 on the CPU, through the image's bridge.cpp. Converts a frozen graph at FP32.

Option: `output`, the name of the graph's last node, which is "output" unless given.
"""

import ctypes
import glob
import os
import re
import sys

from . import _checks, _command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional

    from ..inference import Arrays, Context, Infer

_BRIDGE = "libreprogrid_bridge.so"


def _tool(*parts: str) -> str:
    return os.path.join(os.environ["INTEL_CVSDK_DIR"], "deployment_tools", *parts)


def import_sdk() -> str:
    ctypes.CDLL(_BRIDGE)
    # The library reports only a build number; the installer puts the release in the folder's name.
    found = re.search(r"computer_vision_sdk_([\d.]+)", os.path.realpath(_tool()))
    return found.group(1) if found else ""


def compile_model(context: "Context") -> None:
    _checks.options(context, "openvino-2018", {"output": _checks.NAME})
    command = [sys.executable, _tool("model_optimizer", "mo_tf.py"), "--input_model", context.model]
    command += ["--output", context.options.get("output", "output"), "--data_type", "FP32"]
    _command.run(context, command + ["--output_dir", context.compiled, "--model_name", "model"])
    _command.require_output(os.path.join(context.compiled, "model.xml"), "the Model Optimizer")


def load(context: "Context") -> "Infer":
    import numpy

    bridge = ctypes.CDLL(_BRIDGE)
    bridge.bridge_load.restype = bridge.bridge_infer.restype = ctypes.c_char_p
    # Some layers live in an extension, which is used if the installer left a built one.
    extensions = glob.glob(_tool("inference_engine", "lib", "ubuntu_16.04", "*", "libcpu_extension_avx2.so"))
    files = [os.path.join(context.compiled, name) for name in ("model.xml", "model.bin")]
    _check(bridge.bridge_load(*map(os.fsencode, files + (extensions[:1] or [""]))))
    context.ran_on("cpu")

    def infer(feeds: "Arrays") -> "Arrays":
        if len(feeds) != 1:
            context.broken("the openvino-2018 probe takes one input, not {}".format(len(feeds)))
        (array,) = feeds.values()
        # The Model Optimizer has moved the channels to the front.
        array = (array.transpose(0, 3, 1, 2) if array.ndim == 4 else array).astype("float32", order="C")
        output, size = ctypes.POINTER(ctypes.c_float)(), ctypes.c_size_t()
        given = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.size)
        _check(bridge.bridge_infer(given[0], given[1], ctypes.byref(output), ctypes.byref(size)))
        values = numpy.array(output[: size.value], "float32")
        name = context.options.get("output", "output")
        return {name: context.as_declared(name, values.reshape(len(array), -1))}

    return infer


def _check(error: "Optional[bytes]") -> None:
    if error is not None:
        raise RuntimeError(error.decode(errors="replace"))
