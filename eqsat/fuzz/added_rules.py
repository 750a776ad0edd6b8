"""Random rules, many of them false. Whichever the prover passes must not change a value."""

import json
import re
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from eqsat.expressions import simplify
from eqsat.fuzz.cases import Case, check_expression, during
from eqsat.fuzz.generate_inputs import random_points
from eqsat.fuzz.generate_terms import Terms, enclosed
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX, TYPES, Type
from eqsat.options import Options
from eqsat.rules.catalog import SETS

_USES = 12  # expressions for each rule, since a proof takes as long as many of them
_GUARDS = ("x >= 0", "x < 8", "y >= 1", "y < 4", "x < y", "x % 4 == 0", "z >= 0", "x & 8 == 0")
_BOUNDS = ([0, 7], [0, 3], [1, 3], [1, 64], [-4, 7], [0, 1000], [-1000, 1000], [0, None])


def added_rules_case(seed: int, base: Options) -> Case:
    """A rule is an expression and what it simplifies to under some guards, of which one may then be forgotten."""
    rng = Random(f"added rules {seed}")
    type_ = INDEX if rng.random() < 0.5 else rng.choice([each for each in TYPES.values() if each.wraps])
    while not (drawn := _rule(rng, type_)):
        pass
    left, right, guards = drawn
    if guards and rng.random() < 0.4:
        guards.remove(rng.choice(guards))
    rule = f"drawn [{type_}]: {left} => {right}" + (f"  when {' and '.join(guards)}" if guards else "")
    rows = [_use(rng, type_, left, guards) for _ in range(_USES)]
    without = rng.choice([(), (SETS,)])  # which leaves the work to the drawn rule
    options = replace(base, float="strict", rules=(*base.rule_sources, f"{rule}\n"), without=(*base.left_out, *without))
    return Case("\n".join([rule, *map(json.dumps, rows)]), partial(_check, rows, options, rng))


def _rule(rng: Random, type_: Type) -> tuple[str, str, list[str]] | None:
    terms = Terms(rng, [type_], lambda wanted: rng.choice("xxyyz") if wanted is type_ else None, tame=True)
    left = terms.term(rng.choice([type_, type_, BOOL]), rng.randint(1, 2))
    names = set(re.findall(r"\b[xyz]\b", left))
    guards = [guard for guard in rng.sample(_GUARDS, 4) if names.issuperset(re.findall("[xyz]", guard))]
    variables, assume = dict.fromkeys(names, type_.name), " and ".join(guards) or None
    right = simplify(left, variables, assume=assume, options=Options(float="strict"))
    return (left, right, guards) if names and len(right) < len(left) - 4 else None


def _use(rng: Random, type_: Type, left: str, guards: list[str]) -> dict[str, Any]:
    """A row with the left side in it, where the guards hold or may not."""
    terms = Terms(rng, [type_], lambda wanted: rng.choice("abc") if wanted is type_ else None, tame=True)
    parts = {hole: enclosed(terms.term(type_, 1)) if rng.random() < 0.25 else name for hole, name in zip("xyz", "abc")}
    put = partial(re.sub, r"\b[xyz]\b", lambda hole: parts[hole[0]])
    context = rng.choice(["{}", "{}", "c + {}", "b - 3 * {}", "{} * a", "min({}, c)", "{} if a < b else c"])
    row: dict[str, Any] = {"expr": context.format(f"{type_}({put(left)})")}
    row["vars"] = {name: rng.choice(_BOUNDS) if type_ is INDEX else type_.name for name in "abc"}
    kept = [put(guard) for guard in guards if rng.random() < 0.8]
    return row | ({"assume": " and ".join(kept)} if kept else {})


def _check(rows: list[dict[str, Any]], options: Options, rng: Random) -> None:
    with during("proving"):
        try:
            settings = options.settings()
        except InputError:  # the rule is not proved, or cannot run
            return
    for row in rows:
        if len(random_points(row, rng)["a"]):  # else its facts may contradict one another
            with during(row["expr"]):
                check_expression(row, options, settings, rng)
