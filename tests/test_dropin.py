"""The commands on C files: what is written, what is left and why, and the kernels that are read."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from eqsat import InputError, load_kernel, optimize, parse_graph, parse_kernel
from eqsat.c import arithmetic
from eqsat.cli import main
from eqsat.ir.kernel import For, walk
from eqsat.runtime.compiler import compiler

COLUMNS = """\
void columns(float *a, int n, int m) {
    int i, j;
    float sum;
    PRAGMA
    for (j = 0; j < m; j++) {
        sum = 0;
        for (i = 0; i < n; i++) a[i * m + j] = sum += a[i * m + j];
    }
}
"""
PLAIN = COLUMNS.replace("PRAGMA", "")


@pytest.fixture
def eqsat(tmp_path, monkeypatch, capfd):
    """Writes `file.c`, and runs a command on it."""
    monkeypatch.chdir(tmp_path)

    def run(source, command="opt", *options):
        Path("file.c").write_bytes(source if isinstance(source, bytes) else source.encode())
        with pytest.raises(SystemExit) as ending:
            main([command, "file.c", *options])
        return ending.value.code, *capfd.readouterr()

    return run


def output_of(path, *flags):
    subprocess.run([*compiler(), "-O1", *flags, path, "-o", "program", "-lm"], check=True)
    return subprocess.run(["./program"], capture_output=True, text=True, check=True).stdout


def test_text_is_only_inserted_and_builds_whatever_the_file_defines(eqsat):
    source = (
        b"\xef\xbb\xbf/* caf\xe9 */\r\n#define _GNU_SOURCE\r\n#include <stdio.h>\r\n#define lane 3\r\n"
        b"typedef enum { false, true } bool;\r\nstatic int y1, int64_t;\r\n"
        + PLAIN.replace("\n", "\r\n").encode()
        + b'int main(void) { char *s; y1 = int64_t = asprintf(&s, "%s:%d", __FILE__, __LINE__); puts(s); }'
    )
    status, _, summary = eqsat(source, "opt", "-o", "fast.c")
    assert status == 0 and "file.c:11: columns: replaced" in summary
    written = iter(Path("fast.c").read_bytes())
    assert all(byte in written for byte in source)
    strict = ["-Wall", "-Wextra", "-Werror", "-fno-builtin-y1"]
    assert output_of("fast.c", *strict) == output_of("file.c", *strict) == "file.c:16\n"


def test_a_file_with_nothing_to_gain_is_copied(eqsat):
    source = "int sum(const int *a, int n) {\n  int s = 0;\n  while (n--) s += *a++;\n  return s;\n}\n"
    status, written, summary = eqsat(source)
    assert (status, written) == (0, source)
    assert "file.c:3: sum: left: it can be read, but no gain is expected" in summary
    assert "eqsat_sum_3" in eqsat(source, "opt", "--kernel", "sum")[1]


MACROS = """\
#include <assert.h>
#include <stdio.h>
#include "sizes.h"
#ifdef WIDE
typedef double real;
#else
typedef float real;
#endif
#include <math.h>
#ifdef ROUGH
#define floor(x) 1
#endif
enum { ROWS = N + 1 };
#ifdef TWICE
static real act(real x) { return x + x; }
#else
static real act(real x) { return SCALE(x); }
#endif
real a[ROWS][PITCH];
int main(void) {
    int i, j;
    for (i = 0; i < ROWS; i++)
        for (j = 0; j < 4; j++) {
            a[i][j] = act(floor(i) + j / (real)3);
#if EXTRA > 1
            a[i][j] += 5;
#endif
        }
#ifdef SHOW
    printf("%d ", j);
#endif
    for (j = 0; j < ROWS * PITCH; j++) printf("%a ", *((real *)a + j));
}
"""
SIZES = """\
#include <float.h>
#ifndef N
#define N 3
#endif
#ifndef SCALE
#define SCALE(x) ((x) * 3.##0f / FLT_MAX)
#endif
"""


@pytest.mark.parametrize(
    "change", ["NONE", "N=5", "PITCH=7", "WIDE", "TWICE", "EXTRA=2", "SHOW", "ROUGH", "SCALE(x)=-(x)"]
)
def test_another_value_of_a_macro_runs_the_code_as_written(eqsat, change):
    Path("inc").mkdir()
    Path("inc/sizes.h").write_text(SIZES)
    written = eqsat(MACROS, "opt", "-I", "inc", "-DPITCH=4", "--kernel", "main", "--float", "strict")[1]
    Path("fast.c").write_text(re.sub(r"^ *eqsat_main_\w+\(", r'printf("kernel "); \g<0>', written, flags=re.M))
    flags = ["-w", "-Iinc", "-DPITCH=4", f"-D{change}"]
    assert output_of("fast.c", *flags) == "kernel " * (change in ("NONE", "SHOW")) + output_of("file.c", *flags)


@pytest.mark.parametrize(
    ("pragma", "is_parallel"),
    [
        ("#pragma omp parallel for private(i, sum)", True),
        ("#ifdef _OPENMP\n#pragma omp parallel for \\\n private(i, sum) schedule(static)\n#endif", True),
        ("#pragma omp parallel for private(i, sum) schedule(dynamic)", False),
        ("#pragma omp parallel for private(i, sum) num_threads(2)", False),
    ],
)
def test_a_parallel_loop_stays_parallel(eqsat, pragma, is_parallel):
    assert eqsat(COLUMNS.replace("PRAGMA", pragma), "opt", "-o", "fast.c")[0] == 0
    subprocess.run([*compiler(), "-fopenmp", "-fsyntax-only", "fast.c"], check=True)
    built = subprocess.run([*compiler(), "-fopenmp", "-E", "fast.c"], check=True, capture_output=True, text=True).stdout
    assert built.count("#pragma omp parallel for") >= 1 + is_parallel
    assert len(re.findall(r"eqsat_columns_\d+_\d+\(", built)) == 1 + is_parallel


@pytest.mark.parametrize(
    "clauses", ["schedule(dynamic)", "collapse(2) schedule(guided)", "default(none) shared(a, m, count)"]
)
def test_loops_inside_a_parallel_one_run_kernels_where_that_compiles(eqsat, clauses):
    loops = f"int count = 2 * n;\n#pragma omp parallel for private(i, j, sum) {clauses}\nfor (int t = 0; t < 9; t++)"
    source = COLUMNS.replace("PRAGMA", loops).replace("a[", "a[t * count * m + ").replace("i < n", "i < count")
    summary = eqsat(source, "opt", "-o", "fast.c", "--kernel", "columns")[2]
    subprocess.run([*compiler(), "-fopenmp", "-fsyntax-only", "fast.c"], check=True)
    assert ("file.c:7: columns: replaced" in summary) == (clauses == "schedule(dynamic)")


def test_a_plain_loop_stays_on_one_core(eqsat):
    assert "omp" not in eqsat(PLAIN)[1].replace("compil", "")


@pytest.mark.parametrize(
    ("top", "body", "reason"),
    [
        ("void g(void);", "a[i] = 0, g();", "it calls g"),
        ("volatile int flag;", "a[i] = flag;", "cannot hold a volatile int"),
        ("", "a[i] = *(volatile float *)a;", "cannot hold a volatile float"),
        ("", "a[i] *= 2.0L;", "cannot hold a long double"),
        ("", "a[i] = ((int *)a)[i + 1];", "a is used as both"),
        ("", "{ again: a[i]--; if (a[i] > 0) goto again; }", "goes back"),
        ("", "if (a[i] < 0) for (;;) {}", "never ends"),
        ("", "{ static int calls; a[i] = calls++; }", "outlives the block"),
        ("", "{ float *t = a; a = b; b = t; a[i] = 0; }", "one array or another"),
        ("", "a[(int)a[i]] = b[i];", "overlap cannot be tested"),
        ("int *q, *r, *s;", "s[r[q[i]]] = 0;", "may depend on what the code writes to s"),
        ("int *q, *s, last;", "for (int j = 0; j < last; j++) s[q[j]] = 0;", "what the code writes to s"),
        ("int *s, going;", "while (going) s[n *= 3] = 0;", "what the code writes to s"),
        ("int f(int n) { return n ? f(n - 1) : 0; }", "a[i] = f(i);", "calls itself"),
        ("int g; int next(void) { return g++; }", "a[i] = g + next();", "which C leaves open"),
        ("int b; int get(void) { return b; }", "a[i] = get();", "another variable has that name"),
        ("#include <errno.h>\n#include <math.h>", "{ a[i] = logf(a[i]); } n = errno;", "may set errno"),
        ("#include <fenv.h>", "a[i] += 1;", "<fenv.h>"),
        ("#include <assert.h>", "assert(a[i]);", "whether this stops the program"),
        ("", "{\n#pragma omp atomic\na[0] += 1; }", "#pragma omp atomic"),
        ("struct { int x : 3; } s;", "a[i] = s.x;", "bit-field"),
        ("int get(void);", "a[i] = get(); } int late; int get(void) { return late;", "would not compile"),
    ],
)
def test_what_cannot_be_read_is_left_with_a_reason(eqsat, top, body, reason):
    source = f"{top}\nvoid k(float *a, float *b, int n) {{\n  for (int i = 0; i < n; i++) {body}\n}}\n"
    status, written, message = eqsat(source, "opt", "--kernel", "k")
    assert (status, written) == (2, "")
    assert re.match(rf"error: file.c:\d+:\d+: k cannot be read: .*{re.escape(reason)}", message)


CHECKED = """\
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
static float get(const float *a, int i, int n) { assert(a && 0 <= i && i < n); return a[i]; }
void k(float *a, int n, int size) {
    for (int i = 0; i < n; i++) {
        if (n == 5) { printf("five"); exit(0); }
        a[i] += get(a, i, size);
    }
}
int main(int count, char **words) { float a[9] = {1}; k(a, atoi(words[count - 1]), 8); printf("%g", a[0]); }
"""


@pytest.mark.parametrize(("n", "status", "said"), [(8, 0, "kernel 2"), (5, 0, "five"), (9, -6, "")])
def test_a_check_that_stops_the_program_is_made_before_the_loop(eqsat, n, status, said):
    written = eqsat(CHECKED, "opt", "--kernel", "k")[1]
    Path("fast.c").write_text(re.sub(r"^ *eqsat_k_\w+\(", r'printf("kernel "); \g<0>', written, flags=re.M))
    subprocess.run([*compiler(), "fast.c", "-o", "program"], check=True)
    done = subprocess.run(["./program", str(n)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, said)


def test_loops_inside_one_that_cannot_be_read_are_taken(eqsat):
    source = "void log_(void);\n" + COLUMNS.replace("PRAGMA", "for (int t = 0; t < 9; t++, log_())")
    summary = eqsat(source)[2]
    assert "file.c:5: columns: left: it calls log_" in summary and "file.c:6: columns: replaced" in summary


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("void f(void) {\n  int x = ;\n}", [], "file.c:2:11: expected expression"),
        ('#include "gone.h"', [], "file.c:1:10: 'gone.h' file not found: name its folder with -I"),
        (PLAIN, ["--kernel", "column"], "there is no function column here"),
        (PLAIN, ["--set", "size=3"], "only an integer variable"),
        (PLAIN, ["--without", "nothing"], "nothing"),
    ],
)
def test_bad_input_writes_no_file(eqsat, source, options, message):
    status, _, said = eqsat(source, "opt", "-o", "fast.c", *options)
    assert status == 2 and message in said
    assert os.listdir() == ["file.c"]


def test_a_function_reads_as_counted_loops_over_rows(eqsat):
    Path("file.c").write_text(
        "float f(float *out, const float *in, unsigned long h, int w) {\n"
        "  float t, last = 0; int x;\n"
        "  while (h--) for (x = w; x != 0; x--) { t = *in++; if (t < 0) continue; out[h * w + x - 1] = t; }\n"
        "  return last;\n}"
    )
    kernel = load_kernel("file.c")
    assert [len(buffer.shape) for buffer in kernel.buffers[:2]] == [2, 2]
    assert kernel.result
    result = optimize(kernel, target="c")
    assert [each.kind for each in walk(kernel.body) if isinstance(each, For)] == ["range", "range"]
    assert parse_kernel(optimize(kernel).text()).name == parse_graph(result.json()).name == "f"


def test_a_loop_is_picked_by_its_line(eqsat):
    Path("file.c").write_text("int g();\nvoid f(int *a) {\nfor (;*a;) ++*a;\ng();\nfor (;*a;) --*a;\n}")
    with pytest.raises(InputError, match="it calls g; pick a loop with --kernel f:3 or f:5"):
        load_kernel("file.c")
    assert load_kernel("file.c", "f:5").name == "f"


def test_explain_and_view_take_c(eqsat):
    assert eqsat(PLAIN, "explain")[0] == eqsat(PLAIN, "view", "-o", "run.html")[0] == 0
    assert "columns" in Path("run.html").read_text()


RECORDS = """\
typedef struct { int w, h; float *data; } image;
float gain, sums[64];
static float scale(image im, const image *out) {
    float total = 0;
    for (int x = 0; x < im.w; x++)
        for (int y = 0; y < im.h; y++) total += sums[x] = out->data[y * im.w + x] = im.data[y * im.w + x] * gain;
    return total;
}
"""


def test_verify_compares_with_the_compiled_original(eqsat, monkeypatch):
    status, said, _ = eqsat(RECORDS, "verify", "--float", "strict", "--trials", "6")
    assert status == 0 and "agree bit for bit in 6 trials" in said
    monkeypatch.setitem(arithmetic.OPERATORS, "*", "add")
    status, said, _ = eqsat(RECORDS, "verify", "--arg", "im.w=5", "--arg", "im.h=1")
    assert status == 1 and "but should be" in said


def test_bench_needs_the_sizes(eqsat):
    assert "--arg n=... --arg m=..." in eqsat(PLAIN, "bench")[2]
    race = json.loads(eqsat(PLAIN, "bench", "--arg", "n=300", "--arg", "m=200", "--json")[1])
    assert race["agree"] and race["check"].startswith("59,") and race["optimized_seconds"] > 0


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_is_read_however_it_was_saved(eqsat, way):
    text = "// café\n" + COLUMNS.replace("PRAGMA", "#pragma omp parallel for \\\n private(i, sum)")
    text += "#include <stdio.h>\nint main(void) { float a[4] = {1, 2, 3, 4}; columns(a, 2, 2);\n"
    text += 'printf("%g %d", a[3], __LINE__); }\n'
    status, _, summary = eqsat(SAVED[way](text), "opt", "-o", "fast.c")
    assert status == 0 and "file.c:7: columns: replaced" in summary
    assert output_of("fast.c") == "6 14"


def test_utf16_is_refused(eqsat):
    assert eqsat(PLAIN.encode("utf-16")) == (
        2,
        "",
        "error: file.c: this is not text that a C compiler reads: save it as UTF-8\n",
    )
