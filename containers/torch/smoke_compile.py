"""Where torch.compile cannot work at all, its exception would pass for the bug."""

import os

import torch

if hasattr(torch, "compile"):
    device = "cuda" if os.environ.get("REPROGRID_DEVICE") == "cuda" else "cpu"
    result = torch.compile(lambda x: torch.relu(x * 2 + 1))(torch.tensor([-3.0, 3.0], device=device)).tolist()
    assert result == [0, 7], result
