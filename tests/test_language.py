import cProfile
import io
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest

import eqsat.lang.statements
from eqsat.files import load_kernel
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.fuzz.generate_threads import random_block_kernel
from eqsat.fuzz.generate_tiles import random_tile_kernel
from eqsat.ir.interpret import interpret
from eqsat.ir.source import InputError
from eqsat.lang.graph import parse_graph, show_graph
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.printer import show_kernel
from eqsat.lang.rows import parse_row

HEADER = "def k(x: index[4], out: index[4], n: index):\n"
HELPERS = """
ROWS, COLUMNS = 2, 3
SIZE = ROWS * COLUMNS

def clamp(v, low, high):
    if v < low:
        return low
    return min(v, high)

def at(buffer, i):
    if i >= 4:
        return -1
    return buffer[i]

def total(buffer, count):
    s = 0
    for i in range(count):
        s += buffer[i]
    return s

def raised(floor, v):
    if v > floor:
        floor = v
    return floor

def mark(buffer, i):
    buffer[i] = 9
    return 1
"""


def source(body):
    return HEADER + "".join(f"  {line}\n" for line in body.split("\n")) + HELPERS


@pytest.mark.parametrize(
    "body",
    [
        "a, b = 0, 1\nfor i in range(n):\n  a, b = b, a + b\nout[0], out[1] = a, b",
        "a = 5\nfor i in range(n - 4):\n  a = i\nout[0] = a",
        "a = 0\nfor i in range(n):\n  for j in range(i):\n    a += j\n  out[i] = a",
        "a = 1\nfor i in range(n):\n  if x[i] > 0:\n    a *= x[i]\n  elif i > 2:\n    a = -a\n  out[i] = a",
        "if n > 2:\n  a = x[0]\nelse:\n  a = 7\nout[0] = a",
        "a = 1\nif n > 2:\n  for i in range(n):\n    a += i\n  a = 1\nout[0] = a",
        "a = 0\nfor i in range(n):\n  a += 1\nb = a\nfor i in range(n):\n  a += b\nout[0], out[1] = a, b",
        "for i in range(n):\n  n -= 1\n  out[i] = n",
        "for i in range(n):\n  out[i] = 1\n  i += 5",
        "a = x[0]\nx[0] = 8\nout[0] = a + x[0]",
        "a = x[0]\nif n > 0:\n  x[0] = 8\nout[0] = a + x[0]",
        "a = x[0]\nfor i in range(n):\n  out[i] = x[0]\n  x[0] += a",
        "i = 0\nwhile i < 4 and x[i] != 99:\n  out[i] = i\n  i += 1",
        "out[0] = 1 if n > 3 or x[n] > 0 else 2",
        "out[0] = 1 if 0 <= n < 4 < x[n] else 2",
        "a = b = x[1]\na //= 2\nb %= 2\na <<= 1\nout[0] = a ^ b",
        "for i in range(n):\n  out[i] = clamp(x[i], 0, SIZE - 2) + at(x, i + 1)",
        "s = 7\nout[0] = (total(x, n) if n > 0 else 0) + (total(x, 9) if n < 0 else s)",
        "out[0] = raised(1, x[0]) + raised(1, x[1])",
        "out[0] = mark(out, 1) if n > 0 else mark(out, 2)",
    ],
)
def test_a_kernel_on_exact_integers_means_what_it_would_in_python(body):
    expected, namespace = [[3, -2, 5, 0], [0] * 4], {}
    found = np.array(expected)
    exec("from __future__ import annotations\n" + source(body), namespace)
    namespace["k"](*expected, 4)
    interpret(parse_kernel(source(body), name="k"), {"x": found[0], "out": found[1], "n": 4})
    assert found.tolist() == expected


