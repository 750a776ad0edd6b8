"""Checks eqsat's CUDA on this machine's GPU, and times it. It needs nvcc. See docs/gpu.md.

python bench/gpu.py                  writes build/gpu, builds it and runs it
python bench/gpu.py --write FOLDER   only writes: `sh FOLDER/run.sh` then needs no Python

The exit status is 0 if all passed, 1 if something failed, 2 if nothing could be built, and 3 if there is no GPU.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.gpu.cases import ROOT, recipes
from harness.gpu.folder import write_folder

from eqsat.system.pool import cores


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 up")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these cases or groups, as the report names them")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="write the folder there, and run nothing")
    parser.add_argument("--fuzzed", type=natural, default=300, metavar="COUNT", help="random kernels (default 300)")
    parser.add_argument("--seed", type=natural, default=0, help="of the first random kernel")
    given = parser.parse_args()
    folder, every = given.write or ROOT / "build" / "gpu", list(recipes(given.fuzzed, given.seed))
    chosen = [each for each in every if not given.names or {each.name, each.group} & {*given.names}]
    if unknown := {*given.names} - {name for each in chosen for name in (each.name, each.group)}:
        groups = ", ".join(dict.fromkeys(each.group for each in every))
        parser.error(f"there is no case or group {min(unknown)}. The groups are {groups}")
    if not given.write and not shutil.which(nvcc := os.environ.get("NVCC") or "nvcc"):
        parser.error(f"{nvcc} was not found: install the CUDA toolkit, set NVCC, or --write a folder for elsewhere")
    try:
        if folder.exists() and any(folder.iterdir()) and not (folder / "report.awk").exists():
            parser.error(f"{folder} holds other files: name a new folder")
        print(f"writing {len(chosen)} cases to {folder} ...", file=sys.stderr)
        faults = write_folder(folder, chosen, cores())
    except OSError as error:
        parser.error(f"{error.filename or folder}: {error.strerror}")
    if not given.write:
        return subprocess.run(["sh", folder / "run.sh"]).returncode
    for name, cause in faults.items():
        print(f"FAILED {name}, eqsat: {cause}")
    print(f"Copy {folder} to a machine with a GPU and nvcc, and run `sh run.sh` in it.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
