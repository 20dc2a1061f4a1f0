"""The pools in which SDKs keep a GPU's memory. From outside, what happens in one cannot be seen."""

import ctypes
import os
import re
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional, Tuple

# Inside a pool, an access past a tensor is no invalid access.
NO_POOLS = {
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
    "TF_GPU_ALLOCATOR": "cuda_malloc",
}
# JAX and TensorFlow would take most of a GPU at once.
NO_RESERVING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}

SESSIONS = "onnxruntime.capi.onnxruntime_inference_collection"
_CUDA = "CUDAExecutionProvider"
_NEEDS_ITS_ALLOCATOR = ("enable_cuda_graph", "user_compute_stream", "gpu_external_alloc")
# Each is asked only if it has begun to use the GPU, since the question would make it begin.
_PEAK_BYTES = {
    "torch": lambda torch: torch.cuda.is_initialized() and torch.cuda.max_memory_allocated(),
    "jax": lambda jax: (
        sys.modules["jax._src.xla_bridge"].backends_are_initialized()
        and jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    ),
    "tensorflow": lambda tf: (
        sys.modules["tensorflow.python.eager.context"].context_safe()._initialized
        and tf.config.experimental.get_memory_info("GPU:0")["peak"]
    ),
}  # type: Dict[str, Any]


def peak_mib() -> "Optional[float]":
    """The most that was in use, by the counts of the frameworks that are loaded and keep one."""
    counts = []  # type: List[int]
    for name in set(_PEAK_BYTES).intersection(sys.modules):
        with suppress(Exception):  # a release without the count, or a context that an error has ended
            counts.append(int(_PEAK_BYTES[name](sys.modules[name])))
    return max(counts) / 2**20 if any(counts) else None


def turn_off_onnxruntimes() -> None:
    """No variable does that, so each of its sessions is given an allocator that keeps nothing."""
    from .hooks import AroundImport, Wrapped

    def wrap() -> None:
        session = sys.modules[SESSIONS].InferenceSession
        session.__init__ = Wrapped(session.__init__, _start_session)

    sys.meta_path.insert(0, AroundImport(SESSIONS, lambda: None, wrap))


def _start_session(start: "Any", arguments: "Tuple[Any, ...]", keywords: "Dict[str, Any]") -> "Any":
    import inspect

    onnxruntime, call = sys.modules["onnxruntime"], inspect.signature(start).bind(*arguments, **keywords)
    call.apply_defaults()
    given = call.arguments
    providers = given.get("providers") or ()
    options = dict(
        (each, own) if isinstance(each, str) else each
        for each, own in zip(providers, given.get("provider_options") or [{}] * len(providers))
    )
    takes_one = tuple(map(int, re.findall(r"\d+", onnxruntime.__version__)[:2])) >= (1, 8)
    if takes_one and _CUDA in options and not set(_NEEDS_ITS_ALLOCATOR).intersection(options[_CUDA]):
        names = [each if isinstance(each, str) else each[0] for each in providers]
        options[_CUDA] = dict(
            options[_CUDA],
            gpu_external_alloc=_address(_allocate),
            gpu_external_free=_address(ctypes.CDLL("libcuda.so.1").cuMemFree_v2),
        )
        given.update(providers=names, provider_options=[options[name] for name in names])
        given["sess_options"] = given["sess_options"] or onnxruntime.SessionOptions()
        given["sess_options"].enable_mem_pattern = False  # which puts an inference's tensors in one block
    return start(*call.args, **call.kwargs)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)  # type: ignore[untyped-decorator]
def _allocate(size: int) -> "Optional[int]":
    pointer = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(size))
    return pointer.value


def _address(function: "Any") -> str:
    return str(ctypes.cast(function, ctypes.c_void_p).value)
