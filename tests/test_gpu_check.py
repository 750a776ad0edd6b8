"""The GPU check, on the CPU shim: it passes right kernels, and names each kind of wrong one without losing the rest."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from emitted import needs

from eqsat.lang.kernel import parse_kernel

BENCH = Path(__file__).parents[1] / "bench"
SHIM = Path(__file__).with_name("cuda_shim")
DOUBLE = "def double(x: f32[8], y: f32[8]):\n    for i in grid(8):\n        y[i] = x[i] * 2.0"
RIGHT = "y[i] = x[i] * 2;"

# What each thread does, whether bits are promised, and the start of the fault.
BODIES = {
    "right": (RIGHT, True, None),
    "wrong": ("y[i] = x[i] * (i == 5 ? 3 : 2);", False, "check: trial 1, strict: y[5] is "),
    "last_bit": ("y[i] = nextafterf(x[i] * 2, 9);", True, "check: trial 1, strict: y[0] is "),
    "near": ("y[i] = nextafterf(x[i] * 2, 9);", False, None),
    "not_a_number": ("y[i] = NAN;", False, "check: trial 1, strict: y[0] is nan"),
    "idle": ("", False, "check: trial 1, strict: y[0] is "),
    "stray_store": (RIGHT + "y[-1] = 0;", True, "check: trial 1, strict: it stores outside y"),
    "spoiled_input": (RIGHT + "x[i] = 0;", True, "check: trial 1, strict: x[0] is 0x0"),
    "vector": ("y[i] = x[i] * 2 + (uintptr_t)x % 16;", True, "check: trial 1, strict, least alignment: y[0] is "),
    "chatty": (RIGHT + 'printf("oh");', True, "check: trial 1, strict: what it prints is wrong from byte 0 on: oh"),
    "crash": ("__builtin_trap();", True, "check: it ended with status 13"),
    "hang": ("for (volatile int on = 1; on;);", True, "check: it did not end in 2 s"),
    "stray_load": (RIGHT + "(void)*(volatile float *)&x[8];", True, "memcheck: it ended with status 139"),
    "last": (RIGHT, True, None),
}


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return lambda name: importlib.import_module(f"harness.gpu.{name}")


def run(command, folder, *, on_shim=True, **settings):
    environment = {name: value for name, value in os.environ.items() if name not in ("NVCC", "SANITIZER", "GPU_ARCH")}
    if on_shim:
        needs("c++")
        environment["PATH"] = f"{SHIM}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, env=environment | settings, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout, json.loads((folder / "report.json").read_text())


def test_each_wrong_kernel_is_named_and_the_others_pass(harness, tmp_path):
    trials, recipe, kernel = harness("trials"), harness("cases").Recipe, parse_kernel(DOUBLE)
    trial = trials.interpreted(kernel, trials.patterns(kernel, {}, {}))

    def form(name, body, *, is_exact=False, label="strict", threads=8):
        device = f"__global__ void {name}_kernel(float *x, float *y) {{ int i = threadIdx.x; {body} }}"
        host = f"void {name}_launch(float *x, float *y) {{ {name}_kernel<<<1, {threads}>>>(x, y); }}"
        return trials.Form(label, f"{device}\n{host}", f"{name}_launch", is_exact)

    cases = {
        name: trials.Case(kernel, [form(name, body, is_exact=is_exact)], [trial])
        for name, (body, is_exact, _) in BODIES.items()
    }
    cases["crowded"] = trials.Case(kernel, [form("crowded", RIGHT, threads=2000)], [trial])
    forms = [form("before", "y[i] = x[i];", label="baseline"), form("unlike", RIGHT)]
    cases["unlike"] = trials.Case(kernel, forms, [replace(trial, expected=None)])
    recipes = [recipe(name, "made", cases.__getitem__) for name in [*cases, "absent"]]
    recipes.append(recipe("broken", "apart", lambda name: trials.Case(kernel, [form(name, "?")], [trial])))
    harness("folder").write_folder(tmp_path, recipes, jobs=1)
    status, text, report = run(["sh", tmp_path / "run.sh"], tmp_path, PATIENCE="2")

    wanted = {name: fault for name, (_, _, fault) in BODIES.items()} | {
        "crowded": "check: trial 1, strict: CUDA error 9",
        "unlike": "check: trial 1, strict: y[0] is ",
        "absent": "eqsat: KeyError",
        "broken": "build: its unit does not build",
    }
    found = {
        case["name"]: case["fault"] and case["fault"][: len(wanted[case["name"]] or "?")] for case in report["cases"]
    }
    assert found == wanted
    assert status == 1 and "3 of 18 cases passed" in text and "FAILED wrong, check: trial 1" in text


def test_a_written_folder_checks_and_times_real_kernels(tmp_path):
    folder, names = tmp_path / "a folder", ["more_kernels_avg_pool", "edges_printing", "fuzzed"]
    subprocess.run([sys.executable, BENCH / "gpu.py", "--write", folder, "--fuzzed", "4", *names], check=True)
    status, text, report = run(["sh", folder / "run.sh"], folder, SANITIZER="true")
    assert (status, report["passed"], report["device"]) == (0, 6, "CPU shim, not a GPU")
    assert report["cases"][0]["baseline_us"] > 0 < report["cases"][0]["eqsat_us"]
    assert "| more_kernels_avg_pool |  | literal |" in text
    assert not report["sanitized"] and "compute-sanitizer did not run: it misses a store outside a buffer" in text


def test_with_no_gpu_nvcc_builds_it_and_nothing_runs(harness, tmp_path):
    needs("nvcc")
    recipes = [each for each in harness("cases").recipes(0, 0) if each.name == "edges_tall_grid"]
    harness("folder").write_folder(tmp_path, recipes, jobs=1)
    status, text, report = run(["sh", tmp_path / "run.sh"], tmp_path, on_shim=False, CUDA_VISIBLE_DEVICES="-1")
    assert (status, report["ran"], report["passed"]) == (3, False, 0)
    assert "1 of 1 cases were built" in text and "Nothing ran" in text


@pytest.mark.parametrize(
    ("name", "message"), [("nonesuch", "no case or group nonesuch"), ("edges", "holds other files")]
)
def test_bad_arguments_are_refused(tmp_path, name, message):
    (tmp_path / "data").mkdir()
    done = subprocess.run([sys.executable, BENCH / "gpu.py", "--write", tmp_path, name], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr and (tmp_path / "data").exists()
