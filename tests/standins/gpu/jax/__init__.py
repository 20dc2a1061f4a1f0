"""As much of JAX as the GPU checks use."""

from types import SimpleNamespace

__version__ = "0.11.2"
config = SimpleNamespace(jax_default_matmul_precision=None)


def devices():
    return "[CudaDevice(id=0)]"
