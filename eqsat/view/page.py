"""The page: `page.html` with the styles, the scripts and the data put into it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from html import escape
from importlib.resources import files
from string import Template
from typing import Literal

import msgspec

from eqsat.explain import Explanation, Profile, Recording, profile
from eqsat.explain.chains import caveats
from eqsat.explain.fragments import fragment
from eqsat.explain.tables import profile_notes, rule_sheet
from eqsat.explain.wording import Wording, shortened
from eqsat.ir.kernel import name_of
from eqsat.lang.listings import STYLE, notes, side_by_side
from eqsat.lang.printer import draft
from eqsat.lang.rows import Problem
from eqsat.loops.nests import is_lane_loop, loops_in
from eqsat.pipeline import Optimized
from eqsat.view.code import diff, listing, source_listing
from eqsat.view.egraphs import EGraph, egraphs
from eqsat.view.source import SourceFile, source_of


@dataclass(frozen=True)
class Stage:
    name: str
    code: str  # the kernel after it
    notes: Sequence[str]


@dataclass(frozen=True, repr=False)
class Page:
    title: str
    source: SourceFile | None
    loops: Mapping[int, Sequence[str]]  # by line, the names of those whose own name another loop has
    listings: Mapping[str, tuple[str, str]]  # code and its language, by title
    stages: Sequence[Stage]  # from the kernel as it was read. An expression has none
    egraphs: Sequence[EGraph]
    more: int  # e-graphs that are left out
    notes: Sequence[str]
    profile: Profile

    def json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def html(self) -> str:
        """One file, which loads nothing."""
        drawn = [replace(each, chains=()) for each in self.egraphs]
        data = msgspec.json.encode({"egraphs": drawn, "more": self.more}).decode()
        return Template(_asset("page.html")).substitute(
            title=escape(self.title),
            stop=escape(self.profile.stop),
            stop_kind="cut" if self.profile.spent else "done",
            code=self._code() + notes(note for note in self.notes if note != self.profile.stop),
            stages="".join(self._stage_buttons()),
            diffs="".join(self._diffs()),
            steps="".join(map(_steps, self.egraphs)),
            rules=_rules(self.profile) + notes(profile_notes(self.profile)[:-1]),
            style=STYLE + _asset("page.css"),
            script=_asset("graph.js") + _asset("charts.js") + _asset("page.js"),
            data=data.replace("<", "\\u003c"),  # so that no text ends the script
        )

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html())}"></iframe>'

    def _code(self) -> str:
        if not self.stages:
            return side_by_side(self.listings)
        panes, emitted = [], ""
        for title, (code, language) in self.listings.items():
            if language == "python":
                panes.append((title, listing(code, language)))
            else:
                emitted = (
                    f'<details id="emitted"><summary>as {title}</summary>{_box(listing(code, language))}</details>'
                )
        if self.source:
            linked = {line for each in self.egraphs for line in each.lines}
            remarks = {line: f"called {', '.join(names)}" for line, names in self.loops.items()}
            hint = ": a line with a marked number leads to its e-graphs and steps" if linked else ""
            panes.insert(0, (escape(self.source.name) + hint, source_listing(self.source, linked, remarks)))
        figures = "".join(f"<figure><figcaption>{title}</figcaption>{_box(rows)}</figure>" for title, rows in panes)
        return f'<div class="panes">{figures}</div>{emitted}'

    def _telling(self) -> list[int]:
        """The stages that have something to show."""
        graphed = {each.stage for each in self.egraphs}
        return [
            at
            for at, stage in enumerate(self.stages)
            if not at or at in graphed or stage.notes or stage.code != self.stages[at - 1].code
        ]

    def _stage_buttons(self) -> Iterator[str]:
        for at in self._telling():
            said = "".join(f'<span class="note">{escape(note)}</span>' for note in self.stages[at].notes)
            yield f'<button data-stage="{at}"><b>{escape(self.stages[at].name)}</b>{said}</button>'

    def _diffs(self) -> Iterator[str]:
        for at in self._telling():
            stage, earlier = self.stages[at], self.stages[max(at - 1, 0)]
            rows = diff(earlier.code, stage.code)
            same = notes(["This stage left the kernel as it was."] if at and earlier.code == stage.code else [])
            yield f'<div data-stage="{at}" hidden>{same}{_box(rows)}</div>'


def _box(rows: str) -> str:
    return f'<div class="listing" tabindex="0">{rows}</div>'


def _steps(egraph: EGraph) -> str:
    omitted = [f"{egraph.more:,} more values are left out: eqsat explain gives all"] if egraph.more else []
    return f"<div hidden>{fragment(Explanation(egraph.chains, omitted))}</div>"


def _rules(profile: Profile) -> str:
    sheet, texts = rule_sheet(profile), [rule.text for rule in profile.rules if rule.matches]
    kinds = [*("word" if at < sheet.words else "number" for at in range(len(sheet.headings))), "word"]
    head = "".join(
        f"<th class={kind}><button>{name}</button></th>" for kind, name in zip(kinds, [*sheet.headings, "text"])
    )
    rows = (zip(kinds, [*cells, text]) for cells, text in zip(sheet.rows, texts))
    body = "".join(f"<tr>{''.join(f'<td class={kind}>{escape(cell)}</td>' for kind, cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else ""


def _asset(name: str) -> str:
    return (files("eqsat.view") / name).read_text("utf-8")


def view(recording: Recording, emit: Literal["c", "cuda"] | None = None, text: str | None = None) -> Page:
    """With `emit`, the page of a kernel shows that code too. `text` is the source of a kernel that is in no file."""
    given, result, versions = recording.source, recording.result, recording.versions
    stages = [Stage(each.stage, draft(each.named()), each.notes) for each in versions]
    source, loops = None, defaultdict(list)
    if isinstance(result, Optimized):
        title, source = result.kernel.name, source_of(result.original, text)
        listings = {} if source else {"as read": (stages[0].code, "python")}
        listings["optimized"] = stages[-1].code, "python"
        if emit:
            # The emitters know a loop over lanes by its name.
            named = replace(result, kernel=versions[-1].named(lambda loop: not is_lane_loop(loop)))
            listings[emit.upper()] = named.c() if emit == "c" else named.cuda(), emit
        for loop in loops_in(result.original.body):
            name = versions[0].names[loop.variable]
            if source and loop.place and loop.place.file == source.name and name != name_of(loop.variable):
                loops[loop.place.line].append(name)
    else:
        assert isinstance(given, Problem)
        values = {"before": given.value, "after": result}
        words, price = Wording(values.values()), recording.settings.costs.total
        title = shortened(words(given.value), 60)
        listings = {f"{name}, cost {price([value]):,}": (words(value), "python") for name, value in values.items()}
    found, more = egraphs(recording, source)
    return Page(title, source, dict(loops), listings, stages, found, more, caveats(recording), profile(recording))
