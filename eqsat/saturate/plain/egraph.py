"""The e-graph in egglog. Terms and facts go in as rows of a table, which is far faster than as commands."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from tempfile import NamedTemporaryFile
from typing import IO, Any, Literal, NamedTuple

from eqsat.ir.bits import UNKNOWN, Bits
from eqsat.ir.ranges import Range
from eqsat.ir.types import I64
from eqsat.ir.values import Value, postorder
from eqsat.saturate.plain.bindings import Egglog
from eqsat.saturate.plain.encode import FAR, PRELUDE, Encoded, constant_of, constructor, is_class, payload, sorts
from eqsat.saturate.plain.nodes import Node, Snapshot, head_of

Match = dict[Value, int | Value]  # a class for each name, and a constant for each number

_BOUNDS, _UNION, _BITS = -1, -2, -3  # the kinds of row that are no node
_LOADING = f"""
(relation row (i64 i64 i64 i64 i64))
(ruleset load)
(rule ((row {_BOUNDS} n a b c)) ((set (lo (Id n)) a) (set (hi (Id n)) b)) :ruleset load :name "bounds")
(rule ((row {_BITS} n a b c)) ((set (must (Id n)) a) (set (may (Id n)) b)) :ruleset load :name "bits")
(rule ((row {_UNION} n a b c)) ((union (Id n) (Id a))) :ruleset load :name "union")
"""


class Search(NamedTuple):
    """One of the egglog rules for a rule of ours."""

    rule: Encoded
    role: Literal["fire", "ask", "log", "forget"]  # `ask` lists what the undecided conditions are needed of
    counts: bool = False  # it only finds out how many new matches there are, which takes no memory


class Bounded(NamedTuple):
    term: Value
    lo: int
    hi: int


class Masked(NamedTuple):
    term: Value
    must: int
    may: int


class Equal(NamedTuple):
    term: Value
    constant: Value


class Granted(NamedTuple):
    """The undecided conditions of a rule hold of these terms and constants."""

    rule: Encoded
    columns: Sequence[Value]


Fact = Bounded | Masked | Equal | Granted


def bounded(term: Value, bounds: Range) -> Bounded:
    return Bounded(term, max(-FAR, min(bounds.lo, FAR)), max(-FAR, min(bounds.hi, FAR)))


def masked(term: Value, known: Bits) -> Masked:
    """Nothing is said of an `index` with masks beyond 64 bits."""
    fits = all(term.type.min <= mask <= term.type.max for mask in known)
    return Masked(term, *map(I64.wrap, known if fits else UNKNOWN))


@contextmanager
def new_egraph(terms: Sequence[Value]) -> Iterator[EGraph]:
    with NamedTemporaryFile(buffering=0, prefix="eqsat", suffix=".tsv") as file:
        egraph = EGraph(file, terms)
        try:
            yield egraph
        finally:
            del egraph.egglog  # here and now, since it belongs to this thread


class EGraph:
    """Python points to a class by a term in it, for which egglog has an `Id`. A rule is loaded when it first runs."""

    def __init__(self, file: IO[bytes], terms: Sequence[Value]) -> None:
        self.egglog, self._file = Egglog(), file
        self.egglog.run(PRELUDE + _LOADING)
        self.seconds: dict[Encoded, float] = defaultdict(float)
        self._heads: dict[str, Value] = {}  # by constructor
        self._codes: dict[str, int] = {}
        self._ids: dict[Value, int] = {}
        self._variables: dict[int, Value] = {}
        self._numbers: dict[Any, int] = defaultdict(count().__next__)  # of egglog's classes
        self._rules: dict[Encoded, int] = {}
        self._tables = {"row"}
        self._rulesets: dict[Search, str] = {}
        self._plans: dict[tuple[Search, ...], str] = {}
        self._rows: dict[str, list[Sequence[int]]] = defaultdict(list)
        for term in terms:
            self._id(term)
        self.tell([])

    def tell(self, facts: Sequence[Fact]) -> None:
        rows = self._rows
        for fact in facts:
            match fact:
                case Bounded(term, lo, hi):
                    rows["row"].append((_BOUNDS, self._id(term), lo, hi, 0))
                case Masked(term, must, may):
                    rows["row"].append((_BITS, self._id(term), must, may, 0))
                case Equal(term, constant):
                    rows["row"].append((_UNION, self._id(term), self._id(constant), 0, 0))
                case Granted(rule, columns):
                    row = [self._id(its) if is_class(name) else payload(its) for name, its in zip(rule.asked, columns)]
                    rows[self._table("holds", rule)].append(row)
        path = self._file.name.replace("\\", "\\\\").replace('"', '\\"')
        for table, its_rows in rows.items():
            self._file.seek(0)
            self._file.truncate(self._file.write("\n".join(["\t".join(map(str, row)) for row in its_rows]).encode()))
            self.egglog.run(f'(input {table} "{path}")')
        if rows:
            self.egglog.run("(run load 1)")
        rows.clear()

    def sizes(self) -> dict[str, int]:
        """How many nodes each constructor has, if it has any."""
        return {name: size for name, size in self.egglog.run("(print-size)")[0].sizes if size and name in self._heads}

    def count(self, searches: Sequence[Search]) -> dict[Search, int]:
        """The matches of each that are new since it was last counted."""
        counters = [search._replace(counts=True) for search in searches]
        found = self._step(counters).num_matches_per_rule if searches else {}
        return {search: found.get(self._rulesets[counter], 0) for search, counter in zip(searches, counters)}

    def run(self, searches: Sequence[Search]) -> bool:
        """Find the new matches of all, apply them and rebuild. Says whether anything changed."""
        return bool(searches) and self._step(searches).updated

    def read(self) -> Snapshot:
        tables, number, integer = self.egglog.tables(), self._numbers.__getitem__, self.egglog.integer
        nodes: dict[Node, int] = {}
        for name, head in self._heads.items():
            if head.args:
                nodes.update(
                    [((head, tuple(map(number, row.inputs))), number(row.output)) for row in tables[name].rows]
                )
                continue
            for row in tables[name].rows:
                data = integer(row.inputs[0])
                leaf = self._variables[data] if head.op == "var" else constant_of(data, head.type)
                nodes[leaf, ()] = number(row.output)
        return Snapshot(nodes)

    def listed(self, searches: Sequence[Search]) -> Iterator[tuple[Encoded, Match]]:
        """The rows that these have written, by asking or by logging."""
        tables, integer = self.egglog.tables() if searches else {}, self.egglog.integer
        for rule, role, _ in searches:
            names = _columns(rule, role)
            classes = list(map(is_class, names))
            for row in tables[self._table(role, rule)].rows:
                match: Match = {}
                for name, is_a_class, cell in zip(names, classes, row.inputs):
                    match[name] = self._numbers[cell] if is_a_class else constant_of(integer(cell), name.type)
                yield rule, match

    def _id(self, term: Value) -> int:
        ids = self._ids
        for value in () if term in ids else postorder([term], ids):
            ids[value] = number = len(ids)
            if value.op == "var":
                self._variables[number] = value
            operands = [ids[arg] for arg in value.args] or [number if value.op == "var" else payload(value)]
            self._rows[_table_for(value)].append((self._code(value), number, *operands, *[0] * (3 - len(operands))))
        return ids[term]

    def _code(self, value: Value) -> int:
        """The first column of the rows that stand for the value's operation."""
        name = constructor(value)
        if name not in self._codes:
            self._codes[name] = code = len(self._codes)
            self._declare(name, head_of(value))
            columns, table = [f"c{at}" for at in range(max(3, len(value.args)))], _table_for(value)
            if table not in self._tables:
                self._tables.add(table)
                self.egglog.run(f"(relation {table} (i64 i64 {'i64 ' * len(columns)}))")
            operands = " ".join(f"(Id {column})" for column in columns[: len(value.args)]) or columns[0]
            action, row = f"(union (Id n) ({name} {operands}))", f"({table} {code} n {' '.join(columns)})"
            self.egglog.run(f'(rule ({row}) ({action}) :ruleset load :name "{name}")')
        return self._codes[name]

    def _declare(self, name: str, head: Value) -> None:
        if name not in self._heads:
            self._heads[name] = head
            self.egglog.run(f"(constructor {name} ({'E ' * len(head.args) or 'i64'}) E)")

    def _table(self, role: str, rule: Encoded) -> str:
        name = f"{role}_{self._rules.setdefault(rule, len(self._rules))}"
        if name not in self._tables:
            self._tables.add(name)
            if role == "holds":
                self.egglog.run(f"(relation {name} ({'i64 ' * len(rule.asked)}))")
            else:
                self.egglog.run(f"(function {name} ({sorts(_columns(rule, role))}) i64 :merge old)")
        return name

    def _step(self, searches: Sequence[Search]) -> Any:
        key = tuple(searches)
        if key not in self._plans:
            rulesets = " ".join([self._rulesets.get(search) or self._load(search) for search in searches])
            self._plans[key] = name = f"plan{len(self._plans)}"
            self.egglog.run(f"(unstable-combined-ruleset {name} {rulesets})")
        report = self.egglog.run(f"(run {self._plans[key]} 1)")[0].report
        times = report.search_and_apply_time_per_rule
        for search in searches:
            if search.role in ("fire", "ask") and (time := times.get(self._rulesets[search])) is not None:
                self.seconds[search.rule] += time.total_seconds()
        return report

    def _load(self, search: Search) -> str:
        rule, role, counts = search
        for name, head in rule.heads.items():
            self._declare(name, head)
        holds = self._table("holds", rule) if rule.undecided else ""
        query = " ".join(rule.facts) if role == "ask" else rule.query(holds)
        columns = [rule.texts[name] for name in _columns(rule, role)]
        if counts:  # egglog skips the matches that differ only in what the action does not use
            action = " ".join(f"(ordering-min {column} {column})" for column in columns if column.startswith("?"))
        elif role == "fire":
            action = rule.union
        elif role == "forget":
            row = f"({self._table('log', rule)} {' '.join(f'c{at}' for at in range(len(columns)))})"
            query, action = f"(= zero {row})", f"(delete {row})"
        else:
            action = f"(set ({self._table(role, rule)} {' '.join(columns)}) 0)"
        self._rulesets[search] = name = f"rule{len(self._rulesets)}"
        self.egglog.run(f'(ruleset {name}) (rule ({query}) ({action}) :ruleset {name} :name "{name}")')
        return name


def _table_for(value: Value) -> str:
    """Only a declared operation has over three operands."""
    return "row" if len(value.args) <= 3 else f"row{len(value.args)}"


def _columns(rule: Encoded, role: str) -> Sequence[Value]:
    return rule.asked if role == "ask" else list(rule.texts)
