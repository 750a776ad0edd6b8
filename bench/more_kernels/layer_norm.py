def layer_norm(x: f32[R, D], gain: f32[D], out: f32[R, D], R: index, D: index):
    """Normalize each row."""
    assume(1 <= R <= 65536 and 1 <= D <= 8192)
    for r in grid(R):
        mean = f32(0)
        for d in range(D):
            mean += x[r, d]
        mean /= f32(D)
        spread = f32(0)
        for d in range(D):
            spread += (x[r, d] - mean) * (x[r, d] - mean)
        scale = 1.0 / sqrt(spread / f32(D) + 1e-5)
        for d in range(D):
            out[r, d] = (x[r, d] - mean) * scale * gain[d]
