def pixel_shuffle(x: f32[8 * 9, 40, 50], out: f32[8 * 120 * 150]):
    """Depth to space by 3."""
    for b in grid((8 * 120 * 150 + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < 8 * 120 * 150:
                w = i % 150
                h = i // 150 % 120
                c = i // (150 * 120)
                out[i] = x[c * 9 + h % 3 * 3 + w % 3, h // 3, w // 3]
