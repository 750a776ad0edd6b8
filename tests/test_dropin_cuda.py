"""CUDA files in, CUDA files out. Both are run under the shim, and must leave the same memory."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from emitted import SANITIZE, compile_text, needs

from eqsat.cli import main

SHIM = Path(__file__).with_name("cuda_shim")
SIGNATURE = "(int *out, const int *in, int n, int a, int b)"
ID = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
HOST = """
extern "C" void run(int *out, const int *in, int n, int a, int b, int gx, int gy, int bx, int by) {
    k<<<dim3(gx, gy), dim3(bx, by)>>>(out, in, n, a, b);
}
"""


@pytest.fixture
def eqsat(tmp_path, monkeypatch, capfd):
    """Writes `file.cu`, and runs a command on it."""
    monkeypatch.chdir(tmp_path)

    def run(source, command="opt", *options):
        Path("file.cu").write_text(source)
        with pytest.raises(SystemExit) as ending:
            main([command, "file.cu", *options])
        return ending.value.code, *capfd.readouterr()

    return run


def built(text, name, *flags):
    text = re.sub(r"([\w:]+(?:<[\w, ]*>)?)<<<(.*?)>>>", r"launch(\1, \2)", text)
    command = [needs("c++"), "-x", "c++", "-std=c++17", "-w", f"-I{SHIM}", "-include", "cuda_runtime.h", *SANITIZE]
    compile_text([*command, *flags, "-shared", "-fPIC", "-", "-o", f"{name}.so"], text)
    return ctypes.CDLL(str(Path(f"{name}.so").resolve()))


def memory_after(library, scalars, geometry, *, overlap):
    memory = np.random.default_rng(0).integers(-1000, 1000, 8192).astype(np.int32)
    pointers = (ctypes.c_void_p(memory[start:].ctypes.data) for start in (1024, 1025 if overlap else 4096))
    library.run(*pointers, *scalars, *geometry)
    return memory


def assert_same(before, after, *flags):
    libraries = built(before, "before", *flags), built(after, "after", *flags)
    for scalars in [(100, 7, 3), (200, 1, 1), (150, 16, 5), (90, -4, 3), (90, 5, -2), (-3, 2, 2), (64, 1000, 999)]:
        for geometry in [(4, 1, 64, 1), (3, 2, 5, 3), (0, 1, 1, 1)]:
            for overlap in (False, True):
                first, second = (memory_after(each, scalars, geometry, overlap=overlap) for each in libraries)
                np.testing.assert_array_equal(second, first, str((scalars, geometry)))


REWRITTEN = {
    "unravel": ID + "if (i >= n) return; int x = i % a; i /= a; int y = i % b; i /= b;"
    "out[(i * b + y) * a + x] = in[y] + x; out[threadIdx.x] += in[0];",
    "stride": "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)"
    "out[i] += i / a * 100 + i % a % b;",
    "wraps": "unsigned i = threadIdx.x - 3; out[threadIdx.x] = i / a + (int)i % b + (threadIdx.x - a) % b;",
    "signed data": ID + "out[i] = in[i] / a + in[i + 1] % b + (i - 50) / a;",
    "effects": ID + "int j = i; out[i] = j++ / a; out[i] += j % b; out[i] += in[j++] / a; out[i] += j / b;",
    "reference": ID + "int j = i / a; int &r = j; r -= 40; bump(i); out[threadIdx.x] = j / b + i % a;",
    "more facts than are used": ID + "".join(f"out[i] += (i + {k}) % a;" for k in range(40)),
    "shadow": ID + "int q = in[i] & 255; int r = q; { int q = r / a; out[i] = q + r % b; }",
    "branches": ID + "int j = i; if (in[i] > 0) j -= 70; else if (i > 5) a += 1000; out[i] = j / b + j % a;",
    "down": ID + "int s = 0; for (int j = i; j > -9; j -= 7) { if (j % a == 0) continue; s += j / b; } out[i] = s;",
    "switch": ID + "int j = i; switch (i % 3) { case 0: j -= 99; case 1: j = j / a; break; default: j %= b; }"
    "out[i] = j;",
    "wide": "size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; long long j = in[i] % 999 * 100000000000ll;"
    "if (i < (size_t)n) out[i] = i / a + j / b % 1000 + (size_t)j % a;",
    "helper": ID + "out[i] = up(i, a) + (i < b ? 0 : (i - b) / a) + (short)(i * 1000) / b;",
    "macros": ID + "out[i] = 3 * HALF(i, a) + i / PLUS + (i * WIDTH) / b;",
    "square": "int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;"
    "out[y * 64 + x] = (y * a + x) / a + (x * b + y) % b + (gridDim.x - blockIdx.x - 2) / b;",
}
TOP = """#ifndef WIDTH
#define WIDTH 4
#endif
#define HALF(x, y) x / y
#define PLUS a + 1
__device__ void bump(int &x) { x -= 9; }
__device__ int up(int x, int y) { return (x + y - 1) / y; }
"""


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_twin_does_what_the_kernel_does(eqsat, name):
    source = f"{TOP}__global__ void k{SIGNATURE} {{ {REWRITTEN[name]} }}{HOST}"
    status, text, summary = eqsat(source)
    assert status == 0 and "k_kernel(" in text and "k_launch(eqsat_launch(dim3(gx" in text, summary
    assert f"__global__ void k{SIGNATURE} {{ {REWRITTEN[name]} }}" in text
    assert_same(source, text)


def test_the_twin_runs_at_usual_sizes_and_does_not_divide(eqsat):
    _, text, _ = eqsat(f"__global__ void k{SIGNATURE} {{ {REWRITTEN['unravel']} }}{HOST}")
    twin = re.search(r"void k_kernel.*", text)[0]
    assert not re.search("[/%]", twin)
    marked = built(text.replace(twin, twin.replace("{", "{ out[-1] = 12345;", 1)), "marked")
    assert memory_after(marked, (100, 7, 3), (4, 1, 64, 1), overlap=False)[1023] == 12345
    assert memory_after(marked, (100, -7, 3), (4, 1, 64, 1), overlap=False)[1023] != 12345


def test_another_value_of_a_macro_runs_the_kernel_as_written(eqsat):
    source = f"{TOP}__global__ void k{SIGNATURE} {{ {REWRITTEN['macros']} }}{HOST}"
    assert_same(source, eqsat(source)[1], "-DWIDTH=-5")


TEMPLATE = f"""namespace deep {{
template <class T, int STEP = 2> __global__ void __launch_bounds__(256) k(T *out, const T *in, int n, int a, int b) {{
    {ID}
    if (i < n) out[i] = in[i / a] % 999 * STEP + i * STEP % b;
}}
}}{HOST.replace("k<<<", "deep::k<int, 3><<<")}"""
DECLARED = f"__global__ void k{SIGNATURE};{HOST}__global__ void k{SIGNATURE} {{ {REWRITTEN['stride']} }}"


@pytest.mark.parametrize("source", [TEMPLATE, DECLARED], ids=["template", "declared"])
def test_launches_go_through_the_launcher(eqsat, source):
    _, text, summary = eqsat(source)
    assert "1 of 1 launches" in summary
    assert_same(source, text)


def test_nvcc_builds_the_output_without_a_warning(eqsat):
    assert eqsat(TEMPLATE + re.sub(r"\b(run|k)\b", r"other_\1", DECLARED), "opt", "-o", "fast.cu")[0] == 0
    subprocess.run([needs("nvcc"), "-Werror", "all-warnings", "-ptx", "fast.cu"], check=True)
    assert Path("fast.ptx").read_text().count("k_kernel") >= 2


@pytest.mark.parametrize(
    ("top", "body", "reason"),
    [
        ("", "out[0] = n;", "divides by no size"),
        ("", ID + "int q = i / a, r = i % a; out[q * a + r] = in[q * a + a / 2 + r];", "nvcc does without"),
        ("", "out[0] = n / in[0];", "can prepare none"),
        ("#include <absent.h>\n", "out[0] = absent(n / a);", "not found: absent.h"),
        ("typedef absent_t word;\n", "word w = n--; out[0] = n / a;", "cannot be read"),
        ("int k_kernel;\n", "out[0] = n / a;", "k_kernel is taken"),
        ("#if __CUDA_ARCH__ > 800\n#define W 2\n#else\n#define W 3\n#endif\n", "out[0] = W * n / a;", "__CUDA_ARCH__"),
        ("__global__ void k(float *);\n", "out[0] = n / a;", "several functions"),
        ("enum class E { A };\n", "E e = (E)in[0]; out[0] = (int)e / a;", "would not compile"),
        ("", "static int calls; out[calls++] = n / a;", "cannot be read"),
    ],
)
def test_a_kernel_is_left_with_a_reason(eqsat, top, body, reason):
    source = f"{top}__global__ void k{SIGNATURE} {{ {body} }}{HOST}"
    status, text, summary = eqsat(source)
    assert (status, text) == (0, source) and reason in " ".join(summary.split())


def test_a_missing_header_stops_only_what_needs_it(eqsat):
    source = f"#include <cublas_v2.h>\ncublasHandle_t handle;\n__global__ void k{SIGNATURE} {{ {REWRITTEN['stride']} }}"
    source += "\n__global__ void other(cublasHandle_t h) {}"
    assert "2 kernels, 1 read, 1 replaced" in eqsat(source)[2]
    status, _, message = eqsat(source, "opt", "--kernel", "other")
    assert status == 2 and "cublasHandle_t" in message


def test_a_syntax_error_writes_no_file(eqsat):
    status, _, message = eqsat("__global__ void k(int *p) {\n  p[0] = 1\n}", "opt", "-o", "fast.cu")
    assert status == 2 and "file.cu:2" in message and not Path("fast.cu").exists()
