def wide_division(x: u64[n], out: index[3, n], n: index, d: index):
    """Dividends of 31, 32 and 63 bits, each of which multiplies by the reciprocal in its own way."""
    assume(1 <= d < 1 << 31)
    for i in grid(n):
        out[0, i] = index(x[i] >> 33) // d
        out[1, i] = index(x[i] >> 32) % d
        out[2, i] = index(x[i] >> 1) // d
