"""The commands in the manual's transcripts, such as the tutorial's, print what those show."""

import doctest
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from sweeping import ROOT, eqsat, folder  # noqa: F401

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def transcript(page):
    return re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page.read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if transcript(page)], ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, eqsat):
    def run(command, shown):
        match shlex.split(command):
            case ["eqsat", *args]:
                done = eqsat(*args)
                return done.out + done.err
            case ["cd", where]:
                os.chdir(where)
                return ""
            case ["cat", name] if not Path(name).exists():  # the page is giving the reader this file
                Path(name).write_text(shown, "utf-8")
        return subprocess.check_output(command, shell=True, encoding="utf-8")

    Path("examples").symlink_to(ROOT / "examples")
    for line, shown in transcript(page):
        output = "".join(run(command, shown) for command in line.split(" && "))
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, output, flags), f"$ {line}\n{output}"
    if page.name == "tutorial.md":
        assert Path("plan-results/inputs.png").stat().st_size
