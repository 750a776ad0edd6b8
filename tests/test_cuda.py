"""Launches, 32-bit indices and division by multiplying. `test_c.py` checks what the two targets share."""

import mmap
import subprocess

import numpy as np
import pytest
from cuda_shim.compiler import translated
from emitted import BENCH, Library, compile_text, needs, operation_cases, source

from eqsat.codegen.division import multiplier
from eqsat.lang.kernel import parse_kernel
from eqsat.runtime.inputs import make_inputs

INVALID_VALUE, INVALID_CONFIGURATION = 1, 9

# Each kernel, with the registers that it is spread over and the scalars to try.
LAUNCHES = {
    """
def six(out: index[2, 3, n, 2, 3, 5], n: index):
    for a in grid(2):
        for b in grid(3):
            for c in grid(n):
                for d in threads(2):
                    for e in threads(3):
                        for f in threads(5):
                            out[a, b, c, d, e, f] += a + 2 * b + 6 * c + 100 * d + 200 * e + 600 * f
""": ("blockIdx.x blockIdx.y blockIdx.z threadIdx.x threadIdx.y threadIdx.z", [{"n": 0}, {"n": 4}]),
    """
def tall(out: i32[m, n, 1], m: index, n: index):
    for a in grid(m):
        for b in grid(n):
            for c in grid(1):
                out[a, b, c] += i32(a * 3 + b)
""": ("blockIdx.y blockIdx.z", [{"m": 70000, "n": 1}, {"m": 2, "n": 131071}]),
    """
def crowded(out: i32[2, m, 3, n], m: index, n: index):
    assume(n <= 3000)
    for b in grid(2):
        for r in threads(m):
            for s in threads(3):
                for t in threads(n):
                    out[b, r, s, t] += i32(r * 7 + s + t)
""": ("blockIdx.x threadIdx.x", [{"m": 2, "n": 2500}, {"m": 70, "n": 1}, {"m": 0, "n": 1}]),
    """
def repeated_prefix(x: i32[4, 8], out: i32[4, 8]):
    for b in grid(5):
        if b < 4:
            total = i32(0)
            for k in range(8):
                total += x[b, k]
            for t in threads(8):
                out[b, t] = x[b, t] - total
""": ("blockIdx.x threadIdx.x", [{}]),
    """
def prefix_reads_the_output(x: i32[4, 8]):
    for b in grid(4):
        last = x[b, 7]
        for t in threads(8):
            x[b, t] -= last
""": ("blockIdx.x threadIdx.x", [{}]),
    """
def store_beside_threads(x: i32[4, 8], count: i32[4]):
    for b in grid(4):
        count[b] += 1
        for t in threads(8):
            x[b, t] += 1
""": ("blockIdx.x threadIdx.x", [{}]),
    """
def two_nests(x: i32[4, 8], out: i32[4, 8]):
    for b in grid(4):
        s = local(i32[8])
        for t in threads(8):
            s[t] = x[b, t]
        for t in threads(b + 1):
            out[b, t] = s[7 - t]
""": ("blockIdx.x threadIdx.x", [{}]),
    """
def ragged(x: i32[4, 8]):
    for b in grid(4):
        for t in threads(b + 1):
            x[b, t] += 1
""": ("blockIdx.x threadIdx.x", [{}]),
    """
def two_grids(x: i32[8], out: i32[8]):
    for b in grid(8):
        x[b] += 1
    for b in grid(8):
        out[b] = x[7 - b]
""": ("blockIdx.x two_grids_step2_kernel", [{}]),
    """
def stages(x: i32[n], out: i32[m], n: index, m: index, error: index):
    for b in grid(n):
        x[b] += 1
    out[0] = i32(error)
    for b in grid(m // 4):
        s = shared(i32[4])
        for t in threads(4):
            s[t] = out[b * 4 + t] + x[t] if t < n else 0
            barrier()
            out[b * 4 + t] += s[3 - t]
""": ("blockIdx.x threadIdx.x stages_step3", [{"n": 0, "m": 9}, {"n": 3, "m": 2}, {"n": 5, "m": 8}]),
    """
def a_load_between_grids(x: i32[8], out: i32[8]):
    for b in grid(8):
        x[b] += 1
    first = x[0]
    for b in grid(8):
        out[b] = first
""": ("", [{}]),
}


