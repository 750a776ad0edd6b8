"""A kernel called on NumPy arrays. Run it with `python examples/decorator.py`."""

# A kernel is parsed and never run, so Python need not know its names.
# ruff: noqa: F821
from __future__ import annotations

import numpy as np

import eqsat

EPSILON = 1e-6


@eqsat.kernel
def rms_norm(x: f32[rows, width], gain: f32[width], out: f32[rows, width], rows: index, width: index):
    assume(width >= 1)
    for r in grid(rows):
        squares = f32(0)
        for c in range(width):
            squares += x[r, c] * x[r, c]
        for c in range(width):
            out[r, c] = x[r, c] * gain[c] / sqrt(squares / f32(width) + EPSILON)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, gain = rng.standard_normal((64, 300), np.float32), rng.standard_normal(300, np.float32)
    out = np.empty_like(x)
    rms_norm(x, gain, out)  # the sizes come from the shapes
    expected = x * gain / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON)
    np.testing.assert_allclose(out, expected, rtol=1e-4)
    print(f"rms_norm agrees with NumPy on {out.size:,} elements")
