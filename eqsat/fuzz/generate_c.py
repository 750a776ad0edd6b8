"""Random C functions, with what is easy to get wrong in C. They may have undefined behaviour for some arguments."""

import re
from random import Random

# `@` stands for a prefix, so that one program can hold two copies.
DECLARATIONS = """\
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define WIDTH 12
#define LEAST(x, y) ((x) < (y) ? (x) : (y))
typedef struct { float x; int tag; short low, high; } item;
typedef struct { int count; float gain; float *data; } view;
float grid[48][WIDTH];
int total;
"""
PARAMETERS = (
    "float *a, float *b, int *c, unsigned char *d, item *e, view *v, float **rows, const float *maybe, "
    "int n, int m, int pitch, unsigned u, size_t z, float t"
)
_HELPERS = """\
static float @padded(const float *x, int at, int size) { if (at < 0 || at >= size) return 0; return x[at]; }
static int @find(const int *x, int size, int key) {
    for (int i = 0; i < size; i++) if (x[i] == key) return i;
    return -1;
}
static void @swap(float *x, float *y) { float old = *x; *x = *y; *y = old; }
static item @scaled(item it, float by) { it.x *= by; it.tag++; return it; }
"""


def _shapes(*texts: str) -> list[list[str]]:
    """The usual shapes and the wild ones, with two spaces between each two."""
    return [re.split(r"\s{2,}", text.strip()) for text in texts]