def test_each_instance_has_its_own_copy_of_a_variable():
    body = "a = 0\nfor i in range(n):\n  a += 1\nfor b in grid(4):\n  for j in range(b):\n    a += 1\n  out[b] = a"
    out = np.zeros(4, np.int64)
    interpret(parse_kernel(source(body)), {"x": out.copy(), "out": out, "n": 4})
    assert out.tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("body", "place", "cause"),
    [
        ("a = 1\na = f32(a)", "3:3", "keeps its first type"),
        ("for i in range(n):\n  a = i\nout[0] = a", "4:12", "only inside the loop on line 2"),
        ("if n > 0:\n  a = 1\nout[0] = a", "4:12", "both arms of the `if` on line 2"),
        ("a = 0\nfor i in grid(n):\n  a = i\nout[0] = a", "5:12", "a value for each instance"),
        ("for n in range(4):\n  pass", "2:7", "n is in use"),
        ("for i in range(0, 4, 0):\n  pass", "2:24", "step cannot be 0"),
        ("for i in [1, 2]:\n  pass", "2:3", "write `for i in range(...)`"),
        ("for i in threads(4):\n  pass", "2:3", "inside a `grid`"),
        ("if n > 0:\n  for i in grid(4):\n    pass", "3:5", "must be outermost"),
        ("if n:\n  pass", "2:6", "expected bool"),
        ("out[0, 1] = 0", "2:3", "takes 1 subscript, not 2"),
        ("out[0.5] = 0", "2:7", "must be an integer"),
        ("out[0] = f32(n)", "2:3", "holds index, not f32"),
        ("out[0] = x", "2:12", "x is a buffer"),
        ("größe = n; ouy[0] = größe", "2:14", "did you mean out?"),
        ("s = local(f32[n])", "2:3", "must be literals"),
        ("s = local(f32[2**30])", "2:3", "larger than"),
        ("while n > 0:\n  raise", "3:5", "`raise` is not in the language"),
        ("v = barrier()", "2:7", "barrier makes a statement of its own"),
        ("out[0] = clamp(n)", "2:12", "takes 3 arguments"),
        ("out[0] = = 1", "2:12", "invalid syntax"),
    ],
)
def test_a_wrong_kernel_is_refused_with_its_place_and_cause(body, place, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as caught:
        parse_kernel(source(body), "k.py")
    assert str(caught.value.place) == f"k.py:{place}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "there is no kernel"),
        ("def a(): pass\ndef b(): pass", "several kernels (a, b)"),
        ("def k(x): pass", "needs a name of its own and a type"),
        ("def k(n: int): pass", "write index or i32"),
        ("def k(inf: f32): pass", "inf is a literal"),
        ("def k(x: f32[m]): pass", "m is not defined"),
        ("def f(a): return f(a)\ndef k(x: f32[1]): x[0] = f(1)", "calls itself"),
        ("print('run')\ndef k(): pass", "only constants, functions and imports"),
    ],
)
def test_a_wrong_file_is_refused(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        parse_kernel(text)


def test_a_kernel_may_be_named_after_the_function_that_it_applies():
    text = "def exp(x: f32[1]):\n    x[0] = exp(x[0])\n"
    assert show_kernel(parse_kernel(text)) == text


CLEAN = "def größe(x: f32[n], n: index):\n    for é in range(n):\n        x[é] = 1.0\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("    ", "\t"),
        CLEAN.replace("\n", "  # ünïcode\n\n"),
        CLEAN.replace("f32[n]", '"f32[n]"').rstrip(),
        '"""A module."""\nimport eqsat\nfrom eqsat import f32\n\n@eqsat.kernel\n' + CLEAN,
        "\ufeff" + show_graph(parse_kernel(CLEAN)).replace("\n", "\r\n"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "comments", "quoted", "imports", "graph"],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(text, tmp_path, monkeypatch):
    (tmp_path / "kernel").write_bytes(text.encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert show_kernel(load_kernel(tmp_path / "kernel")) == show_kernel(load_kernel("-")) == CLEAN


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match=r"k\.py: cannot read it"):
        load_kernel(tmp_path / "k.py")
    (tmp_path / "k.py").write_bytes(b"\n" + CLEAN.encode("latin-1"))
    with pytest.raises(InputError, match=r"k\.py:2: this is not UTF-8"):
        load_kernel(tmp_path / "k.py")


def test_helpers_that_expand_without_bound_are_refused(monkeypatch):
    monkeypatch.setattr(eqsat.lang.statements, "MAX_STATEMENTS", 1000)
    helpers = "".join(f"def f{depth + 1}(a): return f{depth}(f{depth}(a))\n" for depth in range(40))
    with pytest.raises(InputError, match="over 1,000 statements"):
        parse_kernel(f"def f0(a): return a + 1\n{helpers}{HEADER}  out[0] = f40(n)")


def test_5000_statements_need_no_recursion():
    out = np.zeros(4, np.int64)
    interpret(parse_kernel(source("n = n + 1\n" * 5000 + "out[0] = n")), {"x": out.copy(), "out": out, "n": 1})
    assert out[0] == 5001


def test_ten_times_the_statements_take_about_ten_times_the_calls_to_read_and_write():
    def calls(count):
        step = "v{0} = x[{0}] if n > {0} else a\nif v{0} > 0:\n  for i in range(n):\n    a += v{0}\nout[{0}] = a\n"
        with cProfile.Profile() as profile:
            show_kernel(
                parse_graph(show_graph(parse_kernel(source("a = 0\n" + "".join(map(step.format, range(count)))))))
            )
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(150) < 12 * calls(15)


def test_a_damaged_kernel_is_read_or_refused():
    rng = Random(0)
    for generate in [random_kernel, random_tile_kernel, random_block_kernel] * 100:
        words = re.split(r"(\w+)", generate(rng)[0] + HELPERS)
        words[rng.randrange(1, len(words), 2)] = rng.choice([*words[1::2], "()", "None", "'s'", "1j", "x[:]", "*x"])
        try:
            parse_kernel("".join(words), "k.py")
        except InputError as error:
            assert error.place.file == "k.py"


def test_the_examples_in_the_manual_are_valid():
    page = (Path(__file__).parent.parent / "docs/language.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(python|json)\n(.*?)```", page, re.DOTALL)
    assert len([(parse_kernel if language == "python" else parse_row)(text) for language, text in examples]) == 3
