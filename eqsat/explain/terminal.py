"""Reports for a terminal. Users' text goes into `Text`, which is never read as markup."""

from collections.abc import Iterator, Sequence
from io import StringIO

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from eqsat.explain.reports import Chain, Explanation, Profile, Ranges, Report, Step, WhyNot
from eqsat.explain.tables import Sheet, laid_out, outcome, profile_notes, range_sheet, round_sheet, rule_sheet
from eqsat.explain.wording import grounds, marked, shortened

_WIDTH = 1 << 16  # text that is not for a terminal is not wrapped
_LONGEST = 1000


def plain(report: Report) -> str:
    Console(file=(text := StringIO()), width=_WIDTH, color_system=None, force_jupyter=False).print(render(report))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def render(report: Report) -> RenderableType:
    match report:
        case Explanation(chains, notes):
            parts: list[RenderableType] = [Group(*_chain(chain)) for chain in chains]
            parts = parts or [Text("no value was replaced")]
            parts += [Text("\n".join(notes), "yellow")] if notes else []
        case Ranges(places):
            parts = [Group(*_given(place.given), _table(range_sheet(place))) for place in places]
            parts = parts or [Text("there is no integer or condition here")]
        case WhyNot():
            verdict = Text.assemble((report.verdict, "bold yellow"), f": {shortened(report.target, _LONGEST)}")
            answer = Text(f"answer: {shortened(report.answer, _LONGEST)}")
            parts = [Group(answer, verdict, Text(report.reason))]
        case Profile():
            sheets = (sheet for sheet in (rule_sheet(report), round_sheet(report)) if sheet.rows)
            parts = [*map(_table, sheets), Text("\n".join(profile_notes(report)))]
    return Group(parts[0], *(Group(Text(), part) for part in parts[1:]))


def _given(conditions: Sequence[str]) -> Iterator[Text]:
    if conditions:
        yield Text(shortened(f"given {', '.join(conditions)}", _LONGEST), "dim")


def _chain(chain: Chain) -> Iterator[RenderableType]:
    if chain.place:
        yield Text(chain.place, "bold")
    yield from _given(chain.given)
    yield _line("", Text(shortened(chain.before, _LONGEST), "bold"))
    for number, (step, part, whole) in enumerate(laid_out(chain), 1):
        yield from _step(number, step, part)
        if whole:
            after = Text(style="bold")
            for text, is_new in marked(shortened(step.after, _LONGEST), step.right):
                after.append(text, "green" if is_new else None)
            yield _line("=" if step.exact else "≈", after)
    yield Text(outcome(chain), "dim")


def _line(sign: str, text: Text) -> Table:
    line = Table.grid(Column(width=2), Column(overflow="fold"))
    line.add_row(sign, text)
    return line


def _step(number: int, step: Step, part: bool) -> Iterator[RenderableType]:
    title = Text.assemble((f"{number}. ", "dim"), (step.name, "cyan"), (" backward" * step.backward, "cyan"))
    if part:
        title.append(f": {shortened(step.left, _LONGEST // 4)} → {shortened(step.right, _LONGEST // 4)}")
    yield Padding(title, (0, 0, 0, 4), expand=False)
    if why := grounds(step):
        yield Padding(Text(shortened(why, _LONGEST // 2), "dim"), (0, 0, 0, 6 + len(str(number))), expand=False)


def _table(sheet: Sheet) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for position, heading in enumerate(sheet.headings):
        table.add_column(heading, justify="left" if position < sheet.words else "right", overflow="fold")
    for row in sheet.rows:
        table.add_row(*map(Text, row))
    return table
