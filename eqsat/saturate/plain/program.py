"""A problem and its rules as a program that egglog runs by itself, to the e-graph that the engine gets."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from eqsat.ir.values import Value, postorder
from eqsat.saturate.plain.egraph import Bounded, Equal, Fact, Granted, Masked, new_egraph
from eqsat.saturate.plain.encode import PRELUDE, Encoded, constructor, is_class, payload
from eqsat.saturate.plain.nodes import head_of
from eqsat.saturate.plain.saturation import Ran, Saturation
from eqsat.saturate.plain.task import Task

_DEEPEST = 32  # a deeper term gets a name, since egglog reads terms by recursion


def program(task: Task) -> str:
    """Saturates, to learn what the analyses find and which rules the scheduler holds back. Raises `Empty`."""
    with new_egraph(task.written) as egraph:
        saturation = Saturation(task, egraph)
        spent = saturation.run()
    writer = _Writer(task, saturation.rules, saturation.history)
    body = [*writer.rules(), "", *writer.problem(), "", *writer.schedule()]
    ending = f"The budget of {spent} ended here." if spent else "No rule finds anything more."
    roots = [f"(extract $root{at or ''})" for at in range(len(task.written))]
    return "\n".join([PRELUDE, *writer.constructors(), "", *body, f"; {ending}", "", *roots, ""])


class _Writer:
    def __init__(self, task: Task, rules: Sequence[Encoded], history: Sequence[Fact | Ran]) -> None:
        self._task, self._history = task, history
        self._names = {rule: f"{rule.instance.rule.name}-{at}" for at, rule in enumerate(rules)}
        self._heads = {name: head for rule in rules for name, head in rule.heads.items()}
        held = {rule for event in history if isinstance(event, Ran) for rule in event.held_back}
        self._apart = [rule for rule in rules if rule in held]  # each has a rule set of its own
        self._ids: dict[Value, int] = {}

    def constructors(self) -> Iterator[str]:
        yield "; A float constant is the bits of its f64, and a u64 is its bits as an i64."
        for name, head in sorted(self._heads.items()):
            operands = " ".join("E" * len(head.args)) or ("String" if head.op == "var" else "i64")
            yield f"(constructor {name} ({operands}) E :cost {self._task.costs.total([head])})"

    def rules(self) -> Iterator[str]:
        yield "(ruleset rules)"
        for rule, name in self._names.items():
            yield f"; {rule.instance.rule.text}"
            if rule.undecided:
                yield f"(relation holds-{name} ({' '.join(['i64'] * len(rule.asked))}))"
            if rule in self._apart:
                yield f"(ruleset {name})"
            ruleset = name if rule in self._apart else "rules"
            yield f'(rule ({rule.query(f"holds-{name}")})\n      ({rule.union}) :ruleset {ruleset} :name "{name}")'

    def problem(self) -> Iterator[str]:
        order = postorder(self._task.written)
        uses = Counter(arg for value in order for arg in value.args)
        texts: dict[Value, str] = {}
        depths: dict[Value, int] = {}
        for value in order:
            texts[value] = self._node(value, [texts[arg] for arg in value.args])
            depths[value] = 1 + max((depths[arg] for arg in value.args), default=0)
            if value.args and (uses[value] > 1 or depths[value] > _DEEPEST):
                yield f"(let $t{len(texts)} {texts[value]})"
                texts[value], depths[value] = f"$t{len(texts)}", 0
        for at, root in enumerate(self._task.written):
            yield f"(let $root{at or ''} {texts[root]})"

    def schedule(self) -> Iterator[str]:
        for at, (ran, events) in enumerate(groupby(self._history, lambda e: e if isinstance(e, Ran) else None)):
            if not isinstance(ran, Ran):
                yield "; What eqsat's analyses found. They point to a class by its Id."
                for event in events:
                    yield from self._fact(event)
                continue
            ruleset = "rules"
            if others := [self._names[rule] for rule in self._apart if rule not in ran.held_back]:
                ruleset = f"round-{at}-rules"
                yield f"(unstable-combined-ruleset {ruleset} rules {' '.join(others)})"
            yield f"(run {ruleset} {len(list(events))})"

    def _fact(self, fact: Fact | Ran) -> Iterator[str]:
        ids = self._ids
        match fact:
            case Bounded(term, lo, hi):
                yield from self._name(term)
                yield f"(set (lo (Id {ids[term]})) {lo}) (set (hi (Id {ids[term]})) {hi})"
            case Masked(term, must, may):
                yield from self._name(term)
                yield f"(set (must (Id {ids[term]})) {must}) (set (may (Id {ids[term]})) {may})"
            case Equal(term, constant):
                yield from self._name(term)
                yield f"(union (Id {ids[term]}) {self._node(constant, [])})"
            case Granted(rule, columns):
                yield from self._name(*(its for name, its in zip(rule.asked, columns) if is_class(name)))
                row = [ids[its] if is_class(name) else payload(its) for name, its in zip(rule.asked, columns)]
                yield f"(holds-{self._names[rule]} {' '.join(map(str, row))})"

    def _name(self, *terms: Value) -> Iterator[str]:
        ids = self._ids
        for value in postorder(terms, ids):
            ids[value] = len(ids)
            yield f"(union (Id {ids[value]}) {self._node(value, [f'(Id {ids[arg]})' for arg in value.args])})"

    def _node(self, value: Value, operands: Sequence[str]) -> str:
        self._heads.setdefault(name := constructor(value), head_of(value))
        if value.op == "var":
            return f"({name} {json.dumps(value.data, ensure_ascii=False)})"
        return f"({name} {' '.join(operands) or payload(value)})"
