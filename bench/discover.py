"""Compares `eqsat discover` with a set of rules for 32-bit vectors, by how much of each the other derives.

python bench/discover.py PATH    PATH is a file of Ruler's, such as its baseline/bv32.rules

The measure is that of Ruler's paper (Nandi et al., OOPSLA 2021): a rule is derived if its two sides, put in an e-graph
of their own, meet within five rounds of the other set. An equation counts once, whichever ways it is written.
"""

import sys
from pathlib import Path

from harness.report import Report, command_line, eqsat, use_one_core

from eqsat.discover.derivation import Equation, Theory
from eqsat.ir.types import U32
from eqsat.ir.values import Value, apply, const, substitute, var, variables
from eqsat.rules.files import read_files
from eqsat.rules.syntax import Instance

GRAMMAR = ("--ops", "+ - * & | << >> ~ neg", "--leaves", "x y z 0", "--type", "u32", "--size", 2)
FROM_NOTHING = ("--engine", "plain", "--without", "all", "--jobs", 1)
ROUNDS, NODES = 5, 100_000


def instances(source: str) -> list[Instance]:
    return [instance for rule in read_files([source])[0].rules for instance in rule.instances]


def renamed(left: Value, right: Value) -> Equation:
    names = {name: var(f"v{at}", U32) for at, name in enumerate(variables(left, right))}
    return Equation(substitute(left, names), substitute(right, names))


def equations(rules: list[Instance]) -> list[Equation]:
    found: dict[Equation, None] = {}
    for rule in rules:
        if renamed(rule.right, rule.left) not in found:
            found[renamed(rule.left, rule.right)] = None
    return list(found)


def underived(rules: list[Instance], goals: list[Equation]) -> list[Equation]:
    """Ruler's language has no numbers, so both sets are told how it spells 0, and that all ones is its inverse."""
    theory, name, zero = Theory(), var("v0", U32), const(0, U32)
    theory.equate(apply("sub", name, name), zero)
    theory.add(apply("sub", name, name), zero)
    theory.equate(apply("not", zero), const(U32.max, U32))
    for rule in rules:
        theory.add(rule.left, rule.right)
    return [goal for goal in goals if theory.derives([goal], ROUNDS, NODES) == [False]]


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("path", type=Path, metavar="PATH")
    given = parser.parse_args()
    use_one_core()

    found, seconds = eqsat("discover", *GRAMMAR, *FROM_NOTHING)
    ours, theirs = instances(found), instances(f"{given.path}:u32")
    report = Report()
    report.faults.extend(str(each.error) for each in read_files([f"{given.path}:u32"])[0].unsupported)
    for name, own, other in ("eqsat", ours, theirs), (given.path.name, theirs, ours):
        goals = equations(own)
        missed = underived(other, goals)
        row = {"set": name, "equations": len(goals), "that the other derives": len(goals) - len(missed)}
        report.tables.setdefault("Derivability", []).append(row)
        if missed:
            report.tables[f"Only in {name}"] = [{"left": str(left), "right": str(right)} for left, right in missed]
    report.tables["Time on one core, with the proofs unless they are cached"] = [{"CPU s": seconds}]
    return report.finish(given.json)


if __name__ == "__main__":
    sys.exit(main())
