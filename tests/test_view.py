"""What a page holds, and the HTML for notebooks. `test_browser.py` uses the page."""

import json
import re
from functools import cache
from html import unescape
from itertools import combinations, pairwise
from pathlib import Path

import pytest

from eqsat import Options, load_kernel, optimize, parse_kernel
from eqsat.explain import explain, profile, ranges, record, why_not
from eqsat.lang.rows import parse_row
from eqsat.rules.prover.check import check_equal
from eqsat.view import view

ROOT = Path(__file__).parents[1]
DIGITS = "i // 384 * 384 + i // 48 % 8 * 48 + i % 48"
MARKUP = "</script><img src=x onerror=alert(1)>$title"
PRINTS = f'def f(out: index[8]):\n    for i in range(8):\n        out[i] = i % 8\n        print(f"{MARKUP}{{i}}")\n'
LARGE = " + ".join(f"(i + {k}) % {k + 7}" for k in range(1, 50))
LOOP = re.compile(r"for (\w+) in \w+\((.*)\):")


@cache
def page_of(name):
    match name:
        case "shuffle":
            rows = (ROOT / "bench/corpus/index.jsonl").read_text().splitlines()
            return view(record(parse_row(next(row for row in rows if '"shuffle-9"' in row))))
        case "im2col":
            options = Options(target="c", cpu="avx2")
            return view(record(load_kernel(ROOT / "bench/kernels/im2col.py"), options=options), "c")
        case "plain":
            return view(record(DIGITS, i=(0, 4095), options=Options(engine="plain", rounds=4)))
        case "large":
            return view(record(LARGE, options=Options(effort="quick")))
    return view(record(name))


def written_out(picture, number):
    """The extracted nodes below a class, as an expression."""
    (box,) = (box for box in picture.boxes if box.number == number)
    label = next(node.label for node in box.nodes if node.extracted)
    return re.sub(r"#(\d+)", lambda found: f"({written_out(picture, int(found[1]))})", label)


@pytest.mark.parametrize("expr", [DIGITS, "i // 90 % 60 % 3 * 8 + i % 90 // 3", "i % 8 if i < 8 else i // 4 // 3"])
def test_the_marked_nodes_spell_what_each_round_would_give(expr):
    row = {"expr": expr, "vars": {"i": [0, 4095]}}
    problem = parse_row(json.dumps(row))
    recording = record(problem)
    (egraph,) = view(recording).egraphs
    assert [picture.round for picture in egraph.pictures] == profile(recording).rounds
    for picture in egraph.pictures:
        (root,) = (box.number for box in picture.boxes if box.root)
        marked, result = (
            parse_row(json.dumps(row | {"expr": text})).value for text in (written_out(picture, root), picture.result)
        )
        assert check_equal(marked, problem.value, problem.facts).status == "proved"
        assert str(marked).count("/") + str(marked).count("%") == str(result).count("/") + str(result).count("%")


def points_on(path):
    controls = [complex(int(x), int(y)) for x, y in re.findall(r"(-?\d+),(-?\d+)", path)]
    for a, b, c, d in zip(*(controls[start::3] for start in range(4))):
        for t in (step / 10 for step in range(11)):
            yield a * (1 - t) ** 3 + 3 * b * t * (1 - t) ** 2 + 3 * c * t**2 * (1 - t) + d * t**3


def is_within(point, box, margin):
    return margin < point.real - box.x < box.width - margin and margin < point.imag - box.y < box.height - margin


@pytest.mark.parametrize("name", ["shuffle", "plain", "large"])
def test_edges_join_every_box_to_a_root_and_stay_in_sight(name):
    for picture in page_of(name).egraphs[0].pictures:
        boxes = {box.number: box for box in picture.boxes}
        for a, b in combinations(picture.boxes, 2):
            assert a.x + a.width <= b.x or b.x + b.width <= a.x or a.y + a.height <= b.y or b.y + b.height <= a.y
        for edge in picture.edges:
            points = list(points_on(edge.path))
            assert is_within(points[0], boxes[edge.source], -3) and is_within(points[-1], boxes[edge.target], -3)
            assert all(0 <= point.real <= picture.width and 0 <= point.imag <= picture.height for point in points)
            assert not any(is_within(point, box, 4) for point in points for box in picture.boxes)
        cited = {
            (box.number, at, int(number))
            for box in picture.boxes
            for at, node in enumerate(box.nodes)
            for number in re.findall(r"#(\d+)", node.label)
            if int(number) in boxes
        }
        assert cited == {(edge.source, edge.node, edge.target) for edge in picture.edges}
        joined = {box.number for box in picture.boxes if box.root}
        for _ in boxes:
            joined |= {edge.target for edge in picture.edges if edge.source in joined}
        assert joined == set(boxes)
        assert not any("…" in node.label for box in picture.boxes for node in box.nodes)


@pytest.mark.parametrize("name", ["shuffle", "plain", DIGITS])
def test_a_node_is_not_new_because_its_operands_merged(name):
    pictures = page_of(name).egraphs[0].pictures
    assert not any(node.new for box in pictures[0].boxes for node in box.nodes)
    for earlier, later in pairwise(pictures):
        heirs = {f"#{number}": f"#{box.number}" for box in later.boxes for number in box.merged}
        parts = (re.split(r"(#\d+)", node.label) for box in earlier.boxes for node in box.nodes)
        old = {"".join(map(heirs.get, each, each)) for each in parts}
        assert not old & {node.label for box in later.boxes for node in box.nodes if node.new}
    assert any(node.new for box in pictures[1].boxes for node in box.nodes)


