TILE = 16


def tiled_matmul(a: f32[M, K], b: f32[K, N], out: f32[M, N], M: index, N: index, K: index):
    """Each block multiplies squares that its threads fetch into shared memory together."""
    assume(1 <= M <= 8192 and 1 <= N <= 8192 and 1 <= K <= 8192)
    for by in grid((M + TILE - 1) // TILE):
        for bx in grid((N + TILE - 1) // TILE):
            left = shared(f32[TILE, TILE])
            right = shared(f32[TILE, TILE])
            for ty in threads(TILE):
                for tx in threads(TILE):
                    row, column = by * TILE + ty, bx * TILE + tx
                    total = 0.0
                    for first in range(0, K, TILE):
                        left[ty, tx] = a[row, first + tx] if row < M and first + tx < K else 0.0
                        right[ty, tx] = b[first + ty, column] if first + ty < K and column < N else 0.0
                        barrier()
                        for k in range(TILE):
                            total += left[ty, k] * right[k, tx]
                        barrier()
                    if row < M and column < N:
                        out[row, column] = total
