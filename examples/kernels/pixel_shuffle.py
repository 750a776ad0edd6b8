R = 3


def pixel_shuffle(x: f16[4 * R * R, 20, 30], out: f16[4, 20 * R, 30 * R]):
    """Trade channels for resolution, as the last layer of a super-resolution network does."""
    for i in grid(4 * 20 * R * 30 * R):
        w = i % (30 * R)
        h = i // (30 * R) % (20 * R)
        c = i // (30 * R * 20 * R)
        out[c, h, w] = x[(c * R + h % R) * R + w % R, h // R, w // R]
