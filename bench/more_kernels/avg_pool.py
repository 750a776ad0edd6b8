def avg_pool(x: f32[16, 96, 96], out: f32[16 * 48 * 48]):
    """2 x 2 average pooling with one flat window loop."""
    for b in grid((16 * 48 * 48 + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < 16 * 48 * 48:
                s = f32(0)
                for k in range(4):
                    s += x[i // (48 * 48), i // 48 % 48 * 2 + k // 2, i % 48 * 2 + k % 2]
                out[i] = s * 0.25
