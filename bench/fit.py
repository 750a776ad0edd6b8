"""Fits the coefficients in eqsat/approximate/transcendentals.py, and prints them lowest power first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander
from numpy.typing import NDArray

Array = NDArray[Any]
ROUNDS = 400


def fit(at: Array, wanted: Array, above: int, below: int = 0) -> tuple[Array, Array, float]:
    """P and Q of these degrees, both 1 at 0, with P/Q near `wanted`; and the largest relative error.

    Lawson's method: least squares, with the weights moved to where the error is largest.
    """
    top, bottom = polyvander(at, above)[:, 1:], polyvander(at, below)[:, 1:]
    system = np.hstack([top, -wanted[:, None] * bottom])
    weights, denominator = np.ones_like(at), np.ones_like(at)
    for _ in range(ROUNDS):
        rows = np.sqrt(weights) / (wanted * denominator)
        columns = np.linalg.norm(system * rows[:, None], axis=0)
        solution = np.linalg.lstsq(system * rows[:, None] / columns, (wanted - 1) * rows)[0] / columns
        denominator = 1 + bottom @ solution[above:]
        error = np.abs((1 + top @ solution[:above]) / denominator / wanted - 1)
        weights *= error / (weights @ error)
    return np.r_[1, solution[:above]], np.r_[1, solution[above:]], error.max()


def nodes(low: float, high: float) -> Array:
    return (low + high + (high - low) * np.polynomial.chebyshev.chebpts1(2000)) / 2


def odd(function: Callable[[Array], Array], slope: float, limit: float, above: int, below: int) -> tuple[Any, ...]:
    x = nodes(0, limit)
    top, bottom, error = fit(x * x, function(x) / (slope * x), above, below)
    return slope * top, bottom, error


def main() -> None:
    r, f = nodes(-0.5, 0.5), nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fits = {
        "exp": fit(r * math.log(2), np.exp2(r), 5),
        "exp2": fit(r, np.exp2(r), 5),
        "log(1 + f) / f": fit(f, np.log1p(f) / f, 8),
        "sin(x) / x, in x * x": odd(np.sin, 1, math.pi / 2, 4, 0),
        "tanh(x) / x, in x * x": odd(np.tanh, 1, 9, 4, 4),
        "erf(x) / x, in x * x": odd(np.vectorize(math.erf), 2 / math.sqrt(math.pi), 4, 5, 5),
    }
    for name, (top, bottom, error) in fits.items():
        print(f"{name}: relative error {error:.1e}")
        for coefficients in (top, bottom)[: 1 + (len(bottom) > 1)]:
            print(f"    ({', '.join(map(str, coefficients.astype(np.float32)))})")


if __name__ == "__main__":
    main()
