"""PyTorch models: exported programs and TorchScript."""
