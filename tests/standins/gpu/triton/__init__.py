"""Every kernel is `gather(values, index, out)`."""

import os

import h200
import torch


class jit:
    def __init__(self, function):
        pass

    def __getitem__(self, grid):
        return self.launch

    def launch(self, values, index, out):
        # Inside the caching allocator's block, a read just past a tensor is no fault.
        if index.value >= (values.count if "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ else 2**19):
            h200.invalid_access("memcheck-python.log")
        if index.value >= 2**30:
            torch.fault("stray-read.log", 31, "stray-read-blocking.log")
