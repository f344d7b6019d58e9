"""Results that are CUDA tensors. These modules import torch, so they are loaded only for such a result."""
