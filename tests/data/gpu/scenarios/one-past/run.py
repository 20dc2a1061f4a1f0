import os

import torch
import triton
import triton.language as tl


@triton.jit
def gather(values, index, out):
    lane = tl.arange(0, 32)
    tl.store(out + lane, tl.load(values + tl.load(index + lane)))


values, out = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
index = torch.full((32,), int(os.environ["REPROGRID_PARAM_INDEX"]), device="cuda")
gather[(1,)](values, index, out)
print(out.sum().item())
