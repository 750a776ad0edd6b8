"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

KernelFile = Annotated[Path, Argument(metavar="KERNEL", help="A .py kernel or a .json graph; - for standard input.")]
KernelName = Annotated[str | None, Option("--kernel", metavar="NAME", help="Which kernel, if the file has several.")]
Float = Annotated[Literal["strict", "contract", "fast"], Option("--float", help="What may change in floats.")]
Effort = Annotated[Literal["quick", "default", "max"], Option(help="How long to search.")]
Rules = Annotated[list[Path] | None, Option(metavar="FILE", help="Add the rules in this file, once they are proved.")]
Without = Annotated[list[str] | None, Option(metavar="NAME", help="Leave out a rule, a rule set or a loop pass.")]
Trust = Annotated[list[str] | None, Option(metavar="NAME", help="Run this added rule even if it cannot be proved.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No summary and no progress.")]
Check = Annotated[bool, Option("--check", help="Prove with the solver that what came out equals what went in.")]
Sizes = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Fix a scalar parameter.")]