def test_the_equalities_that_no_root_leads_to_are_listed():
    last = view(record("(i * 8 + j) // 8 + (i * 8 + j) % 8", i=(0, 9), j=(0, 7))).egraphs[0].pictures[-1]
    assert [("i", False), ("(i * 8 + j) // 8", False)] in last.equalities
    assert [("0", True), ("j // 8", True)] in last.equalities


def test_a_name_is_one_loop_in_the_stages_the_notes_the_steps_and_the_code():
    page, gone, trips = page_of("im2col"), set(), {}
    for earlier, stage in pairwise(page.stages):
        before, after = (dict(LOOP.findall(each.code)) for each in (earlier, stage))
        assert len(after) == len(LOOP.findall(stage.code)) and not gone & set(after)
        gone |= set(before) - set(after)
        for note in stage.notes:
            name = re.match(r"line \d+: loop (\w+)", note)[1]
            assert name in before and (name not in after or "split" not in note)
        trips |= {name: bounds for name, bounds in after.items() if bounds.isdigit() and "row" in name}
    given = [fact for egraph in page.egraphs for chain in egraph.chains for fact in chain.given]
    ranges = {found.groups() for fact in given if (found := re.fullmatch(r"0 <= (row\w*) < (\d+)", fact))}
    assert len(ranges) >= 3 and ranges <= set(trips.items())
    in_c = set(re.findall(r"for \(int64_t (row\w*) = 0; \1 < (\d+);", page.listings["C"][0]))
    assert in_c and in_c <= ranges


def test_loops_keep_their_names_when_they_change_places():
    text = """def f(x: f32[64, 64], y: f32[64, 64]):
    for i in range(64):
        y[0, i] = 0.0
    for j in range(64):
        for i in range(64):
            y[i, j] += x[i, j]
"""
    page = view(record(parse_kernel(text), options=Options(target="c", cpu="avx2")), text=text)
    moved = next(stage for stage in page.stages if stage.name == "reorder")
    assert [name for name, _ in LOOP.findall(moved.code)] == ["i", "i_a", "j"] and page.loops == {5: ["i_a"]}


def test_the_code_on_a_page_differs_from_the_real_one_only_in_names():
    real = optimize(load_kernel(ROOT / "bench/kernels/im2col.py"), target="c", cpu="avx2").c()
    shown = page_of("im2col").listings["C"][0]
    assert re.sub(r"[a-z]\w*|\s", "", shown) == re.sub(r"[a-z]\w*|\s", "", real)


def test_each_egraph_names_its_line_and_each_line_that_computes_has_one():
    page = page_of("im2col")
    assert len({each.title for each in page.egraphs}) == len(page.egraphs)
    assert all(re.match(rf"\d+\. line {each.lines[0]}\b", each.title) for each in page.egraphs)
    assert {line for each in page.egraphs for line in each.lines} >= set(range(7, 13))
    assert list(page.source.lines.values()) == (ROOT / "bench/kernels/im2col.py").read_text().splitlines()


def test_what_was_not_applied_claims_no_saving_and_has_no_steps():
    """Here each block would get cheaper, and the kernel as a whole dearer."""
    recording = record(load_kernel(ROOT / "examples/kernels/shared_transpose.py"))
    page = view(recording)
    assert page.stages[-1].code == page.stages[0].code and not explain(recording).chains
    cheaper = [each for each in page.egraphs if each.pictures[-1].round.cost < each.cost_before]
    assert cheaper and not any("→" in each.title for each in page.egraphs)
    for each in cheaper:
        assert "not applied" in each.title and "# not applied" in each.pictures[-1].result and not each.chains


def test_a_source_that_has_changed_or_is_gone_shows_only_the_lines_that_were_read(tmp_path):
    (file := tmp_path / "f.py").write_bytes(b"\xef\xbb\xbf" + PRINTS.replace("\n", "\r\n").encode())
    recording = record(load_kernel(file))
    whole = dict(enumerate(PRINTS.splitlines(), 1))
    assert view(recording).source.lines == whole
    file.write_text("# another\n" + PRINTS)
    assert view(recording).source.lines == {number: whole[number] for number in (2, 3, 4)}
    file.unlink()
    assert view(recording, text=PRINTS).source.lines == whole != view(recording).source.lines


def test_the_page_needs_no_other_file():
    html = view(record(load_kernel(ROOT / "examples/kernels/blur.py")), "cuda").html()
    assert "__global__" in html and not re.search(r"\b(src|href)=|url\((?!#)|@import|https?:", html)


def test_users_text_stays_text():
    recording = record(parse_kernel(PRINTS, MARKUP))
    page = view(recording)
    for html in (page.html(), page._repr_html_(), explain(recording)._repr_html_(), recording.result._repr_html_()):
        assert "<img" not in html and "onerror=alert(1)" in re.sub("<.*?>", "", unescape(html).replace("<img", ""))
    assert page.html().count("</script>") == 2


def test_every_report_shows_in_a_notebook():
    recording = record("(i * 4 + j) // 4 < n", i=(0, 15), j=(0, 3))
    shown = {
        "div_multiple": explain(recording),
        "0 mod 4": ranges(recording),
        "matches": profile(recording),
        "i &lt;= n": why_not(recording, "i <= n"),
    }
    assert all(text in report._repr_html_() for text, report in shown.items())
    assert "before" in optimize(parse_kernel(PRINTS))._repr_html_()
