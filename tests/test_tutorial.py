"""The tutorial's commands print what it shows."""

import doctest
import os
import re
import shlex
import subprocess
from pathlib import Path

from sweeping import ROOT, eqsat, folder  # noqa: F401


def test_the_tutorial(eqsat):
    def run(command):
        match shlex.split(command):
            case ["eqsat", *args]:
                done = eqsat(*args)
                return done.out + done.err
            case ["cd", where]:
                os.chdir(where)
                return ""
        return subprocess.check_output(command, shell=True, encoding="utf-8")

    Path("examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE):
        output = "".join(map(run, line.split(" && ")))
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, output, flags), f"$ {line}\n{output}"
    assert Path("plan-results/inputs.png").stat().st_size
