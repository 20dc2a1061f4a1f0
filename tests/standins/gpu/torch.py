"""As much of PyTorch as the GPU checks use. It fails in the recorded words, and as late as the real one."""

import os
import sys
import time
from types import SimpleNamespace

import h200

__version__ = "2.11.0"
uint8 = "uint8"
_pending = []  # what the queued kernels will do


class Tensor:
    def __init__(self, count=1, value=1, device=None, dtype=None, array=None):
        self.count, self.value, self.array, self.is_cuda = count, value, array, device == "cuda"
        size = count * (1 if dtype else 4)
        if self.is_cuda and not h200.allocate(size):
            too_large = size > h200.MEMORY["total"]
            raise h200.error_in("too-large.log" if too_large else "needs-8gib-beside-a-neighbour.log")

    def __setitem__(self, index, value):
        self.value = value

    def __mul__(self, other):
        return self

    def sum(self):
        return self

    def item(self):
        _synchronize()
        return float(self.count)

    def cuda(self):
        return Tensor(self.count, device="cuda", array=self.array)

    def cpu(self):
        return self

    def numpy(self):
        return self.array


def fault(log, xid, blocking_log):
    h200.xid(xid)
    if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
        raise h200.error_in(blocking_log)
    _pending.append(h200.error_in(log))


def _synchronize():
    for each in _pending:
        if isinstance(each, Exception):
            raise each
        time.sleep(each)


def _cross_entropy(scores, labels, ignore_index):
    if labels.value not in (1, ignore_index):
        print(*(h200.LOGS / "void-label.log").read_text().splitlines()[:2], sep="\n", file=sys.stderr)
        fault("void-label.log", 43, "void-label-blocking.log")
    return scores


def _conv2d(x, weight):
    """Of a 1x1 kernel. TF32 rounds each factor to ten bits."""
    import numpy as np

    arrays = [x.array, weight.array[:, :, 0, 0]]
    if backends.cudnn.allow_tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0":
        arrays = [((each.view("u4") + 0x1000) & 0xFFFFE000).view("f4") for each in map(np.copy, arrays)]
    return Tensor(array=np.einsum("nchw,oc->nohw", *arrays, optimize=True))


def ones(count, device=None, dtype=None):
    return Tensor(count, device=device, dtype=dtype)


def full(shape, value, device=None):
    return Tensor(shape[0], value, device)


def randn(*_, device=None):
    return Tensor(device=device)


def from_numpy(array):
    return Tensor(array.size, array=array)


zeros = empty = ones
randint = randn
nn = SimpleNamespace(functional=SimpleNamespace(cross_entropy=_cross_entropy, conv2d=_conv2d))
backends = SimpleNamespace(
    cudnn=SimpleNamespace(allow_tf32=True), cuda=SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False))
)
cuda = SimpleNamespace(
    is_available=lambda: os.environ.get("CUDA_VISIBLE_DEVICES", h200.UUID) == h200.UUID,
    is_initialized=lambda: h200.held > 0,
    max_memory_allocated=lambda: h200.held,
    memory_allocated=lambda: h200.held,
    mem_get_info=lambda: (h200.MEMORY["free"] - 2 * h200.CONTEXT, h200.MEMORY["total"]),
    _sleep=lambda cycles: h200.allocate(0) and _pending.append(cycles / 2e9),
    synchronize=_synchronize,
)
