"""What the prover answers."""

from dataclasses import dataclass
from typing import Literal

# A claim is `vacuous` where its guard can never hold: that is sound, but seldom what its author meant.
Status = Literal["proved", "refuted", "unknown", "vacuous"]


@dataclass(frozen=True)
class Counterexample:
    """Values as they are written in the language."""

    inputs: dict[str, str]
    left: str
    right: str
    sides: tuple[str, str] = ("the left side", "the right side")

    def __str__(self) -> str:
        inputs = ", ".join(f"{name} = {value}" for name, value in self.inputs.items())
        return f"{f'at {inputs}, ' if inputs else ''}{self.sides[0]} is {self.left} and {self.sides[1]} is {self.right}"


@dataclass(frozen=True)
class Verdict:
    """On one rule at one choice of types, or on one function of the range analysis."""

    name: str
    types: str
    status: Status
    over_reals: bool = False  # proved of real numbers, and not bit for bit
    counterexample: Counterexample | None = None
    effort: int = 0  # in the solver's own steps, which do not depend on the machine's load
    axioms: tuple[str, ...] = ()  # that it rests on. An axiom rests on itself
    where: str = ""  # the rule is proved where this holds beside its guard, even if it is refuted elsewhere

    @property
    def label(self) -> str:
        return f"{self.name} [{self.types}]"

    @property
    def finding(self) -> str:
        match self.status:
            case "proved" if self.axioms == (self.name,):
                return "taken on trust, as an axiom"
            case "proved" if self.axioms:
                return f"proved from axioms: {', '.join(self.axioms)}"
            case "proved":
                return "proved over the reals" if self.over_reals else "proved"
            case "refuted":
                return f"refuted: {self.counterexample}"
            case "unknown":
                return "unknown: neither proved nor refuted within the prover's limits"
            case "vacuous":
                return "vacuous: the guard can never hold"

    def __str__(self) -> str:
        where = f"{',' if self.status == 'proved' else '. It holds'} where {self.where}" if self.where else ""
        return f"{self.label} is {self.finding}{where}"
