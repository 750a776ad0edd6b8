"""Writes the folder of the GPU check. It needs nothing but nvcc and a shell: `sh run.sh`.

cases.tsv        for each case: name, group, unit, has shared memory, is exact, kind of baseline, timed sizes
faults.tsv       a verdict for each case that eqsat itself failed on
units/UNIT.cu    the forms of some cases, which are built into one program
data/NAME.bin    inputs and expected results
data/NAME.plan   the number of trials; for each, whether it is timed, whether the baseline gives its results, the number
                 of arguments and the printed text; for each argument, its name, type, bytes in an element, alignment
                 (0 for a scalar), tolerance, whether it is written, its elements, what it repeats and its result.
                 Text, inputs and results are a start and a length in NAME.bin
"""

import math
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from textwrap import indent

import numpy as np

from eqsat.ir.evaluate import dtype
from eqsat.ir.kernel import Buffer, written
from eqsat.ir.types import INDEX
from eqsat.runtime.arguments import shape
from eqsat.system.pool import in_order
from harness.gpu.cases import Recipe
from harness.gpu.trials import Case, Form
from harness.native import ROUNDING

# Where bits are not promised, a float may be off by this much times one more than its size.
TOLERANCES = {"f16": 2.0**-8, "bf16": 2.0**-5, "f32": ROUNDING, "f64": 1e-10}
_UNIT_CASES = 20  # nvcc takes as long to start as to build several small kernels
_RUNNER = ("run.sh", "report.awk", "runner.cu", "runner.h", "device.cu")


@dataclass(frozen=True)
class _Made:
    """What is left to write of a case, once its data is written."""

    forms: Sequence[Form] = ()
    text: str = ""
    baseline: str = ""
    sizes: str = ""
    fault: str = ""


def write_folder(folder: Path, recipes: Sequence[Recipe], jobs: int) -> dict[str, str]:
    """Gives the cases that eqsat failed on, and why."""
    for part in ("data", "units"):
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(parents=True)
    for name in _RUNNER:
        shutil.copy(Path(__file__).with_name(name), folder)
    results = in_order(partial(_make, folder), recipes, jobs, lambda _, ended: _Made(fault=ended.cause))
    units: dict[str, dict[str, _Made]] = defaultdict(dict)
    rows, faults = [], {}
    for place, (recipe, made) in enumerate(zip(recipes, results)):
        # A timed case gets a process of its own, so that no other leaves a mark on its time.
        unit = "" if made.fault else recipe.name if made.baseline else f"{recipe.group}_unit{place // _UNIT_CASES}"
        if made.fault:
            faults[recipe.name] = " ".join(made.fault.split())
        else:
            units[unit][recipe.name] = made
        has_shared = any("__shared__" in form.source for form in made.forms)
        is_exact = any(form.is_exact for form in made.forms)
        rows.append((recipe.name, recipe.group, unit, int(has_shared), int(is_exact), made.baseline, made.sizes))
    for unit, cases in units.items():
        (folder / "units" / f"{unit}.cu").write_text(_unit(cases), "utf-8")
    verdicts = [("verdict", name, "eqsat", cause) for name, cause in faults.items()]
    for name, table in (("cases.tsv", rows), ("faults.tsv", verdicts)):
        (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in table), "utf-8")
    return faults


def _make(folder: Path, recipe: Recipe) -> _Made:
    try:
        case = recipe.make(recipe.name)
    except Exception as error:  # the inputs are valid, so this is a finding, and the other cases still count
        return _Made(fault=f"{type(error).__name__}: {error}")
    plan, data = _encoded(case)
    (folder / "data" / f"{recipe.name}.plan").write_text(plan, "utf-8")
    (folder / "data" / f"{recipe.name}.bin").write_bytes(data)
    names = [scalar.data for scalar in case.kernel.scalars if scalar.type is INDEX]
    sizes = " ".join(f"{name}={trial.args[name]}" for trial in case.trials if trial.is_timed for name in names)
    return _Made(case.forms, case.text, case.baseline, sizes)


def _encoded(case: Case) -> tuple[str, bytes]:
    lines: list[Sequence[object]] = [[len(case.trials)]]
    data, outputs = bytearray(), written(case.kernel.body)

    def piece(content: bytes) -> str:
        data.extend(content)
        return f"{len(data) - len(content)} {len(content)}"

    for trial in case.trials:
        flags = int(trial.is_timed), int(trial.expected is None)
        lines.append([*flags, len(case.kernel.params), piece(trial.printed.encode())])
        for param in case.kernel.params:
            size = dtype(param.type).itemsize
            if isinstance(param, Buffer):
                name, alignment, count = param.name, max(param.alignment, size), math.prod(shape(param, trial.args))
            else:
                name, alignment, count = param.data, 0, 1
            given = piece(np.asarray(trial.args[name], dtype(param.type)).tobytes())
            result = piece(trial.expected[name].tobytes() if trial.expected and param in outputs else b"")
            tolerance = TOLERANCES.get(param.type.name, 0)
            lines.append([name, param.type, size, alignment, tolerance, int(param in outputs), count, given, result])
    return "".join(" ".join(map(str, line)) + "\n" for line in lines), bytes(data)


def _unit(cases: dict[str, _Made]) -> str:
    sources = [indent(made.text, "// ") + "\n" + form.source for made in cases.values() for form in made.forms]
    rows = [
        f'    {{"{name}", "{form.label}", {str(form.is_exact).lower()}, '
        f"[](const uint64_t *words) {{ return check_call({form.function}, words); }}}},"
        for name, made in cases.items()
        for form in made.forms
    ]
    return "\n".join(
        ['#include "runner.h"', *sources, "", "const CheckForm check_forms[] = {", *rows, "    {},", "};\n"]
    )
