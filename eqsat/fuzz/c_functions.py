"""Random C functions, rewritten, against the same as written. The sanitizers say where the original is defined."""

import os
import re
import subprocess
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from eqsat.fuzz.cases import Case, Fault, during
from eqsat.fuzz.generate_c import DECLARATIONS, PARAMETERS, random_function, without_rounding
from eqsat.fuzz.harness import SANITIZERS, vectorized
from eqsat.options import Options
from eqsat.runtime.compiler import compiler

_FLAGS = ("-w", "-ffp-contract=off", "-fcommon")
_QUICK = {"ASAN_OPTIONS": "symbolize=0:detect_leaks=0:handle_segv=0:print_legend=0", "UBSAN_OPTIONS": "symbolize=0"}


def c_function_case(seed: int, base: Options) -> Case:
    rng = Random(f"c function {seed}")
    text, mode = random_function(rng, in_a_row=seed % 5 == 3), rng.choice(["strict", "strict", "contract"])
    text = text if mode == "strict" else without_rounding(text)
    build = rng.choice([[*compiler(), "-O1", *SANITIZERS], *vectorized().values()])
    return Case(DECLARATIONS + text.replace("@", ""), partial(_check, text, replace(base, float=mode), build))


def _check(text: str, options: Options, build: list[str]) -> None:
    with during(f"--float {options.float}, {' '.join(build[:2])}"):
        for trial, said in re.findall(r"defined (\d+)\n(.*?)\nover", run(text, options, build), re.DOTALL):
            if said.strip() != "same":
                cause = said.strip()[:600] or "it crashes, touches memory that the original does not, or does not end"
                raise Fault(f"in trial {trial}: {cause}")


def run(text: str, options: Options, build: list[str]) -> str:
    """What the driver says, with the rewritten function built by `build`."""
    from eqsat.c.text import File
    from eqsat.c.unit import Build, Unit
    from eqsat.dropin.rewrite import outcomes, spliced

    unit = Unit(File("case.c", (DECLARATIONS + text.replace("@", "new_")).encode()), Build())
    if unit.errors:
        raise unit.errors[0]
    (found,) = outcomes(unit, options, "new_f")
    words = f"#define PARAMETERS {PARAMETERS}\n#define MAY_FUSE {int(options.float != 'strict')}\n"
    driver = f"{words}double new_f(PARAMETERS);\n{files('eqsat.fuzz').joinpath('c_driver.c').read_text()}"
    with TemporaryDirectory(prefix="eqsat-") as folder:
        new, program = str(Path(folder, "new.o")), str(Path(folder, "case"))
        _compile(spliced(unit, found, options.float).decode(), [*build, "-c", "-o", new])
        # Not optimized, so that the original makes every access that it is written with.
        linker = [*(compiler() if SANITIZERS[0] in build else build[:1]), "-O0", *SANITIZERS, "-o", program]
        _compile(DECLARATIONS + text.replace("@", "old_") + driver, linker, new, "-lm")
        done = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=os.environ | _QUICK)
    return done.stdout.decode(errors="replace")


def _compile(source: str, command: list[str], *inputs: str) -> None:
    command = [*command, *_FLAGS, "-x", "c", "-", "-x", "none", *inputs]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    if done.returncode:
        raise Fault(f"it does not compile:\n{done.stderr.strip()}")
