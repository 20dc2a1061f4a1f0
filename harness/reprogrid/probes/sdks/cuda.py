"""A CUDA program, compiled by nvcc. Options: `architecture`, and `flags` for nvcc.

An inference is one run of it. Its standard input holds the inputs' bytes, in the order of their
names. What it writes to standard output is the float32 array "output".
"""

import glob
import os
import re
import subprocess
import sys

from . import _checks, _command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict

    from ..inference import Arrays, Context, Infer

_OPTIONS = {
    "architecture": ("own, other, or a name such as sm_75", _checks.is_name),
    "flags": ("a text or a list", lambda flags: isinstance(flags, (str, list))),
}  # type: Dict[str, _checks.Rule]
_BAD_FLAG = re.compile(
    "nvcc fatal +: (Unknown option|Value .* is not defined for option|Don't know what to do)"
)
_NO_USABLE_GPU = re.compile(
    r"cudaError(NoDevice|InsufficientDriver|DevicesUnavailable|SystemDriverMismatch|StubLibrary"
    r"|CompatNotSupportedOnDevice|InitializationError|SystemNotReady)\b"
)


def _nvcc(argument: str) -> str:
    return subprocess.check_output(["nvcc", argument], universal_newlines=True)


def import_sdk() -> str:
    return str(re.findall(r", V([\d.]+)", _nvcc("--version"))[0])


def compile_model(context: "Context") -> None:
    _checks.options(context, "cuda", _OPTIONS)
    number = _architecture(context)
    # Machine code alone: given PTX as well, a newer GPU's driver would compile that and go on.
    command = ["nvcc", "-gencode", "arch=compute_{0},code=sm_{0}".format(number)]
    for compiler in glob.glob(os.path.join(glob.escape(sys.prefix), "bin", "*-conda-linux-gnu-g++")):
        command += ["-ccbin", compiler]  # the machine may have none, or one too new for this nvcc
    flags = context.options.get("flags", [])
    command += flags.split() if isinstance(flags, str) else [str(flag) for flag in flags]
    print("compiling for sm_{}".format(number))
    try:
        _command.run(context, command + [context.model, "-o", context.compiled])
    except _command.CommandFailed as error:
        if flags and _BAD_FLAG.search(str(error)):
            context.broken("{}. Correct the option flags.".format(error))
        raise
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
    context.computed_in("single")  # a program gets TF32 only by asking for it

    def infer(feeds: "Arrays") -> "Arrays":
        given = b"".join(array.tobytes() for _, array in sorted(feeds.items()))
        done = subprocess.run([context.compiled], input=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        said = done.stderr.decode(errors="replace")
        sys.stderr.write(said)
        if done.returncode and _NO_USABLE_GPU.search(said):
            context.broken("CUDA cannot use the GPU: {}. Check the driver.".format(said.strip()))
        _command.end_as(done.returncode, "the program", said.strip())
        if len(done.stdout) % 4:
            context.broken("the program wrote {} bytes, which are no float32 array".format(len(done.stdout)))
        return {"output": context.as_declared("output", numpy.frombuffer(done.stdout, "float32"))}

    return infer
