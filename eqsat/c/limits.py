"""How much C is read. Each test takes far less time than the work that it saves."""

from collections.abc import Callable
from contextlib import suppress

from eqsat.c.syntax import Function, Node, Unreadable
from eqsat.c.text import File
from eqsat.ir.source import InputError

MOST_BRACKETS = 256
MOST_FUNCTION = 30_000  # nodes of the syntax tree, with macros expanded
_MOST_CODE = 10_000  # the same for one loop or CUDA kernel, with its calls inlined
_MOST_LOOPS = 16  # inside one another
_MOST_TOKENS = 20_000  # of one expression: libclang goes down it by recursion, and would overflow its stack


def check_expressions(file: File) -> None:
    start = 0
    for position, token in enumerate(file.tokens if len(file.data) > _MOST_TOKENS else ()):
        if token.text in ",;{}#":
            start = position + 1
        elif position - start >= _MOST_TOKENS:
            cause = f"this expression has over {_MOST_TOKENS:,} tokens: split it up"
            raise InputError(cause, file.place(file.tokens[start].start))


def check_code(code: Node, callee: Callable[[str], Function | None]) -> None:
    """Raises `Unreadable` if a statement is too large to optimize."""
    sizes: dict[str, int] = {}

    def size(root: Node) -> int:
        total = 0
        for node in root.walk():
            if node.kind == "call" and node.data not in sizes:
                sizes[node.data] = 0  # the reader refuses recursion, and a function that cannot be read
                with suppress(Unreadable):
                    if called := callee(node.data):
                        sizes[node.data] = size(called.body)
            total += 1 + (sizes[node.data] if node.kind == "call" else 0)
            if total > _MOST_CODE:
                break
        return total

    if size(code) > _MOST_CODE:
        raise code.refuse(f"it has over {_MOST_CODE:,} operators and operands, with its calls inlined")
    pending = [(code, 0)]
    for node, depth in pending:
        if depth > _MOST_LOOPS:
            raise code.refuse(f"its loops are nested more than {_MOST_LOOPS} deep")
        pending += ((child, depth + (node.kind == "for")) for child in node.children)
