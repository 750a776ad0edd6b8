def shared_transpose(x: f32[H, W], out: f32[W, H], H: index, W: index):
    """Each block turns a square in shared memory, so that its loads and its stores both run along rows."""
    assume(1 <= H <= 16384 and 1 <= W <= 16384)
    for by in grid((H + 31) // 32):
        for bx in grid((W + 31) // 32):
            square = shared(f32[32, 33])
            for ty in threads(32):
                for tx in threads(32):
                    if by * 32 + ty < H and bx * 32 + tx < W:
                        square[ty, tx] = x[by * 32 + ty, bx * 32 + tx]
                    barrier()
                    if bx * 32 + ty < W and by * 32 + tx < H:
                        out[bx * 32 + ty, by * 32 + tx] = square[tx, ty]
