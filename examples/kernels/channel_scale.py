def channel_scale(x: f32[C, H, W], scale: f32[C], out: f32[C, H, W], C: index, H: index, W: index):
    """Scale each channel. A flat position is taken apart into subscripts, which put it together again."""
    assume(1 <= C <= 512 and 1 <= H <= 1024 and 1 <= W <= 1024)
    for b in grid((C * H * W + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < C * H * W:
                c = i // W // H
                h = i // W % H
                w = i % W
                out[c, h, w] = x[c, h, w] * scale[c]
