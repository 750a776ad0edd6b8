def warps(x: i64[n, 64], y: f64[n, 64], moved: i64[n, 64, 4], reduced: f64[n, 64, 3], votes: u32[n, 64, 3], n: index):
    """Every operation of a warp, on values that take two registers, and in groups of fewer than 32 lanes."""
    for b in grid(n):
        for t in threads(64):
            moved[b, t, 0] = warp_shuffle(x[b, t], t * 7 % 32)
            moved[b, t, 1] = warp_shuffle_up(x[b, t], 3, 8)
            moved[b, t, 2] = warp_shuffle_down(x[b, t], 5, 16)
            moved[b, t, 3] = warp_shuffle_xor(x[b, t], 9)
            warp_sync()
            reduced[b, t, 0] = warp_sum(y[b, t], 8)
            reduced[b, t, 1] = warp_min(y[b, t])
            reduced[b, t, 2] = warp_max(y[b, t], 4)
            votes[b, t, 0] = warp_ballot(y[b, t] > 0.0)
            votes[b, t, 1] = u32(warp_any(y[b, t] > 0.95))
            votes[b, t, 2] = u32(warp_all(y[b, t] < 0.95))
