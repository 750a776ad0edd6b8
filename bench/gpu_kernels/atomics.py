def atomics(x: f32[n], k: i64[n], single: f32[4], double: f64[3], wide: i64[6], flags: u32[2], n: index):
    """Every kind of atomic, from many blocks at once. No result depends on their order, but for the rounding of sums."""
    for i in grid(n):
        atomic_add(single[0], x[i] / 64.0)
        atomic_min(single[1], x[i])
        atomic_max(single[2], x[i])
        atomic_exchange(single[3], 2.5)
        atomic_add(double[0], f64(x[i]))
        atomic_min(double[1], f64(x[i]))
        atomic_max(double[2], f64(x[i]))
        atomic_add(wide[0], k[i])
        atomic_min(wide[1], k[i])
        atomic_max(wide[2], k[i])
        atomic_and(wide[3], k[i] | ~i64(255))
        atomic_or(wide[4], k[i] & 255)
        atomic_xor(wide[5], k[i])
        atomic_exchange(flags[0], 7)
        if atomic_cas(flags[0], 7, 7) == 7:
            atomic_add(flags[1], 1)
