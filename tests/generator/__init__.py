"""Random TorchScript programs, and their comparison with PyTorch."""
