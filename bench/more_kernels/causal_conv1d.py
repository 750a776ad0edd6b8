def causal_conv1d(x: f32[C, L], w: f32[C, 4], out: f32[C * L], C: index, L: index):
    """Depthwise causal convolution of width 4."""
    assume(1 <= C <= 4096 and 1 <= L <= 65536)
    for b in grid((C * L + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < C * L:
                acc = f32(0)
                for k in range(4):
                    if i % L + k >= 3:
                        acc += x[i // L, i % L + k - 3] * w[i // L, k]
                out[i] = acc
