def batched_matmul(a: f32[B, M, K], w: f32[B, N, K], out: f32[B * M * N], B: index, M: index, N: index, K: index):
    """Attention scores: a times w transposed, at run-time sizes."""
    assume(1 <= B <= 64 and 1 <= M <= 1024 and 1 <= N <= 1024 and 1 <= K <= 256)
    for b in grid((B * M * N + 255) // 256):
        for t in threads(256):
            i = b * 256 + t
            if i < B * M * N:
                acc = f32(0)
                for k in range(K):
                    acc += a[i // (M * N), i // N % M, k] * w[i // (M * N), i % N, k]
                out[i] = acc
