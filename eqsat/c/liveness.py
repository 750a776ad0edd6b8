"""Which variables a function may read after one of its statements."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

from eqsat.c.syntax import Function, Node, Run, Variable

Live = frozenset[Variable]


@dataclass(frozen=True)
class _Jumps:
    on_break: Live = frozenset()
    on_continue: Live = frozenset()
    switch: Node | None = None


def live_after(function: Function, code: Node) -> Live:
    """However the statement is left. What the function's text names where this build has no code counts too."""
    flow = _solved(function)
    labels = {node.data for node in code.walk() if node.kind == "goto"}
    hidden = frozenset(variable for variable in code.variables if variable.name in function.unseen)
    last = code.children[-1] if isinstance(code, Run) else code
    return flow.at[last, "after"].union(hidden, *(flow.at[label] for label in labels))


@lru_cache(maxsize=1)  # each loop of a function asks in turn
def _solved(function: Function) -> "_Backward":
    flow, known = _Backward(), None
    while known != flow.at:
        known = dict(flow.at)
        flow.before(function.body, frozenset(), _Jumps())
    return flow


class _Backward:
    def __init__(self) -> None:
        self.at: dict[object, Live] = defaultdict(frozenset)  # at labels, switches, and the tops and ends of loops

    def before(self, node: Node, live: Live, jumps: _Jumps) -> Live:
        match node.kind, node.children:
            case "block", statements:
                self.at[node, "after"] |= live
                for statement in reversed(statements):
                    live = self.before(statement, live, jumps)
                return live
            case "if", (condition, then, *rest):
                otherwise = self.before(rest[0], live, jumps) if rest else live
                return self.before(condition, self.before(then, live, jumps) | otherwise, jumps)
            case (("for" | "do"), (start, condition, step, body)):
                self.at[node, "after"] |= live
                tested = self.before(condition, live | self.at[node], jumps)
                inner = replace(jumps, on_break=live, on_continue=self.before(step, tested, jumps))
                self.at[node] |= self.before(body, inner.on_continue, inner)
                return self.before(start, tested | self.at[node], jumps)
            case "switch", (value, body):
                self.before(body, live, replace(jumps, on_break=live, switch=node))
                return self.before(value, live | self.at[node], jumps)
            case (("case" | "label"), _):
                self.at[jumps.switch if node.kind == "case" else node.data] |= live
                return live
            case "goto", _:
                return self.at[node.data]
            case (("break" | "continue"), _):
                return jumps.on_break if node.kind == "break" else jumps.on_continue
            case "return", _:
                return _read(node)
            case "declare", initial:
                return (live - {node.data} if initial else live) | _read(node)
            case "assign", (target, value) if node.data == "=" and target.kind == "variable":
                return self.before(value, live - {target.data}, jumps)
            case "binary", (first, second) if node.data == ",":
                return self.before(first, self.before(second, live, jumps), jumps)
        return live | _read(node)


def _read(node: Node) -> Live:
    return frozenset(node.variables)
