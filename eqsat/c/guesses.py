"""What integers probably are where some code starts, such as `3 * width`. Each guess is tested on entry."""

from collections.abc import Callable

from eqsat.c import arithmetic
from eqsat.c.syntax import Function, Node, Run, Variable, assigned
from eqsat.c.unit import Unit
from eqsat.ir.types import Type
from eqsat.ir.values import Value, const


def guesses(unit: Unit, function: Function, code: Node) -> dict[Variable, Node]:
    found = _always_passed(unit, function)
    pending = sorted(code.variables, key=lambda variable: variable.number)
    for variable in pending:
        if variable in found or not variable.initial or not is_plain(variable.initial):
            continue
        if all(_is_fixed(each, function) for each in (variable, *variable.initial.variables)):
            found[variable] = variable.initial
            pending += variable.initial.variables
    own = {node.data for node in code.walk() if node.kind == "declare"}
    found |= _just_set(function, code.children[0] if isinstance(code, Run) else code)
    fixed = dict(unit.build.fixed)
    for variable in pending:
        if variable.name in fixed and isinstance(variable.type, Type) and variable.type.wraps:
            found[variable] = Node("number", (), fixed[variable.name], variable.type, code.span)
    return {key: guess for key, guess in found.items() if key not in own and key not in guess.variables}


def constants(unit: Unit, function: Function) -> dict[Variable, int]:
    """The parameters of a static function for which its only call has constants."""
    return {parameter: plain_value(guess, None).data for parameter, guess in _always_passed(unit, function).items()}


def plain_value(node: Node, variable: Callable[[Node], Value] | None) -> Value:
    """Of an expression that `is_plain`."""
    assert isinstance(node.type, Type)
    parts = [plain_value(child, variable) for child in node.children]
    match node.kind:
        case "number":
            return const(node.type.wrap(node.data), node.type)
        case "variable" if variable:
            return variable(node)
        case "cast":
            return arithmetic.converted(parts[0], node.type)
    return arithmetic.binary(node.data, *parts) if node.kind == "binary" else arithmetic.unary(node.data, *parts)


def is_plain(node: Node) -> bool:
    """Whether it is arithmetic on integer variables."""
    return all(
        isinstance(each.type, Type)
        and each.type.wraps
        and (
            each.kind in ("number", "variable", "cast")
            or (each.kind in ("binary", "unary") and each.data in ("+", "-", "*", "/", "<<"))
        )
        and (each.kind, each.data) != ("unary", "*")
        for each in node.walk()
    )


def _is_fixed(variable: Variable, function: Function) -> bool:
    return variable.is_const or (variable.storage != "static" and variable not in function.changed)


def _just_set(function: Function, code: Node) -> dict[Variable, Node]:
    """The constants that the statements right before the code assign."""
    found: dict[Variable, Node] = {}
    block = next((node.children for node in function.body.walk() if node.kind == "block" and code in node.children), ())
    for node in block[: block.index(code)] if block else ():
        found = {key: guess for key, guess in found.items() if key not in assigned(node) and node.kind != "label"}
        match node.kind, node.children:
            case "declare", (value,) if is_plain(value) and not value.variables:
                found[node.data] = value
            case "assign", (target, value) if (
                node.data == "=" and target.kind == "variable" and is_plain(value) and not value.variables
            ):
                found[target.data] = value
    return {key: guess for key, guess in found.items() if key.storage != "static" and key not in function.addressed}


def _always_passed(unit: Unit, function: Function) -> dict[Variable, Node]:
    """The constants that the only call of a static function passes."""
    uses = [token.start for token in unit.file.tokens if token.text == function.name]
    outside = [offset for offset in uses if not function.span.start <= offset < function.span.end]
    if not function.is_static or len(outside) != 1 or not (name := unit.function_at(outside[0])):
        return {}
    caller, found = unit.function(name), {}
    calls = [node for node in caller.body.walk() if node.kind == "call" and node.data == function.name]
    for parameter, argument in zip(function.parameters, calls[0].children if len(calls) == 1 else ()):
        while argument.kind == "cast" and argument.type is argument.children[0].type:
            argument = argument.children[0]
        if argument.kind == "variable" and _is_fixed(argument.data, caller) and argument.data.initial:
            argument = argument.data.initial
        if is_plain(argument) and not argument.variables and parameter not in function.changed:
            found[parameter] = argument
    return found