def test_each_shape_of_launch_runs_every_iteration_once():
    kernels = [parse_kernel(text) for text in LAUNCHES]
    library = Library(kernels, "cuda")
    for kernel, (registers, cases) in zip(kernels, LAUNCHES.values()):
        text = source(kernel, "cuda")
        assert all(register in text for register in registers.split()), kernel.name
        assert all((kind in text) == (kind in registers) for kind in ("blockIdx", "threadIdx")), kernel.name
        for scalars in cases:
            library.check(kernel, make_inputs(kernel, scalars))


def test_the_launcher_checks_sizes_assumptions_and_limits():
    kernel = parse_kernel("""
def fill(out: u8[n], n: index, step: index):
    assume(step != 0)
    for b in grid(n):
        out[b] = u8(b // step)
""")
    library, out = Library([kernel], "cuda"), np.full(4, 9, np.uint8)
    assert library.call(kernel, {"out": out, "n": 0, "step": 1}) == 0
    assert library.call(kernel, {"out": out, "n": -1, "step": 1}) == INVALID_VALUE
    assert library.call(kernel, {"out": out, "n": 4, "step": 0}) == INVALID_VALUE
    assert library.call(kernel, {"out": out, "n": (1 << 32) + 1, "step": 1}) == INVALID_CONFIGURATION
    assert out.tolist() == [9] * 4


def test_offsets_beyond_31_and_32_bits():
    sizes = {"beyond_31": 3 << 30, "beyond_32": 5 << 30}
    body = "    for b in grid(8):\n        for t in threads(4):\n            x[b * ({0} // 8) + t] = u8(b * 4 + t + 1)"
    kernels = [parse_kernel(f"def {name}(x: u8[{size}]):\n{body.format(size)}") for name, size in sizes.items()]
    library = Library(kernels, "cuda")
    for kernel, size in zip(kernels, sizes.values()):
        # Only the few pages that are touched take up memory.
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0))
        x = np.frombuffer(memory, np.uint8)
        assert library.call(kernel, {"x": x}) == 0
        assert x.reshape(8, -1)[:, :4].ravel().tolist() == list(range(1, 33))


def device_code(name):
    text = source(BENCH[0].with_name(name).read_text(), "cuda")
    return text[text.index("__global__") : text.index('extern "C"')]


def test_proved_indices_are_32_bits_and_no_thread_divides():
    assert not any(costly in device_code("roll.py") for costly in ("int64_t", " / ", " % "))


def test_a_range_test_is_one_comparison():
    assert "(uint32_t)iw < (uint32_t)W" in device_code("depthwise_conv.py")


