def block_sum(x: f32[n], out: f32[(n + 255) // 256], n: index):
    """The sum of each 256 elements, as a tree."""
    assume(1 <= n <= 1 << 30)
    for b in grid((n + 255) // 256):
        partial = shared(f32[256])
        for t in threads(256):
            partial[t] = x[b * 256 + t] if b * 256 + t < n else 0.0
            barrier()
            stride = 128
            while stride > 0:
                if t < stride:
                    partial[t] += partial[t + stride]
                barrier()
                stride //= 2
            if t == 0:
                out[b] = partial[0]
