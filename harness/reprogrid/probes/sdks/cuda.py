"""A CUDA program, compiled by nvcc. Options: `architecture`, and `flags` for nvcc.

An inference is one run of it. Its standard input holds the inputs' bytes, in the order of their
names. What it writes to standard output is the float32 array "output".
"""

import glob
import os
import re
import subprocess
import sys

from . import _command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..inference import Arrays, Context, Infer

_NO_USABLE_GPU = re.compile(
    r"cudaError(NoDevice|InsufficientDriver|DevicesUnavailable|SystemDriverMismatch|StubLibrary"
    r"|CompatNotSupportedOnDevice|InitializationError|SystemNotReady)\b"
)


def _nvcc(argument: str) -> str:
    return subprocess.check_output(["nvcc", argument], universal_newlines=True)


def import_sdk() -> str:
    return str(re.findall(r", V([\d.]+)", _nvcc("--version"))[0])


def compile_model(context: "Context") -> None:
    for name in set(context.options) - {"architecture", "flags"}:
        context.broken("the cuda probe does not take the option " + name)
    number = _architecture(context)
    # Machine code alone: given PTX as well, a newer GPU's driver would compile that and go on.
    command = ["nvcc", "-gencode", "arch=compute_{0},code=sm_{0}".format(number)]
    for compiler in glob.glob(os.path.join(glob.escape(sys.prefix), "bin", "*-conda-linux-gnu-g++")):
        command += ["-ccbin", compiler]  # the machine may have none, or one too new for this nvcc
    flags = context.options.get("flags", [])
    command += flags.split() if isinstance(flags, str) else [str(flag) for flag in flags]
    print("compiling for sm_{}".format(number))
    _command.run(context, command + [context.model, "-o", context.compiled])
    _command.require_output(context.compiled, "nvcc")


def _capability() -> str:
    return os.environ.get("REPROGRID_COMPUTE_CAPABILITY", "").replace(".", "")


def _architecture(context: "Context") -> int:
    """`own` is the GPU's, or without a GPU the oldest. `other` is of another major version."""
    known = sorted(int(each) for each in re.findall(r"^sm_(\d+)$", _nvcc("--list-gpu-code"), re.MULTILINE))
    wanted = str(context.options.get("architecture", "own"))
    own = int(_capability() or known[0])
    if wanted == "other":
        return next(number for number in known if number // 10 != own // 10)
    if wanted != "own" and not re.fullmatch(r"sm_\d+", wanted):
        context.broken("'architecture' is own, other, or a name such as sm_75, not " + wanted)
    number = own if wanted == "own" else int(wanted[3:])
    if number not in known:
        context.blocked("this nvcc cannot compile for sm_{}; choose another release".format(number))
    return number


def load(context: "Context") -> "Infer":
    import numpy

    if context.device != "cuda":
        context.blocked("a CUDA program runs on a GPU only; give 'device: cuda' or 'iterations: 0'")
    if not _capability() and context.options.get("architecture", "own") in ("own", "other"):
        context.blocked("the GPU's compute capability is unknown; give 'architecture', such as sm_75")
    context.ran_on("cuda")

    def infer(feeds: "Arrays") -> "Arrays":
        given = b"".join(array.tobytes() for _, array in sorted(feeds.items()))
        done = subprocess.run([context.compiled], input=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        said = done.stderr.decode(errors="replace")
        sys.stderr.write(said)
        if done.returncode and _NO_USABLE_GPU.search(said):
            context.broken("CUDA cannot use the GPU: {}. Check the driver.".format(said.strip()))
        _command.end_as(done.returncode, "the program", said.strip())
        return {"output": numpy.frombuffer(done.stdout, "float32")}

    return infer
