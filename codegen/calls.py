"""Calls that are replaced by what they compute, on the way from a kernel to code."""

from collections.abc import Callable

from eqsat.codegen.dialect import CUDA, C, Dialect
from eqsat.codegen.natives import check_emittable, native_of
from eqsat.ir.calls import calls_in, with_values
from eqsat.ir.declared import Declared, inliner
from eqsat.ir.kernel import Kernel, all_operands
from eqsat.ir.types import is_odd
from eqsat.ir.values import Value, apply, const, postorder, rebuild
from eqsat.rules.catalog import Selection
from eqsat.rules.declarations import Definition

DIALECTS = {"c": C, "cuda": CUDA}  # by target


def _first_if(wins: Value, a: Value, b: Value) -> Value:
    is_number = b.op == "const" and b.data == b.data
    return apply("select", wins if is_number else apply("or", wins, apply("ne", b, b)), a, b)


def _round(a: Value) -> Value:
    whole, (zero, half, one, minus_one) = apply("trunc", a), (const(each, a.type) for each in (0, 0.5, 1, -1))
    is_far = apply("le", half, apply("abs", apply("sub", a, whole)))
    return apply("select", is_far, apply("add", whole, apply("select", apply("lt", a, zero), minus_one, one)), whole)


# Built-in operations as selects, which the loop passes understand and which vectorize.
_AS_SELECTS: dict[str, Callable[..., Value]] = {
    "fmin": lambda a, b: _first_if(apply("lt", a, b), a, b),
    "fmax": lambda a, b: _first_if(apply("lt", b, a), a, b),
    "round": _round,
}


def opened_for_loops(kernel: Kernel, selection: Selection, dialect: Dialect) -> Kernel:
    """The loop passes cannot see into a call, so it is opened unless an added rule or its spelling needs it whole."""
    instances = [each for rule in selection.added if not isinstance(rule, Definition) for each in rule.instances]
    named = {value.op for value in postorder(pattern for each in instances for pattern in each.patterns)}
    if calls_in(kernel):
        chosen = inliner(lambda each: each.op not in named and not native_of(each, dialect) and _is_usual(each))
        kernel = with_values(kernel, chosen)
    if not (ops := {value.op for value in postorder(all_operands(kernel.body))}.intersection(_AS_SELECTS) - named):
        return kernel

    def opened(value: Value) -> Value:
        return _AS_SELECTS[value.op](*value.args) if value.op in ops else value

    done: dict[Value, Value] = {}
    return with_values(kernel, lambda value: rebuild(value, done, opened))


def opened_for_emitter(kernel: Kernel, dialect: Dialect) -> Kernel:
    """Of the declared operations, only those are left that the dialect has a spelling for."""
    if not (called := calls_in(kernel)):
        return kernel
    for each in called:
        check_emittable(each, dialect)
    return with_values(kernel, inliner(lambda each: not native_of(each, dialect)))


def _is_usual(declared: Declared) -> bool:
    """Whether its body keeps to the types that programs have."""
    return not any(is_odd(value.type) for value in postorder(filter(None, [declared.body])))
