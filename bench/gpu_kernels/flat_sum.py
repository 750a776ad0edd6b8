def flat_sum(x: i32[n], n: index) -> i32:
    """A value that is returned through device memory."""
    total = i32(0)
    for i in range(n):
        total += x[i] // 3
    return total
