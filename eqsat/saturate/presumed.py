"""What is known of a kernel's floats at every place where they exist, for the rules that run over all of it at once."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat

from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import Assume, Block, If, Kernel, Load, Store, computed
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.ranges import Empty
from eqsat.ir.types import FloatMode
from eqsat.ir.values import Value, all_of, conjuncts, outcomes, postorder, variables
from eqsat.rules.domains import defined, real_domain
from eqsat.saturate.engine.matcher import rulebook
from eqsat.saturate.scope import Scope, Tests
from eqsat.saturate.settings import Settings


def presuming_scope(kernel: Kernel, settings: Settings) -> Scope:
    scope = Scope.outermost(settings)
    with suppress(Empty):  # the kernel divides by the constant 0, say
        return scope.given(all_of(dict.fromkeys(_presumed(kernel.body, settings.mode, outermost=True))))
    return scope


def _presumed(block: Block, mode: FloatMode, outermost: bool = False) -> Iterator[Value]:
    """What is assumed, and if values are taken as finite, the domains of what is put out.

    Inside a branch or a loop, that counts only if it is about a value that is loaded there, and so exists nowhere else.
    """
    loaded = {effect.result for effect in block if isinstance(effect, Load)}
    for effect in block:
        tests = conjuncts(effect.condition) if isinstance(effect, Assume) else []
        if isinstance(effect, Store) and effect.buffer.space == "param" and allows(mode, "finite"):
            tests = conjuncts(defined(effect.value, real_domain, any_order=True))
        for test in tests:
            if test.args and test.args[0].type.is_float and (outermost or loaded.intersection(variables(test))):
                yield test
        for inner in effect.blocks:
            yield from _presumed(inner, mode)


def tests_around(kernel: Kernel, settings: Settings) -> dict[Value, Tests]:
    """For each value, the comparisons of floats whose outcomes are the same wherever it is used, if a rule may ask."""
    asking = settings.rules.engine != "plain" and rulebook(settings.rules, settings.mode).asking_of_floats
    around: dict[Value, Tests] = {}

    def use(value: Value, tests: Tests) -> None:
        around[value] = tuple(test for test in around.get(value, tests) if test in tests)

    def walk(block: Block, tests: Tests) -> None:
        for effect in block:
            for value in effect.operands:
                use(value, tests)
            for inner, truth in zip(effect.blocks, (True, False)):
                walk(inner, (*tests, *_outcomes(effect.condition, truth)) if isinstance(effect, If) else tests)

    if not asking:
        return {}
    walk(kernel.body, ())
    order = postorder(list(around))
    for value in reversed(order):
        for arg, truth in zip(value.args, (None, True, False) if value.op == "select" else repeat(None)):
            use(arg, around[value] if truth is None else (*around[value], *_outcomes(value.args[0], truth)))
    computable = set(postorder(computed(kernel.body)))
    found = {
        value: tuple(each for each in tests if each[0] in computable) for value, tests in around.items() if value.args
    }
    found = {value: tests for value, tests in found.items() if tests}
    for rule in asking if found else ():
        settings.met.setdefault(rule, False)
    return found


def _outcomes(condition: Value, truth: bool) -> Tests:
    found = outcomes(condition, truth)
    return tuple((test, way) for test, way in found if test.op in COMPARISONS and test.args[0].type.is_float)
