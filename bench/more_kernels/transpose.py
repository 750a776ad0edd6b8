def transpose(x: f32[R, C], out: f32[C, R], R: index, C: index):
    """Transpose with a two-dimensional launch of 16 x 16 threads."""
    assume(1 <= R <= 8192 and 1 <= C <= 8192)
    for by in grid((R + 15) // 16):
        for bx in grid((C + 15) // 16):
            for ty in threads(16):
                for tx in threads(16):
                    r = by * 16 + ty
                    c = bx * 16 + tx
                    if r < R and c < C:
                        out[c, r] = x[r, c]
