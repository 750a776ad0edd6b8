"""The e-graphs of a run that the page shows, each with its place in the kernel and its steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from eqsat.explain.chains import Chains
from eqsat.explain.recording import AnyRun, Recording
from eqsat.explain.reports import Chain
from eqsat.explain.wording import Wording, shortened
from eqsat.ir.kernel import Load, name_of, walk
from eqsat.ir.values import Value, postorder, rebuild, variables
from eqsat.saturate.selection.extraction import lowered
from eqsat.saturate.trace import Pass
from eqsat.view.pictures import Picture, pictures
from eqsat.view.source import SourceFile

MOST_EGRAPHS = 40
_MOST_DRAWN = 12_000  # boxes and edges in a page, past which it takes no further e-graph
MOST_CHAINS = 20  # of one e-graph
_TITLE = 48  # of the value in a title
_LONGEST = 2000  # of a value that is written out


@dataclass(frozen=True)
class EGraph:
    title: str  # no two are the same
    stage: int | None  # which of the page's stages it is part of
    lines: Sequence[int]  # of the source, whose values it holds
    given: Sequence[str]  # its values as they came in
    where: Mapping[str, str]  # what each variable stands for that is a load, or a piece of a large value
    cost_before: int
    applied: bool  # or else it found other forms, and the kernel took none of them
    pictures: Sequence[Picture]
    chains: Sequence[Chain]
    more: int  # chains that are left out


@dataclass(frozen=True)
class _Candidate:
    its_pass: Pass
    run: AnyRun
    roots: Sequence[Value]  # of the pass, of which the run has a part
    applied: Sequence[Value]  # those of them that changed in the result
    lines: Sequence[int]  # those of statements first
    loops: Sequence[str]  # around all of its statements

    @property
    def saving(self) -> int:
        return self.run.extraction.before - self.run.extraction.after if self.applied else 0


def egraphs(recording: Recording, source: SourceFile | None) -> tuple[list[EGraph], int]:
    """In the order of the run, and how many others there are. The best for each line come before any second."""
    candidates, covered = list(_candidates(recording, source)), set[int]()
    ranked = sorted(candidates, key=lambda each: (-each.saving, not each.applied, -len(each.run.classes)))
    firsts = []
    for each in ranked:
        if not covered.issuperset(each.lines):
            firsts.append(each)
            covered.update(each.lines)
    ranked.sort(key=lambda each: all(each is not first for first in firsts))
    chains, drawn, room = Chains(recording), {}, _MOST_DRAWN
    for each in ranked[:MOST_EGRAPHS]:
        if room > 0:
            drawn[each.run] = found = _egraph(recording, each, chains)
            room -= sum(len(picture.boxes) + len(picture.edges) for picture in found.pictures)
    shown = [drawn[each.run] for each in candidates if each.run in drawn]
    numbered = [replace(each, title=f"{number}. {each.title}") for number, each in enumerate(shown, 1)]
    return numbered, len(candidates) - len(shown)


def _candidates(recording: Recording, source: SourceFile | None) -> Iterator[_Candidate]:
    """A kernel has many e-graphs of nothing but bounds and names, which are passed over."""
    for its_pass, pieces in recording.pieces.items():
        version, applied = recording.read_by(its_pass), set(recording.applied.get(its_pass, ()))
        runs = {root: {run for _, _, run in pieces.under(root)} for root in its_pass.roots if root.args or not version}
        for run in its_pass.runs:
            roots = [root for root in runs if run in runs[root]]
            if not version:
                yield _Candidate(its_pass, run, roots, roots, [], [])
            elif roots and any(value.args for value in run.written):
                statements = version.statements(its_pass, roots)
                labels = version.kernel.labels
                named = {labels[value] for value in postorder(roots) if value in labels}
                lines = source.lines_of(statements, named) if source else []
                nests = [each.loops for each in statements]
                loops = [names[0] for names in zip(*nests) if len(set(names)) == 1]
                yield _Candidate(its_pass, run, roots, [root for root in roots if root in applied], lines, loops)


def _egraph(recording: Recording, candidate: _Candidate, chains: Chains) -> EGraph:
    its_pass, run, version = candidate.its_pass, candidate.run, recording.read_by(candidate.its_pass)
    words, outcome = recording.wording(its_pass, [*its_pass.roots, *run.written]), run.extraction
    written = [rebuild(value, {}, lowered) for value in run.written]
    changed = {piece for piece, old, new in zip(run.written, written, outcome.results) if old is not new}
    used = {piece for root in candidate.applied for _, piece, _ in recording.pieces[its_pass].under(root)}
    wanted = [at for at, value in enumerate(written) if value.args] or [0]

    def results(values: Sequence[Value]) -> list[str]:
        remarks = ["  # not applied" * (piece in changed - used) for piece in run.written]
        return [shortened(words(values[at]), _LONGEST) + remarks[at] for at in wanted]

    given = [shortened(words(written[at]), _LONGEST) for at in wanted]
    applied = not changed or bool(changed & used)
    effect = f"cost {outcome.before:,} → {outcome.after:,}" if changed else "unchanged"
    effect += "" if changed <= used else ", applied in part"
    title = [effect if applied else "not applied", shortened(max(given, key=len), _TITLE)]
    stage, changes = None, recording.changes
    if version:
        stage, changes = recording.versions.index(version) + 1, [[(its_pass, root)] for root in candidate.applied]
        place = [
            *(f"line {each}" for each in candidate.lines[:1]),
            *(f"in loop {each}" for each in candidate.loops[-1:]),
        ]
        title = [" ".join(place) or "outside the loops", recording.versions[stage].stage, *title]
    steps = [chain for change in changes[:MOST_CHAINS] for chain in chains.of(change)] if applied else []
    return EGraph(
        " · ".join(title),
        stage,
        candidate.lines,
        given,
        {name: shortened(text, _LONGEST // 10) for name, text in _meanings(recording, its_pass, run, words)},
        outcome.before,
        applied,
        pictures(recording, run, words, results),
        steps[:MOST_CHAINS],
        len(changes[MOST_CHAINS:]) + len(steps[MOST_CHAINS:]),
    )


def _meanings(recording: Recording, its_pass: Pass, run: AnyRun, words: Wording) -> Iterator[tuple[str, str]]:
    """Of the variables that are in no listing: loaded elements, and the pieces of a large value."""
    version, pieces, used = recording.read_by(its_pass), recording.pieces[its_pass].originals, variables(*run.written)
    for load in walk(version.kernel.body if version else ()):
        if isinstance(load, Load) and load.subscripts and load.result in used:
            subscripts = map(recording.wording(its_pass, load.subscripts), load.subscripts)
            flat = ".flat" * (len(load.subscripts) < len(load.buffer.shape))
            yield words.names[load.result], f"{name_of(load.buffer)}{flat}[{', '.join(subscripts)}]"
    for name in filter(pieces.__contains__, used):
        yield words.names[name], words(rebuild(pieces[name], {}, lowered))
