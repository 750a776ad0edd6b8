"""Input past a limit is refused by the command itself, with little memory and processor time to do it in."""

import gzip
import resource
import subprocess
import sys

import pytest

KERNEL = "def k(x: index[1]):\n    x[0] = {}\n"
DOUBLING = "".join(f"def f{n + 1}(v):\n    return f{n}(v) + f{n}(v + 1)\n" for n in range(40))
CASES = {
    "brackets": ("opt", "k.py", KERNEL.format("(" * 5000 + "1" + ")" * 5000), "too many nested"),
    "signs": ("opt", "k.py", KERNEL.format("-" * 50_000 + "x[0]"), "nested too deeply"),
    "shift": ("opt", "k.py", KERNEL.format("1 << 10000000000"), "wider than 1024 bits"),
    "power": ("opt", "k.py", KERNEL.format("9 ** 9 ** 9 ** 9"), "wider than 1024 bits"),
    "digits": ("opt", "k.py", KERNEL.format("9" * 100_000), "limit"),
    "tile": ("opt", "k.py", KERNEL.format("arange(1 << 40)[0]"), "65,536 lanes"),
    "helpers": ("opt", "k.py", "def f0(v):\n    return v\n" + DOUBLING + KERNEL.format("f40(x[0])"), "statements"),
    "graph": ("opt", "k.json", '{"format": "eqsat-graph", "nodes": ' + "[" * 100_000, "nested too deeply"),
    "row": ("simplify", "rows.jsonl", '{"expr": "1 << 10000000000"}', "wider than 1024 bits"),
    "rule": ("prove", "r.rules", "r [index]: x + (1 << 10000000000) => x", "wider than 1024 bits"),
    "C brackets": ("opt", "f.c", f"int f(int x) {{ return {'(' * 5000}x{')' * 5000}; }}", "bracket nesting"),
    "C sum": ("opt", "f.c", f"int f(int x) {{ return x{' + x' * 100_000}; }}", "over 20,000 tokens"),
    "declarations": ("rules", "r.rules", "".join(f"type T{n}\n" for n in range(6000)), "5,000 declarations"),
    "gzip": ("extract", "e.json.gz", gzip.compress(bytes(1 << 24)) * 1000, "expands to more than 512 MiB"),
}


def confine():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused(case, tmp_path, monkeypatch):
    command, name, contents, cause = CASES[case]
    (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each would reserve memory
    line = [sys.executable, "-m", "eqsat.cli", command, name]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, preexec_fn=confine)
    # `prove` reports a rule that it cannot read among its verdicts, and goes on.
    status, report = (1, done.stdout) if command == "prove" else (2, done.stderr)
    assert done.returncode == status, done.stderr[-2000:]
    assert name in report
    assert cause in " ".join(report.split())
    assert "Traceback" not in done.stderr


CALLS = "".join(f"DEVICE int g{n + 1}(int v) {{ return g{n}(v) + g{n}(v + 1); }}\n" for n in range(40))
CALLS = f"DEVICE int g0(int v) {{ return v * 3; }}\n{CALLS}"
TOO_LARGE = {
    "calls.c": (
        CALLS.replace("DEVICE", "") + "void f(int *y) { for (int i = 0; i < 9; i++) y[i] = g40(i); }",
        "10,000",
    ),
    "calls.cu": (
        CALLS.replace("DEVICE", "__device__") + "__global__ void f(int *y) { y[g40(threadIdx.x)] = 0; }",
        "10,000",
    ),
    "nest.c": ("void f(int *y, int n) {" + "for (int i = 0; i < n; i++) " * 17 + "g(); }", "more than 16 deep"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_c_that_is_too_large_is_left_as_written(name, tmp_path, monkeypatch):
    text, cause = TOO_LARGE[name]
    (tmp_path / name).write_text(text)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    line = [sys.executable, "-m", "eqsat.cli", "opt", name]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, preexec_fn=confine)
    assert (done.returncode, done.stdout) == (0, text)
    assert cause in done.stderr
