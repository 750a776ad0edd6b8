def tile_matmul(a: f32[M, K], b: f32[K, N], out: f32[M, N], M: index, N: index, K: index):
    """Each instance keeps a tile of the product, and adds a column times a row to it for each k."""
    assume(4 <= M <= 8192 and 32 <= N <= 8192 and 1 <= K <= 8192 and M % 4 == 0 and N % 32 == 0)
    for i in grid(M // 4):
        for j in grid(N // 32):
            rows, columns = i * 4 + arange(4), j * 32 + arange(32)
            total = broadcast(0.0, (4, 32))
            for k in range(K):
                total += reshape(a[rows, k], (4, 1)) * b[k, columns]
            out[reshape(rows, (4, 1)), columns] = total
