"""Numba kernels: float32 tensors on the CPU."""
