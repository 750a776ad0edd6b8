// The controls. What is shown follows from one state, which the address holds, so Back, Forward and links all work.

const { egraphs, more } = JSON.parse(byId("data").textContent);
const every = (selector) => [...document.querySelectorAll(selector)];
const counted = (number, noun, ending = "s") => `${figure(number)} ${noun}${number === 1 ? "" : ending}`;
const stageButtons = every("#stage-list button");
const ROUNDS = {
  start: "as read",
  rules: "after the rules",
  conditions: "after simplifying under conditions",
  late: "after the late rules",
};

let state = {}; // line, stage, egraph, round and pin: numbers, of which any may be missing or out of range

function go(changes, { remembered = true } = {}) {
  const wanted = Object.entries({ ...state, ...changes }).filter(([, value]) => value !== null);
  const address = new URL(`#${new URLSearchParams(wanted)}`, location.href);
  show(Object.fromEntries(wanted));
  if (remembered) location.assign(address);
  else location.replace(address);
}

function showAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))].map(([name, value]) => [name, Number(value)]);
  const wanted = Object.fromEntries(given.filter(([, value]) => Number.isInteger(value)));
  if (!drawing.picture || JSON.stringify(wanted) !== JSON.stringify(state)) show(wanted);
}

function show(wanted) {
  state = wanted;
  if (stageButtons.length) showStage();
  if (egraphs.length) showEGraph();
}

const saving = (egraph) => (egraph.applied ? egraph.cost_before - egraph.pictures.at(-1).round.cost : -1);
const best = (some) => some.reduce((a, b) => (saving(b) > saving(a) ? b : a));
const numberOf = (egraph) => egraphs.indexOf(egraph) + 1;
const ofLine = (line) => egraphs.filter((egraph) => egraph.lines.includes(line));
const choice = (egraph) => ({ egraph: numberOf(egraph), stage: egraph.stage, round: null, pin: null });

function visit(section, control) {
  byId(section).scrollIntoView();
  control.focus({ preventScroll: true });
}

// Stages

function showStage() {
  const isNoted = (button) => button.querySelector(".note");
  const current = stageButtons.find((button) => Number(button.dataset.stage) === state.stage);
  const { stage } = (current ?? stageButtons.find(isNoted) ?? stageButtons.at(-1)).dataset;
  stageButtons.forEach((button) => button.setAttribute("aria-current", button.dataset.stage === stage));
  const list = byId("stage-list"), { offsetTop: top, offsetHeight: height } = list.querySelector("[aria-current=true]");
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + height - list.clientHeight));
  every("#diffs > div").forEach((diff) => (diff.hidden = diff.dataset.stage !== stage));
  const links = byId("stage-egraphs"), own = egraphs.filter((egraph) => egraph.stage === Number(stage));
  links.replaceChildren();
  if (own.length) add(links, "span", { class: "note" }, "Its e-graphs:");
  for (const egraph of own) {
    add(links, "button", {}, egraph.title.split(" · ")[0]).onclick = () => {
      go({ ...choice(egraph), line: null });
      visit("egraph", byId("which"));
    };
  }
}

// E-graphs

let shown = null;

function showEGraph() {
  const isFiltered = ofLine(state.line).length > 0, offered = isFiltered ? ofLine(state.line) : egraphs;
  const egraph = offered.find((each) => numberOf(each) === state.egraph) ?? best(offered);
  byId("which").replaceChildren(...offered.map((each) => new Option(each.title, numberOf(each))));
  byId("which").value = numberOf(egraph);
  Object.assign(byId("all-lines"), { hidden: !isFiltered, textContent: `Only line ${state.line} ×` });
  byId("its-stage").hidden = egraph.stage === null;
  byId("unapplied").hidden = egraph.applied;
  every("#steps > div").forEach((steps, at) => (steps.hidden = egraphs[at] !== egraph));
  showLines(egraph, isFiltered ? state.line : egraph.lines[0]);
  if (egraph !== shown) {
    const tallest = Math.max(...egraph.pictures.map((picture) => picture.height));
    canvas.parentElement.style.setProperty("--height", `clamp(300px, ${tallest * 1.2}px, 72vh)`);
    drawing.fitted = true;
  }
  shown = egraph;
  showRound(egraph);
}

function showLines(egraph, cited) {
  byId("its-line").replaceChildren();
  for (const row of every("#code [data-line]")) {
    const line = Number(row.dataset.line);
    row.classList.toggle("current", line === cited);
    if (line === cited) add(byId("its-line"), "div", { class: "row" }).append(...row.cloneNode(true).children);
  }
}

