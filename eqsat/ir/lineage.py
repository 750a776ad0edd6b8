"""What the values of an input have become, so that an answer can be given in its terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from eqsat.ir.values import Value, make, postorder


@dataclass(frozen=True)
class Lineage:
    source: object  # what a reader keeps for the writer of its format
    became: Mapping[Value, Value]  # for each value of the input that is still computed, the one that stands for it

    def after(self, equal: Iterable[tuple[Value, Value]], roots: Iterable[Value]) -> Lineage:
        """Once a pass has found some old values equal to new ones, and has left only what is under the `roots`."""
        alive, others = set(postorder(roots)), defaultdict(list)
        for old, new in equal:
            others[old].append(new)
        now: dict[Value, Value] = {}
        for old in postorder(self.became.values()):
            forms = [old, make(old.op, old.type, tuple(now[arg] for arg in old.args), old.data), *others[old]]
            now[old] = next((form for form in forms if form in alive), forms[-1])
        return self.renamed({old: new for old, new in now.items() if new in alive})

    def renamed(self, names: Mapping[Value, Value]) -> Lineage:
        """Whatever is not among the `names` is gone."""
        return Lineage(self.source, {first: names[old] for first, old in self.became.items() if old in names})
