def prefix_scan(x: i32[rows, 128], out: i32[rows, 128], rows: index):
    """The running sums of each row, in seven doubling steps."""
    assume(1 <= rows <= 1 << 20)
    for r in grid(rows):
        sums = shared(i32[128])
        for t in threads(128):
            total = x[r, t]
            for step in range(7):
                sums[t] = total
                barrier()
                if t >= 1 << step:
                    total += sums[t - (1 << step)]
                barrier()
            out[r, t] = total