function showRound(egraph) {
  const { pictures } = egraph, last = pictures.length - 1, now = Math.max(0, Math.min(state.round ?? last, last));
  const picture = pictures[now], { stage, nodes, classes, cost } = picture.round;
  Object.assign(byId("round"), { max: last, value: now });
  // A disabled button would drop the keyboard's focus.
  byId("back").setAttribute("aria-disabled", now === 0);
  byId("forward").setAttribute("aria-disabled", now === last);
  byId("status").textContent =
    `Round ${now} of ${last}, ${ROUNDS[stage]}: ${counted(nodes, "node")}, ${counted(classes, "class", "es")}, ` +
    `cost ${figure(cost)}${egraph.applied ? "" : ", not applied"}`;

  const hidden = picture.boxes.reduce((sum, box) => sum + box.more, 0);
  const omitted = [picture.more && counted(picture.more, "class", "es"), hidden && `${counted(hidden, "node")} of these`];
  const partial = omitted.filter(Boolean).join(", and ");
  byId("partial").textContent = partial && `Only part is drawn. Left out: ${partial}${hidden ? " classes" : ""}.`;

  showUnreached(picture);

  const rounds = pictures.map((each) => each.round);
  drawChart(byId("growth"), rounds, ["nodes", "classes"], now, goToRound);
  drawChart(byId("cost"), rounds, ["cost"], now, goToRound, egraph.cost_before);
  const where = Object.entries(egraph.where).map(([name, meaning]) => `where ${name} = ${meaning}`);
  byId("values").replaceChildren();
  if (egraphs.length > 1 || egraph.stage !== null || where.length) addValues("what came in", [...egraph.given, ...where]);
  addValues(`extracted after round ${now}`, picture.result.split("\n"));
  if (picture !== drawing.picture) drawGraph(picture);
  showPinned(state.pin);
}

function showUnreached({ unreached, equalities }) {
  const found = equalities.length ? `. Open for the equalities in ${equalities.length} of them` : "";
  byId("unreached").hidden = !unreached;
  byId("unreached").firstChild.textContent = `No root leads to ${counted(unreached, "other class", "es")}${found}`;
  byId("equalities").replaceChildren();
  for (const forms of equalities) {
    const row = add(byId("equalities"), "p");
    forms.forEach(([text, isNew], at) => {
      if (at) row.append(" = ");
      add(row, "code", { class: flags({ member: true, new: isNew }) }, text);
    });
  }
}

function addValues(caption, values) {
  const pane = add(byId("values"), "figure");
  add(pane, "figcaption", {}, caption);
  const rows = add(pane, "div", { class: "listing" });
  for (const value of values) {
    const row = add(rows, "div", { class: "row" });
    add(row, "i", {}, value.startsWith("where ") ? "" : rows.children.length);
    add(row, "code", {}, value);
  }
}

function goToRound(wanted) {
  go({ round: Math.max(0, Math.min(wanted, shown.pictures.length - 1)) }, { remembered: false });
}

function setUpEGraphs() {
  byId("picker").hidden = egraphs.length + more < 2 && !stageButtons.length;
  byId("others").textContent = more ? `${figure(more)} more, which saved less, are left out` : "";
  byId("which").onchange = () => go(choice(egraphs[byId("which").value - 1]));
  byId("all-lines").onclick = () => {
    go({ egraph: numberOf(shown), line: null });
    byId("which").focus();
  };
  byId("its-stage").onclick = () => {
    go({ stage: shown.stage });
    visit("stages", document.querySelector("#stage-list [aria-current=true]"));
  };
  const move = (by) => () => goToRound(byId("round").valueAsNumber + by);
  byId("round").oninput = move(0);
  byId("back").onclick = move(-1);
  byId("forward").onclick = move(1);
  for (const row of every("button[data-line]")) {
    row.onclick = () => {
      const line = Number(row.dataset.line);
      go({ line, ...choice(best(ofLine(line))) });
      visit("egraph", byId("which"));
    };
  }
  setUpGraph((pin) => pin !== (state.pin ?? null) && go({ pin }));
  window.onresize = () => {
    showRound(shown);
    rescale();
  };
}

// Rules

function setUpSorting(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) {
    const numeric = heading.className === "number", text = (row) => row.cells[heading.cellIndex].textContent;
    const size = (row) => Number(text(row).replaceAll(",", ""));
    const ascending = numeric ? (a, b) => size(a) - size(b) : (a, b) => text(a).localeCompare(text(b));
    heading.onclick = () => {
      const down = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort(down ? (a, b) => ascending(b, a) : ascending));
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", down ? "descending" : "ascending");
    };
  }
}

byId("stages").hidden = !stageButtons.length;
byId("egraph").hidden = !egraphs.length;
stageButtons.forEach((button) => (button.onclick = () => go({ stage: Number(button.dataset.stage) })));
if (egraphs.length) setUpEGraphs();
every("#rules table").forEach(setUpSorting);
window.onhashchange = showAddress;
showAddress();
// Emitted code starts with its helpers, and a source file may with anything.
byId("emitted")?.addEventListener("toggle", ({ target }) => {
  const name = document.querySelector("h1").textContent, rows = [...target.querySelectorAll(".row")];
  target.lastChild.scrollTo(0, rows.find((row) => row.textContent.includes(` ${name}(`))?.offsetTop ?? 0);
});
const firstLinked = document.querySelector("button[data-line]");
firstLinked?.parentElement.scrollTo(0, firstLinked.offsetTop - 160);
