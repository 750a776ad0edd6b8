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
