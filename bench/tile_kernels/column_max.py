def tiles(x: i32[n, n], out: i32[n], n: index):
    assume(1 <= n <= 16384)
    for b in grid((n + 31) // 32):
        columns = b * 32 + arange(32)
        best = broadcast(i32(0), (32,))
        for row in range(n):
            best = max(best, x[row, columns] if columns < n else 0)
        store(out[columns], best, columns < n)


def scalars(x: i32[n, n], out: i32[n], n: index):
    assume(1 <= n <= 16384)
    for column in grid(n):
        best = i32(0)
        for row in range(n):
            best = max(best, x[row, column])
        out[column] = best
