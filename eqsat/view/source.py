"""The file that a kernel came from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eqsat.explain.versions import Statement
from eqsat.ir.kernel import Kernel, Store, name_of, walk

_WHOLE = 200  # lines. Of a longer file, only those near the kernel's statements are kept
_NEAR = 15


@dataclass(frozen=True)
class SourceFile:
    name: str
    lines: Mapping[int, str]  # by number, in order

    def lines_of(self, statements: Iterable[Statement], names: Collection[str]) -> list[int]:
        """Those of some statements, and then those that gave these names to their values.

        Assignments have no place, so they are looked for in the text, nearest to a statement that has one.
        """
        own = set()
        for effect, _, _, near in statements:
            if near and near.file == self.name:
                assigning = self._assigning(name_of(effect.buffer)) if isinstance(effect, Store) else []
                own.add(next((line for line in assigning if line >= near.line and not effect.place), near.line))
        found = set[int]()
        for assigning in map(self._assigning, names):
            found.update(*([number for number in assigning if number <= line][-1:] for line in own))
        return [*sorted(own), *sorted(found - own)]

    def _assigning(self, name: str) -> list[int]:
        assignment = re.compile(rf"(?<![\w.]){re.escape(name)}\s*(:[^=]*|[-+*/%&|^]|//|<<|>>)?=(?!=)")
        return [number for number, text in self.lines.items() if name in text and assignment.search(text)]


def source_of(kernel: Kernel, text: str | None) -> SourceFile | None:
    """With no `text` the file is read again. If that is gone or has changed, only the statements' lines are known."""
    places = [effect.place for effect in walk(kernel.body) if effect.place and effect.place.line]
    if not places:
        return None
    ((name, _),) = Counter(place.file for place in places).most_common(1)
    known = {place.line: place.text for place in places if place.file == name}
    with suppress(OSError, ValueError):
        if text is None and Path(name).is_file():
            text = Path(name).read_text("utf-8-sig", errors="replace")
    lines = dict(enumerate(re.split("\r\n?|\n", (text or "").rstrip()), 1))
    if not all(number in lines and shown.strip() in lines[number] for number, shown in known.items()):
        lines = known
    if len(lines) > _WHOLE:
        near = {line + offset for line in known for offset in range(-_NEAR, _NEAR + 1)}
        lines = {number: lines[number] for number in near.intersection(lines)}
    return SourceFile(name, dict(sorted(lines.items())))
