def scale(x: f32[n, 48], gain: f32[n], out: f32[n, 48], n: index):
    assume(1 <= n <= 4096)
    for i in grid(n * 48):
        out[i // 48, i % 48] = x[i // 48, i % 48] * gain[i // 48] + 1.0