_SIZES = _shapes(
    """
    n  n  m  m  WIDTH  n - 1  m + 2""",
    """
    z  u  v->count  total  c[0]  LEAST(n, m)  n / 2""",
)
_LOOPS = _shapes(
    """
    for ({T}{i} = 0; {i} < {N}; {i}++) {{  for ({T}{i} = 0; {i} < {N}; {i}++) {{
    for ({T}{i} = 0; {i} < {N}; {i}++) {{  for ({T}{i} = 1; {i} <= {N}; ++{i}) {{
    for ({T}{i} = {N} - 1; {i} > 0; {i}--) {{  for ({T}{i} = {N}; {i}-- > 0;) {{
    for ({T}{i} = 0; {i} + 2 < {N}; {i} += 3) {{""",
    """
    for ({T}{i} = {O}; {i} < {N}; {i} += 2) {{  for ({T}{i} = 0; {i} < {N}; {i} += (pitch & 3) + 1) {{
    for ({T}{i} = 0; {i} < {O} && {i} < {N}; {i}++) {{  for ({T}{i} = {O}; {i} < {N}; {i}++, w += 2) {{
    for ({T}{i} = 0; {i} != ({N} & 15); {i}++) {{  for ({T}{i} = 0; {i} < {N} && d[{i}] > 9; {i}++) {{
    for ({T}{i} = 1; {i} < {N}; {i} *= 2) {{  for ({T}{i} = 0;; {i}++) {{ if ({i} >= {N}) break;""",
)
_SUBSCRIPTS = _shapes(
    """
    {i}  {o} * m + {i}  {i} * pitch + {o}  {o} * n + {i}  {o}  {i}  {o} * m + {i}  {i} * pitch + {o}  {o} * n + {i}
    {o}  {i} + 1  {i} - 1  n - 1 - {i}  2 * {i} + {o}""",
    """
    {i} / 3  {i} % m  ({o} + 1) * (m + 2) + {i} - 1  w  {o} * 16 + {i}  pitch + {o} * m + {i}  c[{i}] & 7  d[{i}]
    LEAST({i} + 2, n)  {i} * u  {i} << 1
    ({i} - z) % 5  ({i} - u) >> 28  (unsigned char)({i} - 3)  ({i} - 1u) & 7  abs({i} - m)""",
)
_FLOATS = _shapes(
    """
    {f} + {f}  {f} * {f}  {f} - {f}  {f} * 0.1  {f} / 3.0f  fmaxf({f}, {f}) + 0.0f  fabsf({f})  {n}""",
    """
    sqrtf({f})  roundf({f} * 4)  {b} ? {f} : {f}  -{f}  (maybe ? maybe[{s}] : t)  @padded(b, {s}, n)  copysignf(2, t)
    fmodf({f}, 0.75f)  (double){f} * {f}""",
)
_FLOAT_LEAVES = _shapes(
    """
    b[{s}]  b[{s}]  a[{s}]  t  tmp""",
    """
    acc  grid[{i}][{o}]  v->gain  e[{s}].x  *q  rows[{o}][{i}]""",
)
_INTEGERS = _shapes(
    """
    {n} + {n}  {n} - {n}  {n} * 3  {n} / 4  {n} % 5  {n} >> 1  {n} & {n}  {n} ^ {n}  ~{n}  {b}  (unsigned char){n}
    (short)({n} * 999u)  (u - {n}) / 3 % 99  {b} ? {n} : {n}  @find(c, m, {n})  (int)(t * 9)""",
    """
    {n} / m  (int)((z - {n}) >> 60)  (1u << ({n} & 7))  (int)(q - a)""",
)
_INTEGER_LEAVES = _shapes(
    """
    {i}  {o}  n  c[{s}]  d[{s}]""",
    """
    w  total  e[{i}].low  -7""",
)
_TESTS = _shapes(
    """
    {f} < {f}  {f} >= t  {n} < {n}  {n} == {n}  {i} < m  {i} - 2u < 3  {i} & 1  !({f} > 0)  {i} > {o}""",
    """
    {b} && {b}  {b} || {b}  isnan({f} + 0.0f)  maybe != NULL  {n} < u""",
)
_STATEMENTS = _shapes(
    """
    a[{s}] = {f};  a[{s}] += {f};  acc += {f};  tmp = {f};  a[{s}] = {f};  a[{s}] += {f};  acc += {f};  tmp = {f};
    c[{s}] = ({n}) % 50;  b[{s}] *= {f};""",
    """
    d[{s}] += {n};  grid[{o}][{i}] = {f};  *q++ = {f};  w++;  w += m;  w = {n} & 31;  h = h * 31 + {n};
    e[{s}].x = {f};  e[{s}].low += {n} & 255;  e[{i}] = @scaled(e[{o}], t);  v->gain += {f};  q = a + ({s});
    total = ({n}) & 7;  v->data[{s}] = {f};  @swap(a + {i}, &b[{o}]);  @swap(&acc, &tmp);  rows[{o}][{i}] += {f};
    memset(a + {s}, 0, (m & 7) * sizeof *a);  memcpy(a + {o} * m, b + {i}, 2 * sizeof(float));
    {{ short *half = &e[{i}].low; *half ^= 5; }}  for (item *it = e; it != e + (m & 7); it++) it->x += {f};
    {{ union {{ unsigned u; float f; }} both = {{.f = t}}; both.u ^= {n} & 63; acc += both.f; }}
    {{ float few[3] = {{{f}}}; few[{i} & 1] += t; acc += few[0] - few[1]; }}
    switch ({n} & 3) {{ case 0: acc += 1; case 1: tmp = t; break; case 3: continue; default: a[{s}] = 2; }}""",
)
_PASSES = _shapes(
    """
    a[{i}] *= t;  a[{i}] += b[{i}];  a[{i}] = b[{i}] - t;  b[{i}] += a[{i}];  a[{i}] += a[{s}];  a[{i}] -= 1;""",
    """
    acc += b[{i}];  tmp += b[{i}] * b[{i}];  h = h * 31 + (b[{i}] > t);  tmp *= b[{i}];  tmp += acc * b[{i}];""",
)
_TOP_LOOPS = (
    ("{i} = {N} & 15; while ({i}--) {{", "}}"),
    ("{i} = -1; while (++{i} < {N}) {{", "}}"),
    ("{i} = 0; do {{", "}} while (++{i} < {N});"),
    ("{i} = 0; for (float *end = b + {N}, *at = b; at < end; at++, {i}++) {{ *at += 1;", "}}"),
)
_TYPES = ("", "", "", "int ", "int ", "int ", "unsigned ", "size_t ", "long ", "short ")
_JUMPS = ("break;", "break;", "continue;", "continue;", "return {f};", "goto done;", "{{ tmp = {f}; break; }}")


