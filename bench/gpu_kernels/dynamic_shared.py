def dynamic_shared(x: f32[2, n], out: f32[2, n], n: index):
    """Past 12,288 elements, the launcher must ask for more shared memory than a block usually gets."""
    assume(1 <= n <= 16000)
    for b in grid(2):
        row = shared(f32[n])
        for t in threads(1024):
            for i in range(t, n, 1024):
                row[i] = x[b, i]
            barrier()
            for i in range(t, n, 1024):
                out[b, i] = row[n - 1 - i]
