def blur_clamped(x: u8[H, W], out: u8[H * W], H: index, W: index):
    """5 x 5 box blur of bytes, with clamped edges."""
    assume(1 <= H <= 4096 and 1 <= W <= 4096)
    for b in grid((H * W + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < H * W:
                s = i32(0)
                for dy in range(-2, 3):
                    for dx in range(-2, 3):
                        s += i32(x[min(max(i // W + dy, 0), H - 1), min(max(i % W + dx, 0), W - 1)])
                out[i] = u8(s // 25)
