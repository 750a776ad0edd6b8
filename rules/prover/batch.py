"""Many proofs, shared among processes."""

from collections.abc import Iterable, Iterator

from eqsat.rules.prover.analyses import prove_analysis
from eqsat.rules.prover.proofs import prove_rule
from eqsat.rules.prover.verdict import Verdict
from eqsat.rules.prover.where import located
from eqsat.rules.syntax import Rule
from eqsat.system.pool import in_order

_TASKS_PER_PROCESS = 8  # with fewer, starting a process costs more than it saves


def prove_all(rules: Iterable[Rule], analyses: Iterable[str] = (), jobs: int = 1) -> Iterator[list[Verdict]]:
    """The verdicts on each rule and then on each analysis, in order. They do not depend on `jobs`."""
    claims: list[Rule | str] = [*rules, *analyses]
    return in_order(_prove, claims, min(jobs, len(claims) // _TASKS_PER_PROCESS), _failed)


def _prove(claim: Rule | str) -> list[Verdict]:
    if isinstance(claim, str):
        return [prove_analysis(claim)]
    verdicts = prove_rule(claim)
    return list(map(located, claim.instances, verdicts)) or verdicts


def _failed(claim: Rule | str, _: object) -> list[Verdict]:
    return [Verdict(claim if isinstance(claim, str) else claim.name, "all", "unknown")]
