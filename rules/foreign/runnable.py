"""Another project's rules are taken as they come: those that are proved run, and the rest are left out."""

import logging
from dataclasses import replace
from functools import cache

from eqsat.rules.files import RuleFile
from eqsat.rules.prover.admit import cached_verdicts
from eqsat.rules.syntax import Rule


@cache
def runnable(file: RuleFile, trust: frozenset[str]) -> RuleFile:
    """The file less the imported rules that may not run. It warns of them once."""
    matchable = [rule for rule in file.rules if not (rule.origin and all(each.obstacle for each in rule.instances))]
    kept = tuple(rule for rule in matchable if not rule.origin or _is_sound(rule, trust))
    counts = {"unsupported": len(file.unsupported), "not proved": len(matchable) - len(kept)}
    if reasons := [f"{count:,} {reason}" for reason, count in counts.items() if count]:
        names = ", ".join(wanted.path.name for wanted in file.imports)
        logging.getLogger("eqsat").warning(f"rules of {names} left out: {', '.join(reasons)}. `eqsat prove` lists them")
    return replace(file, rules=kept)


def _is_sound(rule: Rule, trust: frozenset[str]) -> bool:
    faults = {"refuted"} if rule.name in trust else {"refuted", "unknown"}
    return faults.isdisjoint(verdict.status for verdict in cached_verdicts(rule))
