def tiles(a: f32[n, n], b: f32[n, n], out: f32[n, n], n: index):
    assume(32 <= n <= 8192 and n % 32 == 0)
    for i in grid(n // 4):
        for j in grid(n // 32):
            rows, columns = reshape(i * 4 + arange(4), (4, 1)), j * 32 + arange(32)
            total = broadcast(0.0, (4, 32))
            for k in range(n):
                total += a[rows, k] * b[k, columns]
            out[rows, columns] = total


def scalars(a: f32[n, n], b: f32[n, n], out: f32[n, n], n: index):
    assume(32 <= n <= 8192 and n % 32 == 0)
    for i in grid(n):
        for j in grid(n):
            total = 0.0
            for k in range(n):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def blocks(a: f32[n, n], b: f32[n, n], out: f32[n, n], n: index):
    assume(32 <= n <= 8192 and n % 32 == 0)
    for i in grid(n // 4):
        for j in grid(n // 32):
            total = local(f32[4, 32])
            for r in range(4):
                for c in range(32):
                    total[r, c] = 0.0
            for k in range(n):
                for r in range(4):
                    for c in range(32):
                        total[r, c] += a[i * 4 + r, k] * b[k, j * 32 + c]
            for r in range(4):
                for c in range(32):
                    out[i * 4 + r, j * 32 + c] = total[r, c]
