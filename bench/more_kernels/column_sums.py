def column_sums(x: f32[R, C], out: f32[C], R: index, C: index):
    """Sum over the leading axis, one thread for each column."""
    assume(1 <= R <= 65536 and 1 <= C <= 65536)
    for b in grid((C + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < C:
                s = f32(0)
                for r in range(R):
                    s += x[r, i]
                out[i] = s
