"""The built-in rules, users' rule files, and the choice among them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from os import PathLike
from typing import Literal

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.freedoms import includes
from eqsat.ir.source import InputError
from eqsat.ir.types import FloatMode
from eqsat.ir.values import postorder
from eqsat.lang.expression import suggestion
from eqsat.rules.syntax import Rule, parse_rules

EngineName = Literal["default", "plain"]

RING = "ring"  # the rule set that stands in for the default engine's normal form
BUILT_IN = ("algebra", "bitwise", "compare", "divmod", "fma", "linearize", RING)
CANCELLATION = "cancellation"  # the rule set that only the objective `accuracy` runs
# What is no line of a file, but is left out like one.
REGROUP = "regroup"  # the ring laws, in either engine
SETS = "built-in"  # every built-in rule set
ALL = "all"  # all but the added rules
_ONLY_PLAIN = ("constants", "ranges", ALL)


@dataclass(frozen=True)
class Selection:
    """An engine, and all that may rewrite in it."""

    rules: tuple[Rule, ...]
    regroup: bool = True  # whether terms are kept in normal form
    trusted: frozenset[Rule] = frozenset()  # those that may be running without a proof
    engine: EngineName = "default"
    constants: bool = True  # whether they are folded
    ranges: bool = True  # whether they are inferred
    declared: Vocabulary = NOTHING_DECLARED
    axioms: Mapping[Rule, tuple[Rule, ...]] = field(default_factory=dict, compare=False)  # that each rule rests on

    @cached_property
    def added(self) -> frozenset[Rule]:
        return frozenset(self.rules).difference(built_in_rules())

    @property
    def premises(self) -> list[Rule]:
        """The axioms that any rule rests on."""
        return list({axiom: None for axioms in self.axioms.values() for axiom in axioms})

    def allowed_in(self, mode: FloatMode) -> list[Rule]:
        return [rule for rule in self.rules if includes(mode, rule.mode)]

    def without(self, rule: Rule) -> "Selection":
        return replace(self, rules=tuple(each for each in self.rules if each is not rule))


def wrongly_trusted(rule: Rule) -> InputError:
    kind = "axiom" if rule.is_axiom else "trusted rule"
    return InputError(f"the {kind} {rule.name} made two values equal that cannot be: it is wrong", rule.place)


def resting_on(axioms: Collection[str]) -> str:
    return f"the result rests on the axiom{'s' * (len(axioms) > 1)} {', '.join(axioms)}"


@cache
def _rule_set(group: str) -> list[Rule]:
    return parse_rules((files("eqsat.rules") / f"{group}.rules").read_text("utf-8"), f"{group}.rules", group)


@cache
def built_in_rules() -> tuple[Rule, ...]:
    return tuple(rule for group in BUILT_IN for rule in _rule_set(group))


def cancellation_rules(without: Collection[str] = ()) -> tuple[Rule, ...]:
    return tuple(rule for rule in _rule_set(CANCELLATION) if {rule.name, CANCELLATION, SETS, ALL}.isdisjoint(without))


def load_rules(given: str | PathLike[str]) -> tuple[Rule, ...]:
    """From a file, or from a string that holds rules, which are then the set `text`."""
    from eqsat.rules.files import load_files

    return load_files([given])[0].rules


def select_rules(
    extra: tuple[Rule, ...] = (),
    without: tuple[str, ...] = (),
    others: Callable[[], list[str]] = list,
    engine: EngineName = "default",
    declared: Vocabulary = NOTHING_DECLARED,
) -> Selection:
    """The built-in and `extra` rules, less what `without` names. `others` gives the names of what else it may."""
    added = {name for rule in extra for name in (rule.name, rule.group)}
    ours = {
        name
        for rule in built_in_rules() + (cancellation_rules() if without else ())
        for name in (rule.name, rule.group)
    }
    known = sorted({REGROUP, SETS, *_ONLY_PLAIN, *ours, *added})
    for name in without:
        if name not in known and name not in others():
            raise InputError(f"there is no rule, rule set or pass named {name}{suggestion(name, known + others())}")

    def kept(rules: Iterable[Rule], names: Collection[str]) -> list[Rule]:
        return [rule for rule in rules if rule.name not in names and rule.group not in names]

    left_out = set(without) - (added & {*_ONLY_PLAIN, RING})  # a user's own `ring.rules` goes without ours
    if REGROUP in left_out:
        left_out.add(RING)
    built_in = [] if left_out & {SETS, ALL} else kept(built_in_rules(), left_out)
    built_in = [rule for rule in built_in if not _is_shadowed(rule, declared)]
    rules = kept(extra, without)
    if engine == "plain":
        constants, ranges = (not left_out & {name, ALL} for name in ("constants", "ranges"))
        return Selection((*built_in, *rules), engine=engine, constants=constants, ranges=ranges, declared=declared)
    if refused := [name for name in _ONLY_PLAIN if name in left_out]:
        raise InputError(
            f"leaving out {refused[0]} needs --engine plain: the default engine always folds constants and infers "
            f"ranges. To leave out just its rule sets, name {SETS}"
        )
    return Selection((*kept(built_in, [RING]), *rules), regroup=not left_out & {RING, "algebra"}, declared=declared)


def _is_shadowed(rule: Rule, declared: Vocabulary) -> bool:
    """Whether it could bring in a function whose name, in the result's text, would be read as a declared one."""
    if not any(f"{name}(" in rule.text for name in declared.ops):
        return False
    sides = ((postorder([each.right]), postorder([each.left])) for each in rule.instances)
    brought = (value for right, left in sides for value in right if value.op not in [each.op for each in left])
    return any(declared.find(value.op, [arg.type for arg in value.args]) for value in brought)
