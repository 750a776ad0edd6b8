"""Users' rules are proved before they run. Verdicts are cached, and a hit does not load the solver."""

from collections.abc import Collection, Iterable
from functools import cache

import msgspec

from eqsat.ir.source import InputError
from eqsat.rules.prover.verdict import Verdict
from eqsat.rules.syntax import Rule
from eqsat.system.cache import cached, source_digest

_digest = cache(source_digest)


def admit(rules: Iterable[Rule], trust: Collection[str] = ()) -> None:
    """Raises InputError for a rule that cannot run, is refuted, or is neither proved nor named in `trust`."""
    for rule in rules:
        if rule.instances and all(instance.obstacle for instance in rule.instances):
            raise InputError(f"{rule.name} can be proved, but not run: {rule.instances[0].obstacle}", rule.place)
        verdicts = [] if rule.is_axiom else cached_verdicts(rule)
        for verdict in verdicts:
            if verdict.status == "refuted":
                raise InputError(str(verdict), rule.place)
        for verdict in verdicts:
            if verdict.status == "unknown" and rule.name not in trust:
                raise InputError(f"{verdict}. To use it at your own risk, pass --trust {rule.name}", rule.place)


def axioms_behind(rule: Rule) -> tuple[Rule, ...]:
    """Those that its proof uses. An axiom rests on itself."""
    if rule.is_axiom:
        return (rule,)
    used = {name for verdict in cached_verdicts(rule) for name in verdict.axioms} if rule.premises else set()
    return tuple(axiom for axiom in rule.premises if axiom.name in used)


def cached_verdicts(rule: Rule) -> list[Verdict]:
    """A cache that is damaged, or cannot be used, only costs the time of a proof."""

    def proved() -> bytes:
        from eqsat.rules.prover.proofs import prove_rule

        return msgspec.json.encode(prove_rule(rule))

    # All that a verdict depends on besides the rule: how it is read, what it means, and who proved it.
    prover = _digest(("eqsat.ir", "eqsat.lang", "eqsat.rules"), ("z3-solver", "mpmath"))
    key = [prover, rule.text, *(each.op for each in rule.source.declared), *(each.text for each in rule.premises)]
    try:
        data = cached("proofs", key, ".json", lambda path: path.write_bytes(proved())).read_bytes()
    except OSError:  # the disk is full
        data = proved()
    return msgspec.json.decode(data, type=list[Verdict])
