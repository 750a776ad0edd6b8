def rgb_to_planes(x: u8[300 * 400 * 3], mean: f32[3], out: f32[3, 300 * 400]):
    """Interleaved bytes to normalized planes."""
    for b in grid((300 * 400 * 3 + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < 300 * 400 * 3:
                out[i % 3, i // 3] = (f32(x[i]) - mean[i % 3]) * 0.0039
