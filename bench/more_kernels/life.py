def life(cells: u8[H, W], out: u8[H * W], H: index, W: index):
    """One step of the game of life on a torus."""
    assume(2 <= H <= 4096 and 2 <= W <= 4096)
    for b in grid((H * W + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < H * W:
                n = u8(0)
                for dy in range(3):
                    for dx in range(3):
                        n += cells[(i // W + dy + H - 1) % H, (i % W + dx + W - 1) % W]
                out[i] = u8(n == 3 or (n == 4 and cells[i // W, i % W] == 1))
