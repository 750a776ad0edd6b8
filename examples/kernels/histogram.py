def histogram(pixels: u8[n], counts: i32[16], n: index):
    """Count pixels in 16 bins. Iterations update the same elements, so the loop is a `range`."""
    for k in range(16):
        counts[k] = 0
    for i in range(n):
        counts[min(pixels[i] // 16, 15)] += 1
