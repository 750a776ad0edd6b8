def tile_add(x: f32[n], y: f32[n], out: f32[n], n: index):
    """A masked sum with 1-based positions, as a tile compiler for a 1-based language writes it."""
    assume(1 <= n <= 1 << 30)
    for b in grid((n + 63) // 64):
        position = b * 64 + (arange(64) + 1)
        mask = position <= n
        left = x[position - 1] if mask else 0.0
        right = y[position - 1] if mask else 0.0
        store(out[position - 1], left + right, mask)
