"""The calls of declared operations in a kernel."""

from collections.abc import Callable
from dataclasses import replace

from eqsat.ir.declared import Declared, Vocabulary, declared_in
from eqsat.ir.kernel import Kernel, Opaque, all_operands, map_values, walk
from eqsat.ir.ops import DECLARED
from eqsat.ir.source import InputError
from eqsat.ir.values import Value, rebuild


def calls_in(kernel: Kernel) -> list[Declared]:
    return declared_in(all_operands(kernel.body)) if DECLARED else []


def check_effects_are_known(kernel: Kernel) -> None:
    for effect in walk(kernel.body):
        if isinstance(effect, Opaque):
            raise effect.refusal


def check_computable(kernel: Kernel) -> None:
    check_effects_are_known(kernel)
    for declared in calls_in(kernel):
        if not declared.is_computable:
            (unknown, *_) = declared_in([declared.meaning]) if declared.meaning else [declared]
            raise InputError(f"{kernel.name} cannot be run: {unknown.name} has no body to say what it computes")


def adopted(kernel: Kernel, declared: Vocabulary) -> Kernel:
    """With the declarations of a rule file, for the operations that the kernel knew by their signatures alone."""
    done: dict[Value, Value] = {}
    return with_values(kernel, lambda value: rebuild(value, done, declared.adopt)) if declared.ops else kernel


def with_values(kernel: Kernel, change: Callable[[Value], Value]) -> Kernel:
    labels = {change(value): label for value, label in kernel.labels.items()}
    lineage = kernel.lineage and kernel.lineage.renamed({old: change(old) for old in kernel.lineage.became.values()})
    return replace(kernel, body=map_values(kernel.body, change), labels=labels, lineage=lineage)
