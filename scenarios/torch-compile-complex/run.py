"""The compiled code takes the memory of `signal` for the first result, while the second still needs it."""

import torch


def halved_and_squared(parts):
    signal = torch.view_as_complex(parts + 1)
    return torch.view_as_real(signal) / 2, signal * signal


parts = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
for compiled, eager in zip(torch.compile(halved_and_squared)(parts), halved_and_squared(parts), strict=True):
    assert torch.allclose(compiled, eager), f"compiled gave {compiled.tolist()}, not {eager.tolist()}"