def random_function(rng: Random, *, in_a_row: bool = False) -> str:
    """`@f` and its helpers, to follow `DECLARATIONS`. Loops `in_a_row` have one range, and might be fused."""
    writer = _Writer(rng, in_a_row)
    body = [line for _ in range(rng.choice([1, 1, 2])) for line in writer.loop([])]
    result = " + ".join(
        ["0.5", *(name for name in ("i", "j", "w", "h", "acc", "tmp", "(q - a)") if rng.random() < 0.4)]
    )
    lines = [
        "int i = 0, j = 0, k = 0, w = 1;",
        "unsigned h = 7;",
        "float acc = 0, tmp = 1, *q = a;",
        *body,
        "done:",
        f"return {result};",
    ]
    return f"{_HELPERS}double @f({PARAMETERS}) {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def without_rounding(function: str) -> str:
    """With constants that leave small, round floats exact."""
    return function.replace("* 0.1", "* 0.5").replace("/ 3.0f", "/ 4.0f")


class _Writer:
    def __init__(self, rng: Random, in_a_row: bool) -> None:
        self.rng, self.in_a_row, self.labels = rng, in_a_row, 0
        self.wildness = rng.choice([0.05, 0.2, 0.6])  # a tame function gets further through the loop passes

    def pick(self, shapes: list[list[str]]) -> str:
        return self.rng.choice(shapes[self.rng.random() < self.wildness / 2])

    def loop(self, counters: list[str]) -> list[str]:
        rng, name = self.rng, "ijk"[len(counters)]
        head, tail = rng.choice(_TOP_LOOPS) if rng.random() < self.wildness / 3 else (self.pick(_LOOPS), "}}")
        words = {
            "T": rng.choice(_TYPES),
            "i": name,
            "N": f"({self.pick(_SIZES)})",
            "O": rng.choice(counters or ["1"]),
        }
        bodies = [self.block([*counters, name], 2)]
        if self.in_a_row and rng.random() < 0.7:
            steps = rng.choice(_PASSES)
            shapes = [rng.choice(steps) if rng.random() < 0.85 else self.pick(_STATEMENTS) for _ in range(3)]
            bodies = [[f"    {self.fill(shape, [*counters, name], 1)}"] for shape in shapes]
        return [line for body in bodies for line in (head.format(**words), *body, tail.format(**words))]

    def block(self, counters: list[str], depth: int) -> list[str]:
        return [f"    {line}" for _ in range(self.rng.randint(1, 3)) for line in self.statement(counters, depth)]

    def statement(self, counters: list[str], depth: int) -> list[str]:
        rng = self.rng
        if depth == 2 and len(counters) < 3 and rng.random() < 0.5 / len(counters):
            return self.loop(counters)
        if depth and rng.random() < 0.15:
            otherwise = ["} else {", *self.block(counters, depth - 1)] if rng.random() < 0.5 else []
            return [self.fill("if ({b}) {{", counters), *self.block(counters, depth - 1), *otherwise, "}"]
        if rng.random() < self.wildness / 3:
            return [self.fill(f"if ({{b}}) {rng.choice(_JUMPS)}", counters)]
        if depth and rng.random() < self.wildness / 8:
            label = f"skip{self.labels}"
            self.labels += 1
            return [self.fill(f"if ({{b}}) goto {label};", counters), *self.block(counters, depth - 1), f"{label}:;"]
        return [self.fill(self.pick(_STATEMENTS), counters)]

    def fill(self, shape: str, counters: list[str], depth: int = 2) -> str:
        """Each mention of a float, an integer, a test or a subscript gets one of its own."""
        writer = self

        class Words(dict[str, str]):
            def __missing__(self, kind: str) -> str:
                return writer.word(kind, counters, depth)

        return shape.format_map(Words(i=counters[-1], o=self.rng.choice(counters[:-1] or counters)))

    def word(self, kind: str, counters: list[str], depth: int) -> str:
        if kind == "s":
            return self.fill(self.pick(_SUBSCRIPTS), counters, 0)
        if kind == "b":
            return f"({self.fill(self.pick(_TESTS) if depth else '{i} > 1', counters, max(0, depth - 1))})"
        if depth and self.rng.random() < 0.7:
            return f"({self.fill(self.pick(_FLOATS if kind == 'f' else _INTEGERS), counters, depth - 1)})"
        return self.fill(self.pick(_FLOAT_LEAVES if kind == "f" else _INTEGER_LEAVES), counters, 0)
