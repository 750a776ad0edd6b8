"""Values as text that a person can read, and that the parser can unless it had to be shortened."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence

from eqsat.explain.reports import Step
from eqsat.ir.kernel import name_of
from eqsat.ir.text import MIRRORED, Text, spell, typed
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, conjuncts, postorder, variables

_LONGEST = 20_000  # written out, a kernel's shared values can be exponentially long
_LONGEST_KEPT = 200  # or every state of a long sum would keep all of its prefixes
_ORDERS = {"lt": "<", "le": "<="}
_COMPARED = 6  # the precedence of what can be compared without parentheses
# The steps that are no rule's.
MEANINGS = {
    "regroup": "the ring laws, and arithmetic on constants",
    "constants": "arithmetic on constants",
    "range": "the ranges of the operands leave one value",
    "known": "what is known here leaves one value",
    "widen": "the sum does not wrap",
    "solve": "an equation found earlier, solved for this",
    "contradiction": "the condition cannot hold here",
    "e-graph": "several steps that the record does not tell apart",
}


def shortened(text: str, width: int) -> str:
    """With its middle left out, between words if there are any."""
    if len(text) <= width:
        return text
    start, end = text[: width * 2 // 3], text[-(width // 3) :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


class Wording:
    """Variables get the names that the user gave them, with a number where two share one."""

    def __init__(self, values: Iterable[Value], named: Mapping[Value, str] | None = None) -> None:
        """Those that are `named` keep that name."""
        every, named = variables(*values), named or {}
        taken = Counter(name_of(each) for each in every if each not in named) + Counter(named.values())
        self.names = {each: named[each] for each in every if each in named}
        for each in (each for each in every if each not in named):
            name = name_of(each)
            while (name != each.data and taken[name] > (name == name_of(each))) or name in self.names.values():
                name = each.data.replace(".", "_") if name == name_of(each) else f"{name}_"
            self.names[each] = name
        self._texts = {each: Text(name) for each, name in self.names.items()}

    def __call__(self, value: Value) -> str:
        return typed(value, self._text(value)).text

    def _text(self, root: Value) -> Text:
        texts = ChainMap({}, self._texts)
        for value in postorder([root], self._texts):
            args = [texts[arg] for arg in value.args]
            if all(arg.type is INDEX for arg in value.args) and value.op != "cast":
                args = [arg._replace(loose=False) for arg in args]  # `4 % 2` needs no cast to be an `index`
            text = spell(value, args)
            if value.op in _ORDERS and all(arg.op == "const" and arg.type is INDEX for arg in value.args):
                # As guards are written: `8 > 1`.
                text = text._replace(text=f"{args[1].text} {MIRRORED[_ORDERS[value.op]]} {args[0].text}")
            home = self._texts if len(text.text) <= _LONGEST_KEPT else texts
            home[value] = text._replace(text=shortened(text.text, _LONGEST))
        return texts[root]

    def conditions(self, parts: Sequence[Value]) -> list[str]:
        """Each on its own, but `0 <= i` and then `i < n` as `0 <= i < n`."""
        found: list[str] = []
        parts = list(parts)
        while parts:
            first = parts.pop(0)
            if parts and {first.op, parts[0].op} <= _ORDERS.keys() and first.args[1] is parts[0].args[0]:
                second = parts.pop(0)
                low, middle, high = (self._text(each).within(_COMPARED) for each in (*first.args, second.args[1]))
                found.append(f"{low} {_ORDERS[first.op]} {middle} {_ORDERS[second.op]} {high}")
            else:
                found.append(self(first))
        return found


def relevant(condition: Value, values: Iterable[Value]) -> list[Value]:
    """The conjuncts that share a variable with the values, or with another such conjunct."""
    uses = {part: set(variables(part)) for part in conjuncts(condition)}
    wanted, size = set(variables(*values)), -1
    while size < len(wanted):
        size = len(wanted)
        wanted.update(*(used for used in uses.values() if used & wanted))
    return [part for part, used in uses.items() if used & wanted]


def grounds(step: Step) -> str:
    """The facts that allowed a step, and the conditions that it was made under."""
    clauses = {"since": step.facts, "where": step.under}
    parts = [f"{word} {', '.join(conditions)}" for word, conditions in clauses.items() if conditions]
    return "; ".join(parts if step.rule or step.facts else [MEANINGS[step.name], *parts])


def marked(text: str, part: str) -> list[tuple[str, bool]]:
    """The text in stretches, each with whether it is the part. A lone name or number could be found by accident."""
    if not re.search(r"[ (]", part) or part == text:
        return [(text, False)]
    stretches = re.split(rf"((?<![\w.]){re.escape(part)}(?![\w.]))", text)
    return [(stretch, position % 2 == 1) for position, stretch in enumerate(stretches) if stretch]
