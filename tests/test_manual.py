"""The examples in the manual run. Transcripts, and the pages on the language and on graphs, have their own tests."""

import os
import re
import runpy
import shlex
from pathlib import Path

import pytest

from eqsat import load_kernel, optimize, parse_kernel
from eqsat.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    texts = (page.read_text("utf-8") for page in pages)
    return [block for text in texts for block in re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.M)]


def is_quick(command):
    return command.startswith("eqsat ") and not re.search("sweep|100000", command)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize("command", [line for block in blocks("sh") for line in block.splitlines() if is_quick(line)])
def test_a_command_succeeds_and_prints_what_its_comment_says(command, capsys):
    with pytest.raises(SystemExit) as ending:
        main(shlex.split(command, comments=True)[1:])
    assert ending.value.code == 0
    if command.startswith("eqsat simplify") and "# " in command:
        assert capsys.readouterr().out.strip() == command.rpartition("# ")[2]


@pytest.mark.parametrize(
    "code", [code for code in blocks("python") if "plan.toml" not in code], ids=lambda code: code[:30]
)
def test_python_runs_and_kernels_compile(code):
    if "import " not in code:
        assert "void " in optimize(parse_kernel(code)).c()
        return
    checked = re.sub(r"^(eqsat\.simplify\(.*\))  # ('.*')$", r"assert \1 == \2", code, flags=re.M)
    Path("example.py").write_text(checked, "utf-8")
    runpy.run_path("example.py")


def test_the_page_on_loops_shows_what_comes_out():
    path, page = ROOT / "examples/kernels/scale.py", [ROOT / "docs/loops.md"]
    assert blocks("python", page) == [path.read_text()]
    [shown] = blocks("c", page)
    assert " ".join(shown.split()) in " ".join(optimize(load_kernel(path), target="c").c().split())


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "bench/README.md"], ids=lambda page: os.path.relpath(page, ROOT)
)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], name


def test_the_first_page_links_to_every_other():
    text = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}" not in text] == []
