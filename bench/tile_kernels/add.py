def tiles(x: f32[n], y: f32[n], out: f32[n], n: index):
    assume(1 <= n <= 1 << 30)
    for b in grid((n + 63) // 64):
        at = b * 64 + (arange(64) + 1)
        store(out[at - 1], x[at - 1] + y[at - 1] if at <= n else 0.0, at <= n)


def scalars(x: f32[n], y: f32[n], out: f32[n], n: index):
    assume(1 <= n <= 1 << 30)
    for i in grid(n):
        out[i] = x[i] + y[i]
