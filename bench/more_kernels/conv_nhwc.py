def conv_nhwc(x: f32[28, 28, 16], w: f32[3 * 3 * 16 * 24], out: f32[28 * 28 * 24]):
    """3 x 3 convolution with channels last."""
    for b in grid((28 * 28 * 24 + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < 28 * 28 * 24:
                acc = f32(0)
                for r in range(3 * 3 * 16):
                    h = i // (24 * 28) + r // 48 - 1
                    v = i // 24 % 28 + r // 16 % 3 - 1
                    acc += (x[h, v, r % 16] if 0 <= h < 28 and 0 <= v < 28 else 0.0) * w[r * 24 + i % 24]
                out[i] = acc
