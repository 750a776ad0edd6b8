def blur(x: f32[C, H, W], out: f32[C * H * W], C: index, H: index, W: index):
    """A 3x3 box blur with zero padding, written as for a GPU: one thread for each output element."""
    assume(1 <= C <= 64 and 1 <= H <= 4096 and 1 <= W <= 4096)
    for b in grid((C * H * W + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < C * H * W:
                total = f32(0)
                for k in range(9):
                    h = i // W % H + k // 3 - 1
                    w = i % W + k % 3 - 1
                    if 0 <= h < H and 0 <= w < W:
                        total += x[i // (H * W), h, w]
                out[i] = total * (1 / 9)
