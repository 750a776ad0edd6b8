"""Reports as HTML, for the page and for notebooks. Users' text goes in only through `escape`."""

from collections.abc import Callable, Sequence
from functools import partial
from html import escape

from eqsat.explain.reports import Chain, Explanation, Profile, Ranges, Report, Step, WhyNot
from eqsat.explain.tables import Sheet, laid_out, outcome, profile_notes, range_sheet, round_sheet, rule_sheet
from eqsat.explain.wording import grounds, marked, shortened
from eqsat.lang.listings import notes

_LONGEST = 4000
_LONGEST_OPEN = 320


def fragment(report: Report) -> str:
    match report:
        case Explanation(chains, remarks):
            return ("".join(map(_chain, chains)) or notes(["no value was replaced"])) + notes(remarks)
        case Ranges(places):
            return "".join(_given(place.given) + table(range_sheet(place)) for place in places)
        case WhyNot():
            verdict = f"<p><b>{report.verdict}</b>: {_code(report.target)}</p>"
            return f"<p>answer: {_code(report.answer)}</p>{verdict}<p>{escape(report.reason)}</p>"
        case Profile():
            tables = "".join(f"<div>{table(sheet)}</div>" for sheet in (rule_sheet(report), round_sheet(report)))
            return f'<div class="panes">{tables}</div>{notes(profile_notes(report))}'
    raise TypeError(report)


def table(sheet: Sheet) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = ("word" if position < sheet.words else "number" for position in range(len(cells)))
        return f"<tr>{''.join(f'<{tag} class={kind}>{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells))}</tr>"

    body = "".join(row("td", cells) for cells in sheet.rows)
    return f"<table><thead>{row('th', sheet.headings)}</thead><tbody>{body}</tbody></table>" if body else ""


def _given(conditions: Sequence[str]) -> str:
    return _folded("note", f"given {', '.join(conditions)}", escape) if conditions else ""


def _folded(kind: str, text: str, html: Callable[[str], str]) -> str:
    """A long text shows its two ends until it is opened."""
    if len(text) <= _LONGEST_OPEN:
        return f'<p class="{kind}">{html(text)}</p>'
    summary = html(shortened(text, _LONGEST_OPEN // 2))
    return f'<details class="{kind}"><summary>{summary}</summary>{html(shortened(text, _LONGEST))}</details>'


def _code(text: str, new: str = "") -> str:
    stretches = marked(shortened(text, _LONGEST), new)
    html = "".join(f"<mark>{escape(part)}</mark>" if is_new else escape(part) for part, is_new in stretches)
    return f"<code>{html}</code>"


def _chain(chain: Chain) -> str:
    steps = "".join(_step(*each) for each in laid_out(chain))
    place = f"<p><b>{escape(chain.place)}</b></p>" if chain.place else ""
    start = _folded("state", chain.before, _code)
    return f'<div class="chain">{place}{_given(chain.given)}{start}<ol>{steps}</ol>{notes([outcome(chain)])}</div>'


def _step(step: Step, part: bool, whole: bool) -> str:
    name = f'<span class="rule">{escape(step.name)}{" backward" * step.backward}</span>'
    change = f" {_code(step.left)} → {_code(step.right)}" if part else ""
    why = f' <span class="note">{escape(shortened(grounds(step), _LONGEST))}</span>'
    after = (
        _folded("state", f"{'=' if step.exact else '≈'} {step.after}", partial(_code, new=step.right)) if whole else ""
    )
    if step.rule:
        return f"<li><details><summary>{name}{change}{why}</summary>{_code(step.rule)}</details>{after}</li>"
    return f"<li>{name}{change}{why}{after}</li>"
