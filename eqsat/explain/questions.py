"""Two more questions about a run: what it knew of each value, and why it did not give some other answer."""

from contextlib import suppress
from dataclasses import replace

from eqsat.explain.chains import extent_facts
from eqsat.explain.recording import Recording
from eqsat.explain.reports import Inferred, Ranges, RangesAt, WhyNot
from eqsat.explain.wording import relevant
from eqsat.expressions import solve
from eqsat.ir.cost import count_divisions
from eqsat.ir.ranges import Empty, Range
from eqsat.ir.source import InputError
from eqsat.ir.text import show
from eqsat.ir.values import Value, make, postorder, rebuild, variables
from eqsat.lang.expression import ExpressionReader
from eqsat.lang.rows import Problem
from eqsat.lang.source import Source
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.effort import describe_spent
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.selection.extraction import lowered
from eqsat.saturate.trace import Pass

_CHECKS = {
    "proved": "The solver proves it equal",
    "tested": "It agrees at the sampled points",
    "unchecked": "Whether it is equal could not be checked",
}


def ranges(recording: Recording) -> Ranges:
    """The range of each integer and condition in the input and the result, once saturation has ended."""
    places, extents = [], extent_facts(recording)
    for each in recording.pieces:
        if each.exact and each.effort is recording.settings.effort and (found := _ranges_in(recording, each)):
            facts = [fact for fact in relevant(each.condition, found) if fact not in extents]
            words = recording.wording(each, [*found, *facts])
            values = [Inferred(words(value), value.type.name, *bounds) for value, bounds in found.items()]
            places.append(RangesAt(words.conditions(facts), values))
    return Ranges(places)


def _ranges_in(recording: Recording, its_pass: Pass) -> dict[Value, Range]:
    found: dict[Value, Range] = {}
    done = dict(recording.pieces[its_pass].originals)
    for run in its_pass.runs:
        if isinstance(run, PlainRun):
            for value, eclass in run.classes.classes_of([*run.written, *run.extraction.results]).items():
                if _has_range(value):
                    found.setdefault(rebuild(value, done, lowered), run.ranges[eclass])
            continue
        for value in postorder([*run.written, *run.extraction.results]):
            if _has_range(value):
                with suppress(Empty):  # the place is never reached, though the run did not find that out
                    leader = run.classes.find(run.classes.terms.read(value))
                    found.setdefault(rebuild(value, done, lowered), run.classes.facts.range(leader))
    return found


def _has_range(value: Value) -> bool:
    return value.op != "const" and value.type.kind not in ("float", "opaque")


def why_not(recording: Recording, target: str) -> WhyNot:
    """Why an expression's answer is not `target`."""
    from eqsat.rules.prover.check import check_equal

    problem, answer, settings = recording.source, recording.result, recording.settings
    if not (isinstance(problem, Problem) and isinstance(answer, Value)):
        raise InputError("a target is for one expression, and not for a kernel")
    source = Source(target.strip(), "target", declared=settings.rules.declared)
    names = {each.data: each for each in variables(problem.value, problem.facts)}
    wanted = ExpressionReader(source, dict(names)).value(source.expression(), problem.value.type)
    price, paid = (settings.costs.total([each]) for each in (wanted, answer))
    chosen = WhyNot(show(wanted), show(answer), "chosen", "It is the answer.", price, paid)
    if wanted is answer:
        return chosen

    check = check_equal(problem.value, wanted, problem.facts, settings.mode, settings.rules.premises)
    if (point := check.counterexample) is not None:
        reason = f"It differs: {replace(point, sides=('the input', 'the target'))}."
        return replace(chosen, verdict="unequal", reason=reason, counterexample=point.inputs)
    costs = f"it costs {price:,} and the answer {paid:,}"
    if not _is_present(recording, wanted):
        reason = f"{_CHECKS[check.status]}, but no rule led to it; {costs}."
        if spent := describe_spent(settings.spent):
            reason += f" {spent.capitalize()}."
        if (
            solve(Problem(wanted, problem.facts), replace(settings, trace=None, spent=settings.spent.copy(), axioms={}))
            is answer
        ):
            reason += " Simplifying it gives the same answer."
        return replace(chosen, verdict="never reached", reason=reason)
    if price > paid:
        return replace(chosen, verdict="dearer", reason=f"The e-graph has it, but {costs}.")
    if price == paid:
        return replace(chosen, verdict="no cheaper", reason=f"The e-graph has it, but both cost {paid:,}.")
    more_divisions = settings.rules.engine != "plain" and count_divisions([wanted]) > count_divisions([problem.value])
    cause = "It has more divisions than the input." if more_divisions else "The search missed it, or it may overflow."
    return replace(chosen, verdict="passed over", reason=f"The e-graph has it, and {costs}. {cause}")


def _is_present(recording: Recording, target: Value) -> bool:
    """Whether what an e-graph of the whole expression knows makes the target equal to it, with no further rule."""
    for its_pass, root in recording.changes[0]:
        pieces = recording.pieces[its_pass]
        if (run := pieces.runs.get(pieces.of[root])) is None:
            continue
        piece = rebuild(target, {value: name for value, name in pieces.names.items() if value is not root})
        fused = rebuild(piece, {}, lambda each: make("fused", each.type, each.args) if each.op == "fma" else each)
        if isinstance(run, PlainRun):
            if run.has(pieces.of[root], piece) or run.has(pieces.of[root], fused):
                return True
            continue
        classes = run.classes.snapshot()
        classes.facts = Facts(classes.terms, classes.facts)
        roots = [classes.terms.read(each) for each in (pieces.of[root], piece, fused)]
        with suppress(Empty):
            classes.settle(roots)
            if classes.find(roots[0]) in map(classes.find, roots[1:]):
                return True
    return False
