def grid_sum(x: f32[n], n: index) -> f32:
    """A sum across a `grid`, whose order is fixed. It is returned through device memory."""
    total = 0.0
    for i in grid(n):
        total += abs(x[i])
    return total
