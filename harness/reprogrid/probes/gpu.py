"""What an attempt on an NVIDIA GPU does for the harness: it lets itself be watched, or be sanitized."""

import atexit
import ctypes
import gc
import os
import re
import sys

from .events import Events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

_UNDER_SANITIZER = "REPROGRID_UNDER_SANITIZER"
_MEMCHECK = [
    *("--tool", "memcheck", "--target-processes", "all", "--launch-timeout", "0", "--print-limit", "10"),
    *("--report-api-errors", "no"),  # healthy libraries make calls that fail, and go on
    *("--padding", "256"),  # or a read just past one buffer may fall into the next
]
_GPU_PROVIDERS = re.compile("CUDA|Tensorrt|TensorRT")
_sessions = []  # type: List[bool]  # of onnxruntime: whether each began on the GPU
_job = {}  # type: Dict[str, Any]  # empty unless this process is a watched attempt


def resumed(folder: str) -> "Optional[Events]":
    """The events of an attempt that compute-sanitizer has just started anew. It has a supervisor already."""
    if _UNDER_SANITIZER not in os.environ:
        return None
    events = Events(os.path.join(folder, "events"))
    events.send("sanitized")
    return events


def prepare(job: "Dict[str, Any]", events: Events, restart: "List[str]") -> None:
    """Called in the attempt's own process, before the SDK is imported."""
    if not (job.get("under_sanitizer") or job.get("watched")):
        return
    from . import pools  # which an attempt on a CPU need not load

    step_in(watches_sessions=bool(job.get("watched") and job["script"]))
    if job.get("under_sanitizer"):
        if not os.environ.pop(_UNDER_SANITIZER, ""):
            _restart_under_sanitizer(job, events, restart, pools.NO_POOLS)
        pools.turn_off_onnxruntimes()
    else:
        _job.update(job)
        if job["measures_memory"] or {"memory", "gpu-memory"} & set(job["timed"]):
            os.environ.update(dict(pools.NO_RESERVING, **os.environ))
        checkpoint(events, "start")
        atexit.register(checkpoint, events, "end")


def step_in(watches_sessions: bool = True) -> None:
    """In any Python of an attempt on a GPU. A probe sees to its own session."""
    from .hooks import after_import
    from .pools import SESSIONS

    after_import("torch.cuda", _count_devices_by_cuda)
    if watches_sessions:
        after_import(SESSIONS, _watch_sessions)


def _count_devices_by_cuda(cuda: "Any") -> None:
    """PyTorch 1.13 asks NVML, and finds no GPU that is named by its UUID. At -1 it asks CUDA instead."""
    if str(sys.modules["torch.version"].__version__).startswith("1.13."):
        cuda._device_count_nvml = lambda: -1


def _watch_sessions(module: "Any") -> None:
    """Where the GPU's provider fails, at a session's start or in a run, onnxruntime goes on with the CPU."""
    from .hooks import Wrapped

    def has_gpu(providers: "Any") -> bool:
        return any(_GPU_PROVIDERS.search(str(e if isinstance(e, str) else e[0])) for e in providers or ())

    def watched(place: int) -> "Any":
        def call(function: "Any", arguments: "Tuple[Any, ...]", keywords: "Dict[str, Any]") -> None:
            # `run` sets other providers while it handles the error.
            error = sys.exc_info()[1] if place == 1 and has_gpu(arguments[0].get_providers()) else None
            is_asked = has_gpu(arguments[place] if arguments[place:] else keywords.get("providers"))
            function(*arguments, **keywords)
            _sessions.append(has_gpu(arguments[0].get_providers()))
            if (error or is_asked) and not _sessions[-1]:
                _mark("fell back: " + " ".join(str(error or "the GPU's provider did not start").split()))

        return call

    session = module.InferenceSession
    session.__init__ = Wrapped(session.__init__, watched(3))
    session.set_providers = Wrapped(session.set_providers, watched(1))


def _mark(line: str) -> None:
    with open(os.environ.get("REPROGRID_PHASE_FILE", os.devnull), "a", encoding="utf-8") as file:
        file.write(line[:2000] + "\n")


def checkpoint(events: Events, name: str) -> None:
    """Stand still until the harness has looked at the GPU, so that no attempt is too short to be seen."""
    if _job:
        from . import pools

        _job["has_run"] = name != "start"
        precision, peak = (_precision(), pools.peak_mib()) if _job["has_run"] else (None, None)
        if name == "end" and _job["module"] == "onnxruntime" and _sessions and not any(_sessions):
            _mark("fell back: none of its sessions has the GPU's provider")
        if peak:
            events.send("device memory", mib=peak)
        events.send("checkpoint", name=name, context=_has_context(), precision=precision)
        with open(os.path.join(_job["folder"], "go"), "rb", buffering=0) as go:
            go.read(1)


