"""A matrix product and a ReLU, on the row's device."""

import os

import torch

device = "cuda" if os.environ.get("REPROGRID_DEVICE") == "cuda" else "cpu"
x = torch.tensor([[1.0, 2.0]], device=device)
weights = torch.tensor([[1.0, -2.0], [3.0, -4.0]], device=device)
result = torch.relu(x @ weights).cpu().numpy().tolist()
assert result == [[7, 0]], result