def test_a_multiplier_is_found_exactly_where_it_is_exact():
    for divisor in range(1, 40):
        for most in (divisor, 2 * divisor + 1, 100, 255, 1000):
            dividends = np.arange(most + 1)
            for shift in range(16):
                factor = -(-(1 << shift) // divisor)
                exact = np.array_equal(dividends * factor >> shift, dividends // divisor)
                assert multiplier(divisor, most, shift) == (factor if exact else None)


def on_device(kernels, architecture=90):
    """With the helpers' intrinsics and PTX, where a plain `Library` takes their portable branches."""
    text = translated("\n".join(source(kernel, "cuda") for kernel in kernels), architecture)
    return Library([f"// Generated\n{text}"], "cuda")


def test_the_helpers_branches_for_the_device_are_right_at_the_edges():
    names = ("exact_f16", "exact_bf16", "exact_f32", "exact_i8", "exact_u32", "exact_i64")
    cases = [(kernel, args) for kernel, args, _ in operation_cases() if kernel.name in names]
    library = on_device(kernel for kernel, _ in cases)
    used = "__umulhi __umul64hi __byte_perm ptx_min_NaN ptx_max_NaN ptx_cvt_f32_f16 ptx_cvt_rn_f16 ptx_cvt_rn_bf16"
    assert all(name in library.text for name in used.split())
    for kernel, args in cases:
        library.check(kernel, args)


@pytest.mark.parametrize("build", [lambda kernels: Library(kernels, "cuda"), on_device], ids=["portable", "device"])
def test_division_by_multiplying_is_exact_to_the_end_of_each_range(build):
    limits = (1000, (1 << 24) + 5, (1 << 31) - 1, (1 << 32) - 1, (1 << 63) - 1)
    constants = (3, 7, 38, 641, 100003, (1 << 31) - 1)
    kernels = {}
    for most in limits:
        for widest in ((1 << 32) - 1, (1 << 63) - 1):
            lines = [f"out[{k}, i] = a // {d} ^ a % {d}" for k, d in enumerate(("d", *constants))]
            kernels[most, widest] = parse_kernel(f"""
def divide_{most}_{widest}(x: index[n], out: index[{len(lines)}, n], n: index, d: index):
    assume(1 <= d <= {widest})
    for i in grid(n):
        a = min(max(x[i], 0), {most})
        {"; ".join(lines)}
""")
    library = build(kernels.values())
    divisors = {*constants, *((1 << bits) + step for bits in (1, 2, 16, 31, 32, 62) for step in (-1, 0, 1)), limits[-1]}
    for (most, widest), kernel in kernels.items():
        for d in (d for d in divisors if d <= widest):
            near = [
                base + step
                for each in (d, *constants)
                for base in (each, most // each * each, most)
                for step in (-1, 0)
            ]
            x = np.array([0, *near], np.int64)
            library.check(
                kernel, {"x": x, "out": np.zeros((len(constants) + 1, len(x)), np.int64), "n": len(x), "d": d}
            )


def test_nvcc_compiles_it_without_warnings_and_strict_stays_unfused(tmp_path):
    def nvcc(sources, *flags):
        (tmp_path / "k.cu").write_text("\n".join(sources), "utf-8")
        command = [needs("nvcc"), "-arch=sm_80", "-Werror=all-warnings", *flags, "k.cu", "-o", "k.out"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "k.out").read_bytes()

    awkward = "def größe(int: f16[NULL], NULL: index, dim3: f16):\n    for min in grid(NULL):\n        int[min] *= dim3"
    floats = [kernel for kernel, _, _ in operation_cases() if "f" in kernel.name]
    kernels = [*(path.read_text() for path in BENCH), *LAUNCHES, awkward, *floats]
    assert "größe_launch".encode() in nvcc([source(kernel, "cuda", "contract") for kernel in kernels], "-c")
    ptx = nvcc([source("def k(x: f32[3]):\n    x[0] = x[0] * x[1] + x[2]", "cuda", "strict")], "-ptx")
    assert b"mul.rn.f32" in ptx
    assert b"fma" not in ptx


def test_a_launcher_computes_floats_without_the_devices_intrinsics(tmp_path):
    kernel = parse_kernel("""
def k(x: f32[n], n: index, s: f32):
    assume(1 <= n <= 1000 and s * s + 1.0 < 2.0)
    for b in grid(min(index(i32(f32(n) * s + 0.5)), n)):
        x[b] = x[b] * s
""")
    Library([kernel], "cuda").check(kernel, make_inputs(kernel, {"n": 9, "s": 0.5}))
    (tmp_path / "k.cu").write_text(source(kernel, "cuda", "contract"))
    compile_text([needs("nvcc"), "-c", tmp_path / "k.cu", "-o", tmp_path / "k.o"], "")
