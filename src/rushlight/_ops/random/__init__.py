"""Random tensors, from PyTorch's stream."""
