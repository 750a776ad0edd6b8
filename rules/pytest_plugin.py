"""Collects each rule of a `.rules` file as a test.

pytest loads this in every project where eqsat is installed, so it imports nothing more until it meets such a file.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from eqsat.rules.syntax import Rule

_SAMPLES, _SEED = 4096, 1  # other points than those that the prover tried


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return RuleFile.from_parent(parent, path=file_path) if file_path.suffix == ".rules" else None


class RuleFile(pytest.File):
    def collect(self) -> Iterator[RuleTest]:
        from eqsat.ir.source import InputError
        from eqsat.rules.catalog import load_rules

        # udev, Snort and others have `.rules` files too.
        if b"=>" not in self.path.read_bytes():
            return
        try:
            rules = load_rules(self.path)
        except InputError as error:
            raise self.CollectError(str(error)) from None
        for rule in rules:
            yield RuleTest.from_parent(self, name=rule.name, rule=rule)


class RuleTest(pytest.Item):
    def __init__(self, *, rule: Rule, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rule = rule

    def runtest(self) -> None:
        """The proof, and then the evaluator as a second opinion that does not rest on the solver."""
        from eqsat.rules.prover.claims import rule_claim
        from eqsat.rules.prover.proofs import prove_rule
        from eqsat.rules.prover.sampling import sample

        faults = [str(verdict) for verdict in prove_rule(self.rule) if verdict.status != "proved"]
        for instance in () if faults else self.rule.instances:
            if counterexample := sample(rule_claim(instance), _SAMPLES, _SEED).counterexample:
                faults.append(f"{instance.label} fails in the evaluator: {counterexample}")
        if faults:
            pytest.fail("\n".join([f"{self.rule.place}: {self.rule.text}", *faults]), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.rule.place.line - 1, f"rule {self.name}"
