"""What becomes of declared operations on the way from a kernel to code."""

from eqsat.codegen.dialect import CUDA, C, Dialect
from eqsat.codegen.natives import check_emittable, native_of
from eqsat.ir.calls import calls_in, with_values
from eqsat.ir.declared import Declared, declared_in, inliner
from eqsat.ir.kernel import Kernel
from eqsat.ir.types import is_odd
from eqsat.ir.values import postorder
from eqsat.rules.catalog import Selection
from eqsat.rules.declarations import Definition

DIALECTS = {"c": C, "cuda": CUDA}  # by target


def opened_for_loops(kernel: Kernel, selection: Selection, dialect: Dialect) -> Kernel:
    """The loop passes cannot see into an operation, so it is opened unless a rule or its spelling needs it whole."""
    if not calls_in(kernel):
        return kernel
    instances = [each for rule in selection.added if not isinstance(rule, Definition) for each in rule.instances]
    named = set(declared_in(pattern for each in instances for pattern in each.patterns))
    opened = inliner(lambda each: each not in named and not native_of(each, dialect) and _is_usual(each))
    return with_values(kernel, opened)


def opened_for_emitter(kernel: Kernel, dialect: Dialect) -> Kernel:
    """Only those are left that the dialect has a spelling for."""
    if not (called := calls_in(kernel)):
        return kernel
    for each in called:
        check_emittable(each, dialect)
    return with_values(kernel, inliner(lambda each: not native_of(each, dialect)))


def _is_usual(declared: Declared) -> bool:
    """Whether its body keeps to the types that programs have."""
    return not any(is_odd(value.type) for value in postorder(filter(None, [declared.body])))
