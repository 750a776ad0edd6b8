"""The headers, macros and helper functions that emitted code needs, from the names that it uses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from eqsat.codegen import natives
from eqsat.codegen.dialect import Dialect
from eqsat.codegen.helpers import definition, is_helper
from eqsat.codegen.macros import MACROS
from eqsat.codegen.names import HEADERS
from eqsat.codegen.simd import helpers as vectors


@dataclass
class Support:
    names: set[str] = field(default_factory=set)  # those that the helpers use too
    headers: set[str] = field(default_factory=set)
    macros: list[str] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)  # their definitions, each after those that it calls

    @staticmethod
    def of(names: Iterable[str], dialect: Dialect) -> "Support":
        support = Support()
        for name in names:
            support._add(name, dialect)
        return support

    def _add(self, name: str, dialect: Dialect) -> None:
        if name in self.names:
            return
        self.names.add(name)
        if name in HEADERS:
            self.headers.add(HEADERS[name])
        elif name in MACROS:
            self.macros.append(name)
        elif is_helper(name):
            text, header = definition(name, dialect)
            self.headers.update(filter(None, [header]))
            self._define(name, text, re.findall(r"(\w+)\(", text), dialect)
        elif declared := natives.declared_as(name):
            text, header = natives.definition(declared, dialect)
            self.headers.update(filter(None, [header]))
            self._define(name, text, [each for each in re.findall(r"\w+", text) if each in HEADERS], dialect)
        elif vectors.is_for_vectors(name):
            text = vectors.definition(name)
            self._define(name, text, vectors.needed_by(text), dialect)

    def _define(self, name: str, text: str, needed: list[str], dialect: Dialect) -> None:
        for each in needed:
            self._add(each, dialect)
        # The guard lets one file include several of ours.
        self.helpers.append(f"#ifndef {name}\n#define {name} {name}\n{text}\n#endif")

    @property
    def includes(self) -> str:
        return "\n".join(f"#include <{header}>" for header in sorted(self.headers))
