"""A matrix product and a ReLU."""

import torch

result = torch.relu(torch.tensor([[1.0, 2.0]]) @ torch.tensor([[1.0, -2.0], [3.0, -4.0]])).numpy().tolist()
assert result == [[7, 0]], result
