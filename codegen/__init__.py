"""Targets, the linearizer, and C and CUDA text."""
