"""The Myriad compiler in OpenVINO 2021's wheels, which needs no stick. It only compiles.

Option: `platform`, 2450 for the first stick's Myriad 2 (the default) or 2480 for the Myriad X.
"""

import glob
import os
import shutil

from . import _command, openvino

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..inference import Context

import_sdk = openvino.import_sdk

_BLOB_MAGIC = b"\x7felf"


def compile_model(context: "Context") -> None:
    import openvino.inference_engine as api

    platform = str(context.options.get("platform", 2450))
    if set(context.options) - {"platform"} or platform not in ("2450", "2480"):
        context.broken("the myriad probe's one option is 'platform', which is 2450 or 2480")
    shipped = os.path.join(os.path.dirname(os.path.dirname(api.__file__)), "libs", "myriad_compile")
    if os.path.isfile(shipped):
        _by_command(context, shipped, "VPU_MYRIAD_" + platform)
    else:
        _by_cache(context, "VPU_MYRIAD_" + platform)
    _command.require_output(context.compiled, "the Myriad compiler")
    with open(context.compiled, "rb") as file:
        if _BLOB_MAGIC not in file.read(4096):
            raise _command.CommandFailed("what the Myriad compiler wrote is no blob")


def _by_command(context: "Context", shipped: str, platform: str) -> None:
    """The wheel's copy is not executable, and the environment is not ours to change."""
    if context.weights and os.path.splitext(context.weights)[0] != os.path.splitext(context.model)[0]:
        context.blocked("myriad_compile takes weights only from beside the model; use 2021.4")
    tool = shutil.copy(shipped, os.path.abspath("myriad_compile"))
    os.chmod(tool, 0o700)
    paths = [os.path.dirname(shipped), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    with open("myriad.conf", "w") as file:
        file.write("VPU_MYRIAD_PLATFORM {}\n".format(platform))
    _command.run(context, [tool, "-m", context.model, "-o", context.compiled, "-c", "myriad.conf"])


def _by_cache(context: "Context", platform: str) -> None:
    """Python's only way to compile goes on to ask for a stick, but writes the model cache before that."""
    from openvino.inference_engine import IECore

    core, cache = IECore(), os.path.abspath("blobs")
    core.set_config({"CACHE_DIR": cache}, "")
    network = core.read_network(*filter(None, [context.model, context.weights]))
    try:
        core.load_network(network, "MYRIAD", {"VPU_MYRIAD_PLATFORM": platform})
    except RuntimeError as error:
        if "no available devices" not in str(error).lower():
            raise
    for blob in glob.glob(os.path.join(glob.escape(cache), "*.blob")):
        shutil.move(blob, context.compiled)


def load(context: "Context") -> None:
    context.blocked("openvino-myriad only compiles; give 'iterations: 0'")
