"""The page, used in Chromium as a reader would use it."""

import shutil
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright
from test_view import DIGITS, MARKUP, PRINTS, page_of

from eqsat import parse_kernel
from eqsat.explain import record
from eqsat.view import view

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"])
        yield browser.new_page(viewport={"width": 1300, "height": 900}, offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens some HTML. No script may fail."""
    errors, numbers = [], count()

    def opened(html):
        (file := tmp_path / f"{next(numbers)}.html").write_text(html, "utf-8")
        tab.goto(file.as_uri())
        return tab

    def failed(error):
        errors.append(error)

    tab.on("pageerror", failed)
    yield opened
    tab.remove_listener("pageerror", failed)
    assert not errors


def numbers(tab, selector):
    return set(tab.eval_on_selector_all(f"#graph {selector}", "all => all.map((each) => +each.dataset.number)"))


def labels(tab, selector=".node"):
    script = "all => all.map((node) => [...node.querySelectorAll('text')].map((line) => line.textContent).join(' '))"
    return tab.eval_on_selector_all(f"#graph {selector}", script)


def assert_shows(tab, egraph, number):
    """The controls, the drawing and the steps are all of this round of this e-graph."""
    expect(tab.locator("#which option:checked")).to_have_text(egraph.title)
    expect(tab.locator("#status")).to_contain_text(f"Round {number} of")
    assert tab.input_value("#round") == str(number)
    assert labels(tab) == [node.label for box in egraph.pictures[number].boxes for node in box.nodes]
    assert tab.locator("#steps li:visible").count() == sum(len(chain.steps) for chain in egraph.chains)


def test_the_rounds_can_be_stepped_through(show):
    page = page_of(DIGITS)
    tab, (egraph,) = show(page.html()), page.egraphs
    assert labels(tab, ".node.extracted") == ["i"] and not tab.inner_text("#partial")
    for number in reversed(range(len(egraph.pictures))):
        assert_shows(tab, egraph, number)
        tab.press("#back", "Enter")
    assert_shows(tab, egraph, 0)
    assert "i // 384" in labels(tab, ".node.extracted") and not labels(tab, ".node.new")


def test_the_whole_drawing_is_in_sight_and_each_label_within_its_box(show):
    tab = show(page_of("large").html())
    outside = """() => {
      const frame = (element) => element.getBoundingClientRect();
      const juts = (a, b) => Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) > 1;
      const parts = every("#graph .box, #graph .edge").map((each) => [each, canvas]);
      const texts = every("#graph text").map((each) => [each, each.closest(".box").firstChild]);
      return [...parts, ...texts].filter(([inner, outer]) => juts(frame(inner), frame(outer))).length;
    }"""
    assert tab.evaluate(outside) == 0
    assert len(numbers(tab, ".box")) == 80 and tab.inner_text("#partial").startswith("Only part")


def test_a_pin_outlasts_scrolling_zooming_dragging_and_merging(show):
    page = page_of("shuffle")
    tab, last = show(page.html()), page.egraphs[0].pictures[-1]
    box = next(box for box in last.boxes if box.merged and not box.root)
    near = {
        end for edge in last.edges if box.number in (edge.source, edge.target) for end in (edge.source, edge.target)
    }
    drawn = tab.locator(f'#graph [data-number="{box.number}"]')
    drawn.click()
    assert numbers(tab, ".box.near") == near < numbers(tab, ".box")
    assert tab.locator("#panel .member").all_inner_texts() == [node.label for node in box.nodes]

    start = drawn.bounding_box()
    x, y = start["x"] + 5, start["y"] + 5
    tab.mouse.move(x, y)
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    tab.keyboard.up("Control")
    tab.wait_for_function(
        "([box, width]) => box.getBoundingClientRect().width > width * 1.2",
        arg=[drawn.element_handle(), start["width"]],
    )
    zoomed = drawn.bounding_box()
    assert abs(zoomed["x"] - start["x"]) < 5 and abs(zoomed["y"] - start["y"]) < 5
    tab.mouse.down()
    tab.mouse.move(x + 40, y + 30, steps=2)
    tab.mouse.up()
    assert drawn.bounding_box()["x"] == pytest.approx(zoomed["x"] + 40, abs=2)
    tab.mouse.wheel(0, 200)
    tab.click("#fit")
    assert drawn.bounding_box()["width"] < start["width"] and numbers(tab, ".box.near") == near

    tab.locator("#round").fill("0")
    tab.locator(f'#graph [data-number="{box.merged[0]}"]').press("Enter")
    tab.click("#forward")
    assert numbers(tab, "[aria-pressed=true]") == {box.number}


def tab_to(tab, selector):
    for _ in range(40):
        tab.keyboard.press("Tab")
        if tab.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


def test_the_keyboard_reaches_classes_rules_and_sorting(show):
    page = page_of(DIGITS)
    tab, (egraph,) = show(page.html()), page.egraphs
    tab_to(tab, "#graph .root")
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("Enter")
    assert numbers(tab, "[aria-pressed=true]") == {egraph.pictures[-1].edges[0].target}
    tab.keyboard.press("Escape")
    assert not numbers(tab, "[aria-pressed=true]")
    seen = set()
    for key in ["ArrowUp", *["ArrowDown"] * len(egraph.pictures[-1].boxes)]:
        tab.keyboard.press(key)
        seen |= numbers(tab, ":focus")
    assert seen == numbers(tab, ".box")

    rule = next(step.rule for step in egraph.chains[0].steps if step.rule)
    tab_to(tab, "#steps li summary")
    assert rule not in tab.inner_text("#steps")
    tab.keyboard.press("Enter")
    assert rule in tab.inner_text("#steps") and rule in tab.inner_text("#rules")

    tab_to(tab, "#rules th button")
    names = sorted(each.name for each in page.profile.rules if each.matches)
    for order in (names, names[::-1]):
        tab.keyboard.press("Enter")
        assert tab.locator("#rules td:first-child").all_inner_texts() == order


def test_a_line_leads_to_its_egraph_its_steps_and_its_stage(show):
    page = page_of("im2col")
    tab, own = show(page.html()), [each for each in page.egraphs if 10 in each.lines]
    assert "ih = pix // 38" in tab.inner_text('#code [data-line="10"]')
    tab.click('#code [data-line="10"]')
    assert tab.locator("#which option").all_text_contents() == [each.title for each in own]
    egraph = page.egraphs[int(tab.input_value("#which")) - 1]
    assert egraph.chains and "ih = pix // 38" in tab.inner_text("#its-line")
    assert_shows(tab, egraph, len(egraph.pictures) - 1)
    expect(tab.locator("#graph")).to_be_in_viewport()
    tab.click("#its-stage")
    expect(tab.locator(f'#diffs [data-stage="{egraph.stage}"]')).to_be_in_viewport()

    tab.get_by_role("button", name="is split at its divisors").first.click()
    assert "for i_a in" in " ".join(tab.locator("#diffs .removed:visible").all_inner_texts())
    assert "for row_a in" in " ".join(tab.locator("#diffs .added:visible").all_inner_texts())


def test_back_and_forward_keep_the_controls_and_the_drawing_together(show):
    page = page_of("im2col")
    tab = show(page.html())
    first = next(each for each in page.egraphs if len(each.pictures) > 1 and each.applied)
    second = next(each for each in page.egraphs if not each.applied)
    tab.select_option("#which", label=first.title)
    tab.locator("#round").fill("0")
    tab.select_option("#which", label=second.title)
    assert tab.is_visible("#unapplied")
    tab.go_back()
    assert_shows(tab, first, 0)
    assert not tab.is_visible("#unapplied")
    tab.go_forward()
    assert_shows(tab, second, len(second.pictures) - 1)
    tab.go_back()
    show("<p>Another page")
    tab.go_back()
    assert_shows(tab, first, 0)
    tab.goto(tab.url.partition("#")[0] + "#egraph=999&round=-4&pin=x&stage=1e9&line=2")
    expect(tab.locator("#status")).to_contain_text("Round 0 of")


def test_a_page_works_in_a_notebook_cell_that_starts_folded(show):
    page = view(record(parse_kernel(PRINTS, MARKUP)))
    tab = show(f"<details><summary>cell</summary>{page._repr_html_()}</details>")
    tab.click("summary")
    frame = tab.frame_locator("iframe")
    frame.locator('#code [data-line="3"]').click()
    frame.locator("#graph .root").click()
    expect(frame.locator("#panel h3")).to_contain_text("a root")
    assert MARKUP in frame.locator("#code").inner_text() and not frame.locator("img").count()
