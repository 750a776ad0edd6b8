def printing(x: f32[n], k: i64[n], u: u8[n], n: index):
    """The device's `printf` passes its fields to the host in a buffer, by rules of its own."""
    for i in range(n):
        print(f"{i:3d} {x[i]:8.3f} {f64(x[i]):+.10e} {x[i]:F} {k[i]} {u[i]:02x} 100%", x[i], x[i] > 0, sep=" | ")
