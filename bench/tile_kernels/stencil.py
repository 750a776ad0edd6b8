def tiles(x: f32[n], out: f32[n], n: index):
    assume(1 <= n <= 1 << 30)
    for b in grid((n + 127) // 128):
        at = b * 128 + arange(128)
        left = x[at - 1] if 1 <= at < n else 0.0
        middle = x[at] if at < n else 0.0
        right = x[at + 1] if at + 1 < n else 0.0
        store(out[at], (left + right) * 0.25 + middle * 0.5, at < n)


def scalars(x: f32[n], out: f32[n], n: index):
    assume(1 <= n <= 1 << 30)
    for i in grid(n):
        left = x[i - 1] if i >= 1 else 0.0
        right = x[i + 1] if i + 1 < n else 0.0
        out[i] = (left + right) * 0.25 + x[i] * 0.5
