"""Whether equations follow from others: their sides go into an e-graph, and the rules run for a few rounds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eqsat.ir.values import Value, postorder, variables
from eqsat.saturate.plain.bindings import Egglog

_PRELUDE = """
(datatype E (Leaf i64))
(relation term (E))
(relation given (E))
(relation goal (i64 E E))
(relation reached (i64))
(ruleset rules)
(ruleset look)
(ruleset note)
(rule ((goal n a a)) ((reached n)) :ruleset look)
(rule ((= e (Leaf n))) ((term e)) :ruleset note)
"""


class Equation(NamedTuple):
    left: Value
    right: Value


class Theory:
    """It knows nothing but what it is told: no operation commutes, and no constant is folded."""

    def __init__(self, given: Iterable[Value] = ()) -> None:
        """A guard holds only where it is one of the `given` conditions."""
        self._egglog = Egglog()
        self._egglog.run(_PRELUDE)
        self._leaves: dict[Value, int] = {}
        self._constructors: dict[tuple[object, ...], str] = {}
        self._rules: set[str] = set()
        self._needs_terms = False
        for condition in given:
            self._egglog.run(f"(given {self._text(condition)})")

    def equate(self, left: Value, right: Value) -> None:
        """These two terms, and no others of their form."""
        self._egglog.run(f"(union {self._text(left)} {self._text(right)})")

    def add(self, left: Value, right: Value, guards: Sequence[Value] = ()) -> None:
        """A rule that runs from left to right."""
        names = variables(left)
        query = [f"(= root {self._text(left, names)})", *([] if left.args else ["(term root)"])]
        query += [f"(given {self._text(guard, names)})" for guard in guards]
        self._needs_terms |= not left.args
        rule = f"(rule ({' '.join(query)}) ((union root {self._text(right, names)})) :ruleset rules)"
        if rule not in self._rules:
            self._rules.add(rule)
            self._egglog.run(rule)

    def derives(self, goals: Sequence[Equation], rounds: int, nodes: int) -> list[bool]:
        """For each, whether its sides meet. No round starts on an e-graph of more than `nodes`."""
        seeds = [f"(goal {at} {self._text(left)} {self._text(right)})" for at, (left, right) in enumerate(goals)]
        self._egglog.run(f"(push) {' '.join(seeds)}")
        for _ in range(rounds):
            self._egglog.run(f"(run note {int(self._needs_terms)}) (run rules 1) (run look 1)")
            sizes = dict(self._egglog.run("(print-size)")[0].sizes)
            if sizes["reached"] == len(goals) or sum(sizes.values()) > nodes:
                break
        reached = str(self._egglog.run(f"(print-function reached {len(goals)})")[0])
        self._egglog.run("(pop)")
        return [f"(reached {at})" in reached for at in range(len(goals))]

    def _text(self, root: Value, names: Sequence[Value] = ()) -> str:
        """The `names` match anything."""
        texts = {name: f"v{at}" for at, name in enumerate(names)}
        for value in postorder([root], texts):
            if value.args:
                texts[value] = f"({self._constructor(value)} {' '.join(texts[arg] for arg in value.args)})"
            else:
                texts[value] = f"(Leaf {self._leaves.setdefault(value, len(self._leaves))})"
        return texts[root]

    def _constructor(self, value: Value) -> str:
        key = value.op, value.type, *(arg.type for arg in value.args)
        if key not in self._constructors:
            name = self._constructors[key] = f"Op{len(self._constructors)}"
            operands = " ".join(f"a{at}" for at in range(len(value.args)))
            self._egglog.run(f"(constructor {name} ({' '.join('E' * len(value.args))}) E)")
            self._egglog.run(f"(rule ((= e ({name} {operands}))) ((term e)) :ruleset note)")
        return self._constructors[key]
