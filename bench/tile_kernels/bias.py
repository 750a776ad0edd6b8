def tiles(x: f32[n, n], bias: f32[n], out: f32[n, n], n: index):
    assume(1 <= n <= 16384)
    for i in grid((n + 7) // 8):
        for j in grid((n + 63) // 64):
            rows, columns = reshape(i * 8 + arange(8), (8, 1)), j * 64 + arange(64)
            mask = (rows < n) & (columns < n)
            shift = bias[columns] if columns < n else 0.0
            store(out[rows, columns], max((x[rows, columns] if mask else 0.0) + shift, 0.0), mask)


def scalars(x: f32[n, n], bias: f32[n], out: f32[n, n], n: index):
    assume(1 <= n <= 16384)
    for i in grid(n):
        for j in grid(n):
            out[i, j] = max(x[i, j] + bias[j], 0.0)
