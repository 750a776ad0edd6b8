"""From the proofs for pieces of a value to one chain of steps, which starts at the input and ends at the result."""

from collections.abc import Iterator, Sequence
from functools import partial

from eqsat.explain.recording import Recording
from eqsat.explain.reports import Chain, Explanation, Step
from eqsat.explain.steps import Draft, Drafter, statement
from eqsat.explain.wording import Wording, relevant
from eqsat.ir.freedoms import includes
from eqsat.ir.kernel import Kernel
from eqsat.ir.values import Value, conjuncts, postorder, rebuild, var, variables
from eqsat.pipeline import Optimized
from eqsat.rules.catalog import resting_on
from eqsat.saturate.effort import describe_spent
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.selection.extraction import lowered
from eqsat.saturate.trace import Pass, Run

_LARGEST = 1500  # operations in a value that is written out after each step

_State = tuple[Draft, Value]  # a step, and the whole value after it


def explain(recording: Recording) -> Explanation:
    """Why the result equals the input. For a kernel, there is a chain for each value that saturation replaced."""
    builder = Chains(recording)
    chains = [chain for change in recording.changes for chain in builder.of(change)]
    notes = [*(note for version in recording.versions for note in version.notes), *caveats(recording)]
    if len(chains) > len(recording.changes):
        notes.append("a large value is explained in pieces, each of which is a variable in the later ones")
    return Explanation(chains, notes)


def caveats(recording: Recording) -> list[str]:
    """What a reader of the steps should know of the whole run."""
    notes = []
    if isinstance(recording.result, Optimized) and not includes("contract,finite,zeros", recording.settings.mode):
        notes.append("the approximations of fast are made outside the e-graph, and have no steps here")
    if recording.settings.axioms:
        notes.append(resting_on(recording.settings.axioms))
    return [*notes, *filter(None, [describe_spent(recording.settings.spent)])]


def extent_facts(recording: Recording) -> set[Value]:
    return set(conjuncts(recording.source.facts)) if isinstance(recording.source, Kernel) else set()


class Chains:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.costs = recording, recording.settings.costs
        self.extents = extent_facts(recording)
        self.drafters: dict[Run, Drafter] = {}

    def of(self, change: Sequence[tuple[Pass, Value]]) -> Iterator[Chain]:
        first, root = change[0]
        if len(postorder([root])) <= _LARGEST:
            states = [state for each in change for state in self.through(*each)]
            version = self.recording.read_by(first)
            statements = version.statements(first, [root]) if version else []
            places = [each.near for each in statements if each.near and each.near is each.effect.place]
            place = f"{places[0].file}:{places[0].line}" if places else None
            yield self.chain(rebuild(root, {}, lowered), states, first, place)
            return
        for its_pass, root in change:
            pieces = self.recording.pieces[its_pass]
            names = {name: var(name.data.replace(".", "_"), name.type) for name in pieces.originals}
            fill = partial(rebuild, done=dict(names), visit=lowered)
            for value, piece, run in pieces.under(root):
                states = [(draft.mapped(fill), fill(state)) for draft, state in self.of_piece(run, piece)]
                title = "the whole" if value is root else names[pieces.names[value]].data
                if states or its_pass.exact:
                    yield self.chain(fill(piece), states, its_pass, title)

    def chain(self, start: Value, states: Sequence[_State], its_pass: Pass, place: str | None) -> Chain:
        drafts, wholes = [draft for draft, _ in states], [start, *(whole for _, whole in states)]
        shown = [*wholes, *(value for each in drafts for value in (each.left, each.right, *each.facts, *each.under))]
        facts = relevant(its_pass.condition, shown)
        words = self.recording.wording(its_pass, [*shown, *facts])
        steps = [_step(draft, words, before, after) for draft, before, after in zip(drafts, wholes, wholes[1:])]
        alone = not isinstance(self.recording.source, Kernel)
        return Chain(
            words(wholes[0]),
            words(wholes[-1]),
            self.costs.total(wholes[:1]) if alone else None,
            self.costs.total(wholes[-1:]) if alone else None,
            {name: variable.type.name for variable, name in words.names.items()},
            words.conditions([fact for fact in facts if fact not in self.extents]),
            words.conditions([fact for fact in facts if fact in self.extents]),
            steps,
            place,
        )

    def through(self, its_pass: Pass, root: Value) -> Iterator[_State]:
        """The steps of each piece in turn, with the variables that stand for other pieces filled in."""
        pieces = self.recording.pieces[its_pass]
        standing = {name: rebuild(value, {}, lowered) for name, value in pieces.originals.items()}
        current: dict[Value, Value] = {}
        whole = rebuild(root, {}, lowered)
        for value, piece, run in pieces.under(root):
            replaced = dict(current)
            for name in filter(pieces.originals.__contains__, variables(piece)):
                standing[name] = rebuild(pieces.originals[name], replaced, lowered)
            fill = partial(rebuild, done=dict(standing), visit=lowered)
            for draft, state in self.of_piece(run, piece):
                current[value] = fill(state)
                whole = rebuild(root, dict(current), lowered)
                yield draft.mapped(fill), whole
        result = its_pass.results[its_pass.roots.index(root)]
        if whole is not result:  # it came to use a piece of another root
            yield Draft("e-graph", whole, result), result

    def of_piece(self, run: Run | PlainRun, piece: Value) -> list[_State]:
        """Regrouping comes with any step, so it is one of its own only where it changes the cost."""
        if isinstance(run, PlainRun):
            return self.recording.replay(run).states(piece)
        terms, result = run.classes.terms, run.extraction.chosen[piece]
        if run not in self.drafters:
            self.drafters[run] = Drafter(terms, run.written, self.costs)
        drafter, last = self.drafters[run], piece
        states: list[_State] = []

        def regroup(value: Value) -> None:
            if value is not last and (not states or self.costs.total([value]) != self.costs.total([last])):
                states.append((Draft("regroup", last, value), value))

        rewrites = self.recording.rewrites(run, piece)
        if rewrites and self.costs.total([start := drafter.build(terms.read(piece))]) < self.costs.total([piece]):
            regroup(start)
            last = start
        for rewrite, term in rewrites:
            # An offset is shown as the sum that it stands for, so spelling that out is no step.
            if "offset" not in (rewrite.before.op, rewrite.after.op) and (value := drafter.build(term)) is not last:
                states.append((drafter.draft(rewrite), last := value))
        regroup(result)
        return [*states[:-1], (states[-1][0], result)] if states else []


def _step(draft: Draft, words: Wording, before: Value, after: Value) -> Step:
    rule = draft.rule
    return Step(
        draft.name,
        words(before),
        words(after),
        words(draft.left),
        words(draft.right),
        facts=words.conditions(draft.facts),
        under=words.conditions(draft.under),
        rule=statement(rule) if rule else None,
        backward=draft.backward,
        exact=rule is None or rule.mode == "strict",
    )
