"""Gives the floats of an expression or a kernel their most accurate forms, and measures what that gained."""

from collections.abc import Container
from dataclasses import replace

from eqsat.accuracy.samples import sample
from eqsat.accuracy.search import Search
from eqsat.ir.dataflow import critical
from eqsat.ir.declared import declared_in, inlined
from eqsat.ir.kernel import Assume, Block, Effect, Kernel, Store
from eqsat.ir.values import Value, all_of, postorder
from eqsat.saturate.analysis.oracle import RangeOracle
from eqsat.saturate.settings import SampledError, Settings

_CHOOSING, _REPORTING = 1, 2  # seeds
_MOST_VALUES = 400  # in one expression


def accurate_value(
    value: Value, facts: Value, settings: Settings, name: str = "", fixed: Container[object] = ()
) -> Value:
    """A form that is equal over the reals wherever the value is defined. Its error is added to the settings' list."""
    plain, facts = inlined(value), inlined(facts)
    parts = postorder([plain])
    if not value.type.is_float or value in fixed or not any(part.args and part.type.is_float for part in parts):
        return value
    seeds = () if len(parts) > _MOST_VALUES or declared_in([plain, facts]) else (_CHOOSING, _REPORTING)
    samples = [found for seed in seeds if (found := sample(plain, facts, seed))]
    if len(samples) < 2:
        settings.errors.append(SampledError(name, None, None))
        return value
    choosing, reporting = samples
    types = {part.type for part in parts}
    rules = [rule for rule in (*(settings.accuracy or ()), *settings.rules.rules) if rule.mode != "strict"]
    every = [each for rule in rules for each in rule.instances_within(types)]
    ours = [each for each in every if each.rule not in settings.rules.added]
    rule_sets = [ours, every] if len(ours) < len(every) else [ours]
    best = Search(plain, facts, choosing, fixed, settings.costs).best(rule_sets)
    before, after = (round(float(reporting.bits(form).mean()), 2) for form in (plain, best))
    settings.errors.append(SampledError(name, before, after))
    return value if best is plain else best


def accurate_kernel(kernel: Kernel, settings: Settings) -> Kernel:
    """Each value that is stored is taken by itself, under what holds there. What is loaded counts as exact."""
    fixed = critical(kernel, RangeOracle())

    def improved(block: Block, facts: Value) -> Block:
        effects: list[Effect] = []
        for effect in block:
            if isinstance(effect, Assume):
                facts = all_of([facts, effect.condition])
            elif isinstance(effect, Store):
                name = f"{effect.buffer.name}{f' on line {effect.place.line}' if effect.place else ''}"
                effect = replace(effect, value=accurate_value(effect.value, facts, settings, name, fixed))
            effects.append(inside(effect, facts))
        return tuple(effects)

    def inside(effect: Effect, facts: Value) -> Effect:
        blocks = iter([improved(block, all_of([facts, condition])) for block, condition in effect.arms])
        return effect.map_blocks(lambda _: next(blocks))

    return replace(kernel, body=improved(kernel.body, kernel.facts))
