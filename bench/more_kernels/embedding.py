def embedding(ids: i32[T], table: f32[V, D], out: f32[T * D], T: index, V: index, D: index):
    """Gather rows of a table, in a grid-stride loop."""
    assume(1 <= T <= 65536 and 1 <= V <= 65536 and 1 <= D <= 4096)
    for b in grid(64):
        for t in threads(128):
            for i in range(b * 128 + t, T * D, 64 * 128):
                out[i] = table[ids[i // D], i % D]
