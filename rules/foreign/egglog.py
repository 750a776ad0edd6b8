"""An egglog program's `rewrite` and `birewrite`, and each `rule` that does nothing but one `union`."""

from collections.abc import Iterator
from itertools import count, islice, pairwise

from eqsat.ir.source import InputError, Place
from eqsat.lang.source import Source
from eqsat.rules.foreign.terms import NUMBER, Form, Term, Written, is_variable, parse, substitute, subterms

_NUMBERS = ("i64", "f64", "bool", "BigInt", "BigRat", "Rational")
# How the name of a constructor ends that holds one number, and stands for it. `(Arg i64)` does not.
_LITERALS = ("num", "number", "const", "constant", "lit", "literal", "imm", "int", "integer", "float", "real", "bool")
_VARIABLES = ("var", "variable", "sym", "symbol")
_MAX_SIZE = 5000


def read_egglog(source: Source) -> Iterator[Written]:
    program = _Program()
    for form in parse(source):
        match form:
            case ("datatype", _, *variants):
                program.declare(variants)
            case ("datatype*", *sorts):
                program.declare([variant for sort in sorts for variant in sort[1:]])
            case ("constructor" | "function" | "relation", name, tuple(fields), *_):
                program.declare([(name, *fields)])
            case ("let" | "define", str(name), value, *_):
                program.globals[name] = value
            case Form(("rewrite" | "birewrite" as command, left, right, *rest)):
                place = source.at_offset(form.offset)
                yield program.rule(place, left, right, _option(rest, ":when"), rest, command == "birewrite")
            case Form(("rule", tuple(facts), (("union", left, right),), *rest)):
                yield program.rule(source.at_offset(form.offset), left, right, facts, rest)
            case Form(("rewrite" | "birewrite", *_)):
                yield Written("", source.at_offset(form.offset), fault="a rewrite has two sides")


def _option(words: list[Term], keyword: str) -> Term:
    return dict(pairwise(words)).get(keyword, ())


class _Program:
    def __init__(self) -> None:
        self.fields: dict[Term, tuple[Term, ...]] = {}  # the sorts that each constructor or table takes
        self.globals: dict[str, Term] = {}
        self.wildcards = count(1)
        self.steps = count()

    def declare(self, variants: list[Term]) -> None:
        for variant in variants:
            if isinstance(variant, tuple) and variant:
                self.fields[variant[0]] = variant[1:] or ("",)

    def rule(
        self, place: Place, left: Term, right: Term, facts: Term, options: list[Term], both_ways: bool = False
    ) -> Written:
        name = str(_option(options, ":name") or "").strip('"')
        self.steps = count()
        try:
            if isinstance(facts, str):
                raise InputError(":when takes a list of facts")
            left, right, *facts_left = _bind([self.pattern(term) for term in (left, right, *facts)])
        except InputError as error:
            return Written(name, place, fault=error.cause)
        except RecursionError:
            return Written(name, place, fault="it is nested too deeply")
        calls = [term for term in subterms((left, right, *facts_left)) if isinstance(term, tuple) and term]
        constants = {
            str(operand)
            for head, *operands in calls
            for operand, sort in zip(operands, self.fields.get(head, ()))
            if sort in _NUMBERS and is_variable(operand)
        }
        # A primitive that fails matches nothing.
        divisions = [call for call in calls if call[0] in ("/", "%") and call[0] not in self.fields]
        facts_left += [("!=", call[-1], "0") for call in divisions]
        return Written(name, place, left, right, tuple(dict.fromkeys(facts_left)), both_ways, frozenset(constants))

    def pattern(self, term: Term) -> Term:
        """With its variables marked, globals written out, and numbers as single words."""
        if next(self.steps) > _MAX_SIZE:
            raise InputError(f"it has over {_MAX_SIZE:,} operations")
        match term:
            case "_":
                return f"?any{next(self.wildcards)}"
            case str() if term in self.globals:
                return self.pattern(self.globals[term])
            case str():
                is_literal = NUMBER.fullmatch(term) or term in ("true", "false", "inf", "-inf", "NaN") or term[0] == '"'
                return term if is_literal else f"?{term}"
            case (str(kind), str(name)) if kind.lower() in _VARIABLES and name != "_":
                return f"?{kind}_" + name.strip('"')
        head, *operands = (*term[:1], *map(self.pattern, term[1:])) or ("",)
        match head, operands:
            case str(kind), [_] if kind.lower().endswith(_LITERALS) and self.fields.get(kind, "?")[0] in _NUMBERS:
                self.fields["num"], head = self.fields[kind], "num"
            case "bigint" | "from-string", [str(number)]:
                return number.strip('"')
            case "bigrat" | "rational", [str(top), str(bottom)] if NUMBER.fullmatch(f"{top}/{bottom}"):
                return f"{top}/{bottom}"
        return head, *operands


def _bind(terms: list[Term]) -> list[Term]:
    """The two sides and the facts, less each `(= name term)`, which says what a name stands for."""
    for at, fact in islice(enumerate(terms), 2, None):
        match fact:
            case ("=", first, second):
                for name, value in (first, second), (second, first):
                    if is_variable(name) and name not in subterms(value):
                        bound = [substitute(term, {str(name): value}) for term in terms[:at] + terms[at + 1 :]]
                        if next(islice(subterms(tuple(bound)), _MAX_SIZE, None), None):
                            raise InputError(f"it has over {_MAX_SIZE:,} operations")
                        return _bind(bound)
    return terms
