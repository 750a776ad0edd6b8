"""Collects each rule of a `.rules` file as a test.

pytest loads this in every project where eqsat is installed, so it imports nothing more until it meets such a file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from eqsat.rules.files import Unsupported
    from eqsat.rules.syntax import Rule

_SAMPLES, _SEED = 4096, 1  # other points than those that the prover tried

# udev, Snort, Go and users of egg have `.rules` files too. Ours are known by how a rule starts, allowing for a slip.
_HEAD = re.compile(
    r"""^(?!.*[ (]\?\w)                  # no pattern variable like egg's ?x
        [ \t]*(?:axiom\ )?[\w+*/-]+\s*\[([^][:]*)  # name [types
        (?:\]\s*:|[]:][ ][^=\n].*=>)     # then ]: or, in a line with an arrow, either of the two""",
    re.MULTILINE | re.VERBOSE,
)
_READ = re.compile(r'^read\s+"[^"\n]+"\s*\[([^][]*)\]', re.MULTILINE)  # of another project's rules
_LIKENESS = 0.65  # enough for i33 to be taken for a slip, and not for another language's [simp] or [simd]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_ours = file_path.suffix == ".rules" and _words_in_heads(file_path)
    return RuleFile.from_parent(parent, path=file_path) if is_ours else None


def _words_in_heads(path: Path) -> list[str]:
    """What stands where the file's rules would name their types."""
    try:
        text = re.sub("#.*", "", path.read_text("utf-8-sig", "replace"))
    except OSError:
        return []
    return [word.strip() for words in _HEAD.findall(text) + _READ.findall(text) for word in words.split(",")]


class RuleFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from difflib import get_close_matches

        from eqsat.ir.source import InputError
        from eqsat.ir.types import TYPES
        from eqsat.rules.files import read_files

        try:
            (file,) = read_files([self.path])
            if file.unsupported and not (file.rules or file.imports or file.declarations):
                raise InputError("\n".join(str(each.error) for each in file.unsupported))
        except InputError as error:
            types = [*TYPES, "int", "float", "signed", "unsigned", "real", "rational"]
            if not any(get_close_matches(word, types, cutoff=_LIKENESS) for word in _words_in_heads(self.path)):
                pytest.skip(f"no rule names a type of eqsat's: {error}")
            raise self.CollectError(str(error)) from None
        for rule in file.rules:
            yield RuleTest.from_parent(self, name=rule.name, rule=rule)
        for each in file.unsupported:
            yield UnsupportedTest.from_parent(self, name=each.name, unsupported=each)


class UnsupportedTest(pytest.Item):
    """A slip in one of our files fails. Another project's rule that has no meaning here is skipped."""

    def __init__(self, *, unsupported: Unsupported, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.unsupported = unsupported
        if unsupported.is_foreign:
            self.add_marker(pytest.mark.skip(reason=f"unsupported: {unsupported.error.cause}"))

    def runtest(self) -> None:
        pytest.fail(str(self.unsupported.error), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"rule {self.name}"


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
        if not faults and not any(each.is_about_uninterpreted for each in self.rule.instances):
            found = ((each, sample(rule_claim(each), _SAMPLES, _SEED).counterexample) for each in self.rule.instances)
            faults = [f"{each.label} fails in the evaluator: {example}" for each, example in found if example]
        if faults:
            pytest.fail("\n".join([f"{self.rule.place}: {self.rule.text}", *faults]), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return Path(self.rule.place.file), self.rule.place.line - 1, f"rule {self.name}"
