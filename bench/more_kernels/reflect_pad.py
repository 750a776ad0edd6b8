def reflect_pad(x: f32[C, H, W], out: f32[C * (H + 4) * (W + 4)], C: index, H: index, W: index):
    """Reflection padding by 2."""
    assume(1 <= C <= 512 and 3 <= H <= 512 and 3 <= W <= 512)
    for b in grid((C * (H + 4) * (W + 4) + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < C * (H + 4) * (W + 4):
                w = abs(i % (W + 4) - 2)
                h = abs(i // (W + 4) % (H + 4) - 2)
                c = i // ((W + 4) * (H + 4))
                out[i] = x[c, h if h < H else 2 * H - 2 - h, w if w < W else 2 * W - 2 - w]
