"""Running kernels on NumPy arrays."""
