"""Files that took long to make, kept on disk for one user."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from platformdirs import user_cache_path


def in_cache(kind: str, key: Iterable[str], suffix: str) -> Path | None:
    """The file that `cached` would give, if it need not be made."""
    entry, seal = _paths(kind, key, suffix)
    with suppress(OSError):
        if seal.read_bytes() == _digest(entry.read_bytes()).encode():
            return entry
    return None


def cached(kind: str, key: Iterable[str], suffix: str, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes to the path it is given. `key` must hold all that decides the contents."""
    if found := in_cache(kind, key := list(key), suffix):
        return found
    entry, seal = _paths(kind, key, suffix)
    with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
        new_entry, new_seal = Path(scratch, entry.name), Path(scratch, seal.name)
        make(new_entry)
        new_seal.write_text(_digest(new_entry.read_bytes()))
        new_entry.replace(entry)
        new_seal.replace(seal)
    return entry


def source_digest(packages: tuple[str, ...], libraries: tuple[str, ...]) -> str:
    """For a key: a digest of all the code and rules under some packages, and of the versions of some libraries."""
    from importlib.metadata import version  # slow to import

    folders = [Path(import_module(package).__path__[0]) for package in packages]
    files = {file for folder in folders for pattern in ("*.py", "*.rules") for file in folder.rglob(pattern)}
    texts = [" ".join(map(version, libraries)), *sorted(file.read_text("utf-8") for file in files)]
    return _digest("".join(texts).encode())[:16]


def _paths(kind: str, key: Iterable[str], suffix: str) -> tuple[Path, Path]:
    """Of an entry, and of its digest: loading a truncated library would kill the process."""
    entry = _folder(kind) / (_digest(repr(list(key)).encode()) + suffix)
    return entry, entry.with_name(f"{entry.name}.sha256")


def _folder(kind: str) -> Path:
    """In the user's cache, or `EQSAT_CACHE`. Unless they alone can write there, entries end with this process."""
    root = Path(os.environ.get("EQSAT_CACHE") or user_cache_path("eqsat")).absolute()
    with suppress(OSError):
        for folder in (root, root / kind):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022)
        if os.access(folder, os.W_OK) and not is_shared:
            return folder
    return Path(_temporary().name)


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="eqsat-")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
