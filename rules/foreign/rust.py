"""egg's rules in Rust: `rewrite!` under any name, simple macros that expand to it, and Ruler's rules in strings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from eqsat.ir.source import InputError, Place
from eqsat.lang.source import Source
from eqsat.rules.foreign.arrows import read_arrow
from eqsat.rules.foreign.terms import STRING, Term, Written, one_term

_TOKEN = re.compile(
    rf"""//[^\n]* | /\*.*?\*/ | '(?:\\.|[^\\'])'   # comments and characters
    | r(?P<hashes>\#*)"(?P<raw>.*?)"(?P=hashes)
    | (?P<token> {STRING} | <=> | => | -?\d[\w.]* | \$?\w+ | \S )""",
    re.VERBOSE | re.DOTALL,
)
_RULE_IN_STRING = re.compile(r'"\s*[(?][^{]* (==>|<=>) ')
_MAX_EXPANSIONS = 8


@dataclass(frozen=True)
class _Tree:
    """A token, or a bracket and what is inside it."""

    text: str
    offset: int
    inside: tuple["_Tree", ...] = ()

    @property
    def string(self) -> str | None:
        return re.sub(r"\\[\nnt]", " ", self.text[1:-1]) if self.text.startswith('"') else None


_Trees = tuple[_Tree, ...]


def read_rust(source: Source) -> Iterator[Written]:
    return _Reader(source).rules(_trees(source))


def _trees(source: Source) -> _Trees:
    stack: list[tuple[str, int, list[_Tree]]] = [("", 0, [])]
    for found in _TOKEN.finditer(source.text):
        token = found["token"] if found["raw"] is None else f'"{found["raw"]}"'
        if token in ("(", "[", "{"):
            stack.append((token, found.start(), []))
        elif token in (")", "]", "}") and len(stack) > 1:
            bracket, offset, inside = stack.pop()
            stack[-1][2].append(_Tree(bracket, offset, tuple(inside)))
        elif token:
            stack[-1][2].append(_Tree(token, found.start()))
    if len(stack) > 1:
        raise InputError("this bracket is never closed", source.at_offset(stack[-1][1]))
    return tuple(stack[0][2])


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.macros: dict[str, list[tuple[_Trees, _Trees]]] = {}  # the pattern and the body of each arm

    def rules(self, trees: _Trees, call: Place | None = None, depth: int = 0) -> Iterator[Written]:
        """`call` is the place of the macro call that these came from."""
        for at, tree in enumerate(trees):
            before = [each.text for each in trees[max(at - 3, 0) : at]]
            is_call = len(before) > 1 and before[-1] == "!" and bool(tree.inside)
            if before[:2] == ["macro_rules", "!"] and len(before) == 3:
                parts = [each.inside for each in tree.inside if each.text in "([{"]
                self.macros[before[2]] = list(zip(parts[::2], parts[1::2]))
            elif is_call and _is_rewrite(tree.inside):
                yield _rewrite(tree.inside, call or self.source.at_offset(trees[at - 2].offset))
            elif is_call and depth < _MAX_EXPANSIONS and (body := self.expand(before[-2], tree.inside)):
                yield from self.rules(body, call or self.source.at_offset(trees[at - 2].offset), depth + 1)
            elif tree.string and _RULE_IN_STRING.match(tree.text):
                yield read_arrow(tree.string, call or self.source.at_offset(tree.offset))
            else:
                yield from self.rules(tree.inside, call, depth)

    def expand(self, macro: str, arguments: _Trees) -> _Trees:
        """By the first arm that fits, if each of its parameters takes one tree."""
        for pattern, body in self.macros.get(macro, []):
            texts = re.findall(r"(\$\w+) : \w+|(\S+)", " ".join(each.text for each in pattern))
            pairs = list(zip(texts, arguments))
            if len(texts) == len(arguments) and all(name or text == given.text for (name, text), given in pairs):
                return _filled(body, {name: given for (name, _), given in pairs})
        return ()


def _filled(trees: _Trees, values: dict[str, _Tree]) -> _Trees:
    return tuple(values.get(tree.text) or _Tree(tree.text, tree.offset, _filled(tree.inside, values)) for tree in trees)


def _split(trees: _Trees, *separators: str) -> list[_Trees]:
    cuts = [-1, *(at for at, tree in enumerate(trees) if tree.text in separators), len(trees)]
    return [trees[start + 1 : stop] for start, stop in pairwise(cuts)]


def _is_rewrite(trees: _Trees) -> bool:
    """`name; left => right`."""
    parts = _split(trees, ";")
    return len(parts) == 2 and len(parts[1]) > 2 and parts[1][1].text in ("=>", "<=>") and bool(parts[0])


def _rewrite(trees: _Trees, place: Place) -> Written:
    naming, (left, arrow, right, *rest) = _split(trees, ";")
    named = (naming[-1].inside or naming)[0]  # the first may be inside `stringify!` or `format!`
    name = named.string or named.text
    try:
        if left.string is None or right.string is None:
            raise InputError(f"its {'left' if left.string is None else 'right'} side is Rust code, and not a pattern")
        conditions = tuple(map(_condition, _split(tuple(rest), "if")[1:]))
        return Written(name, place, one_term(left.string), one_term(right.string), conditions, arrow.text == "<=>")
    except InputError as error:
        return Written(name, place, fault=error.cause)


def _condition(trees: _Trees) -> Term:
    """`is_not_zero("?x")` as `(is_not_zero ?x)`."""
    trees = _split(trees, ",")[0]
    path = "".join(tree.text for tree in trees)
    if not re.fullmatch(r"(\w+::)*\w+\(", path):
        raise InputError("its condition is Rust code, and not a call")
    name = "==" if path.endswith("ConditionEqual::parse(") else trees[-2].text
    return name, *(_argument(part) for part in _split(trees[-1].inside, ",") if part)


def _argument(trees: _Trees) -> Term:
    """A string is a pattern, also in `var("?x")` or `"?x".parse().unwrap()`."""
    if trees[0].string is not None:
        return one_term(trees[0].string)
    if len(trees) == 1 and not trees[0].inside:
        return trees[0].text
    return _argument(trees[1].inside) if trees[0].text == "var" and trees[1].inside else _condition(trees)
