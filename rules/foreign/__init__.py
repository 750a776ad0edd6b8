"""Other projects' rules, read as they are written. Start at `imports`: here is only what tells them from ours."""

import re
from os import PathLike
from pathlib import Path

from eqsat.ir.source import InputError, Place

READ = re.compile(r"read\s+[^\s\[]")
_SUFFIXES = (".egg", ".json", ".rkt", ".rs")
_MARK = re.compile(r'^[^#"[\n]*(\?\w.*=>|\(.*==>)|^\s*\(((bi)?rewrite|define-rule)', re.MULTILINE)


def split_types(given: str | PathLike[str]) -> tuple[Path, str]:
    """`FILE:TYPES` as its parts. A file whose own name has a colon is taken whole."""
    file, _, types = str(given).rpartition(":")
    is_typed = file and re.fullmatch(r"[\w, ]+", types) and not Path(given).exists()
    return (Path(file), types) if is_typed else (Path(given), "")


def check_is_ours(path: Path, text: str) -> None:
    if path.suffix in _SUFFIXES or _MARK.search(text):
        cause = f"these are another project's rules, so name the type that they are meant at, as in {path}:u32"
        raise InputError(f"{cause}, or :index for integers, :real, :f32 or :bool", Place(str(path)))