def usual_precision() -> "Optional[str]":
    """Of a model whose probe has not said. Unless it is told otherwise, cuDNN uses TF32 where it can."""
    return _precision("tf32") if _job else None


def allows_tf32() -> bool:
    major = os.environ.get("REPROGRID_COMPUTE_CAPABILITY", "").partition(".")[0]
    return major.isdigit() and int(major) >= 8 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def synchronise() -> None:
    """In a timed attempt, wait for the kernels that are queued. A launch returns long before its end."""
    driver, context = _driver(), ctypes.c_void_p()
    if _job.get("timed") and _has_context() and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        driver.cuCtxPushCurrent_v2(context)
        driver.cuCtxSynchronize()
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
        driver.cuDevicePrimaryCtxRelease(0)


def _driver() -> "Any":
    """None unless the SDK has loaded it."""
    try:
        return ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD) if _job else None
    except OSError:
        return None


def _has_context() -> bool:
    """Asking whether there is a GPU opens its nodes, but makes no context."""
    ask = getattr(_driver(), "cuDevicePrimaryCtxGetState", None)
    flags, active = ctypes.c_uint(), ctypes.c_int()
    return ask is not None and not ask(0, ctypes.byref(flags), ctypes.byref(active)) and bool(active.value)


def _precision(default: "Optional[str]" = None) -> "Optional[str]":
    """By the settings of the frameworks that are loaded."""
    if "triton" in sys.modules and _ask(_in_triton, sys.modules["triton"]):
        return "tf32"
    answers = [
        _ask(setting, sys.modules[name]) for name, setting in _TF32_SETTINGS.items() if sys.modules.get(name)
    ]
    precision = ("tf32" if any(answers) else "single") if answers else default
    return "single" if precision and not allows_tf32() else precision


def _ask(setting: "Any", module: "Any") -> bool:
    try:
        return bool(setting(module))
    except Exception:  # the setting has moved; each of these SDKs has TF32 on by default
        return True


def _in_torch(torch: "Any") -> bool:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(cudnn, "conv"):  # from 2.9, which refuses the older questions once these have been set
        in_cudnn = "tf32" in (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
        in_cublas = matmul.fp32_precision == "tf32"
    else:
        in_cudnn, in_cublas = getattr(cudnn, "allow_tf32", False), getattr(matmul, "allow_tf32", False)
    return bool(in_cublas or (in_cudnn and not _is_cudnn_unused()))


def _is_cudnn_unused() -> bool:
    """libcudnn has no kernels. It opens the libraries that have, such as libcudnn_cnn, when it is used."""
    with open("/proc/self/maps", errors="replace") as file:
        mapped = file.read()
    return _job["has_run"] and _has_context() and "/libcudnn.so" in mapped and "/libcudnn_" not in mapped


def _in_triton(_: "Any") -> bool:
    """It heeds neither PyTorch's settings nor NVIDIA_TF32_OVERRIDE, so its compiled kernels are asked."""
    kernels = (each for each in gc.get_objects() if type(each).__name__ == "CompiledKernel")
    return any(re.search(r"mma\S*tf32", getattr(each, "asm", {}).get("ptx", "")) for each in kernels)


def _in_tensorflow(tensorflow: "Any") -> bool:
    experimental = getattr(getattr(tensorflow, "config", None), "experimental", None)
    return bool(getattr(experimental, "tensor_float_32_execution_enabled", bool)())  # from 2.4


_TF32_SETTINGS = {
    "torch": _in_torch,
    "tensorflow": _in_tensorflow,
    "jax": lambda jax: jax.config.jax_default_matmul_precision not in ("highest", "float32", "F32_F32_F32"),
    "onnxruntime": lambda _: True,  # only a session knows better
}  # type: Dict[str, Any]


def _restart_under_sanitizer(
    job: "Dict[str, Any]", events: Events, restart: "List[str]", defaults: "Dict[str, str]"
) -> None:
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    places = [os.environ.get("PATH", os.defpath)] + [os.path.join(each, "bin") for each in toolkits if each]
    name = os.environ.get("REPROGRID_SANITIZER") or "compute-sanitizer"
    import shutil

    tool = shutil.which(name, path=os.pathsep.join(places))
    if not tool:
        events.give_up("blocked", "compute-sanitizer is missing. It comes with the CUDA toolkit.")
    report = os.path.join(job["folder"], "memcheck.log").replace("%", "%%")
    env = dict(defaults, **os.environ)
    env[_UNDER_SANITIZER] = "1"
    try:
        os.execve(str(tool), [str(tool)] + _MEMCHECK + ["--log-file", report] + restart, env)
    except OSError as error:
        events.give_up("blocked", "compute-sanitizer cannot be started: {}".format(error.strerror))
