"""An equality-saturation optimizer for compute kernels."""
