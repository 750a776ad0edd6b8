def causal_mask(x: f32[8 * T * T], out: f32[8 * T * T], T: index, scale: f32):
    """Scale scores and mask the future."""
    assume(1 <= T <= 4096)
    for b in grid((8 * T * T + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < 8 * T * T:
                out[i] = x[i] * scale if i % T <= i // T % T else -1e9
