"""Runs an unchanged script with eqsat as tinygrad's back end, and then says what became of its kernels."""

import argparse
import runpy
import sys
from pathlib import Path

from eqsat.ir.source import InputError
from eqsat.tinygrad import FLOAT, enable


def main() -> None:
    parser = argparse.ArgumentParser("python -m eqsat.tinygrad", description=__doc__)
    parser.add_argument("--graphs", metavar="FOLDER", help="write each kernel there, as a graph")
    parser.add_argument("--float", metavar="MODE", help=f"what may change in floats (default: {FLOAT})")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    given = parser.parse_args()
    if not given.script.is_file():
        parser.error(f"there is no file {given.script}")
    try:
        report = enable(graphs=given.graphs, **{"float": given.float} if given.float else {})
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    sys.argv, sys.path[0] = [str(given.script), *given.arguments], str(given.script.resolve().parent)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        print(report, file=sys.stderr)


if __name__ == "__main__":
    main()
