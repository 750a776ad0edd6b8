"""Parses sums of thousands of terms, whose syntax trees are deeper than `ast.parse` will build.

`a + b + c + d` is parsed as `a + b +(_ + c + d)`, and then `a + b` is put in the place of `_`.
"""

import ast
import io
import keyword
import tokenize
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

_TERMS_IN_A_GROUP = 200
_HOLE = "__terms_so_far__"
_WITHIN_A_SUM = {"+", "-", "*", "/", "//", "%", "**", "~", "."}

_Position = tuple[int, int]


def parse_in_groups(text: str, mode: str) -> ast.AST:
    insertions: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for (line, column), inserted in sorted(_brackets(text), key=lambda insertion: insertion[0]):
        insertions[line].append((column, inserted))
    lines = text.split("\n")
    shifts: dict[int, list[tuple[int, int]]] = defaultdict(lambda: [(0, 0)])  # from this byte on, by so many
    for line, cuts in insertions.items():
        old, new, done = lines[line - 1], "", 0
        for column, inserted in cuts:
            new, done = new + old[done:column] + inserted, column
            shifts[line].append((len(new.encode()), shifts[line][-1][1] + len(inserted)))
        lines[line - 1] = new + old[done:]
    tree = ast.parse("\n".join(lines), mode=mode)
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.BinOp):
            _fill_hole(node)
        if isinstance(node, ast.expr | ast.stmt):
            passed = bisect_right(shifts[node.lineno], node.col_offset, key=lambda shift: shift[0])
            node.col_offset -= shifts[node.lineno][passed - 1][1]
    return tree


def _brackets(text: str) -> Iterator[tuple[_Position, str]]:
    terms = [0]  # of the sum being read, for each open bracket
    end, after_operand = (1, 0), False
    for kind, string, start, next_end, _ in tokenize.generate_tokens(io.StringIO(text).readline):
        if kind in (tokenize.NL, tokenize.COMMENT):
            continue
        is_word = kind in (tokenize.NAME, tokenize.NUMBER) and not keyword.iskeyword(string)
        if string in ("(", "[", "{"):
            terms.append(0)
        elif string in ("+", "-") and after_operand:
            terms[-1] += 1
            if terms[-1] % _TERMS_IN_A_GROUP == 0:
                yield start, ")" * (terms[-1] > _TERMS_IN_A_GROUP) + f"+({_HOLE}"
        elif not is_word and string not in _WITHIN_A_SUM:
            if terms.pop() >= _TERMS_IN_A_GROUP:
                yield end, ")"
            terms += [] if string in (")", "]", "}") else [0]
        end, after_operand = next_end, is_word or string in (")", "]", "}")


def _fill_hole(node: ast.BinOp) -> None:
    group = first = node.right
    while isinstance(first, ast.BinOp) and isinstance(first.left, ast.BinOp):
        first = first.left
    match group, first:
        case ast.BinOp(), ast.BinOp(ast.Name(name)) if name == _HOLE:
            assert isinstance(first, ast.BinOp) and isinstance(group, ast.BinOp)
            first.left = node.left
            node.left, node.op, node.right = group.left, group.op, group.right
