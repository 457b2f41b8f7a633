"""Triton kernels: float32 tensors on CUDA."""
