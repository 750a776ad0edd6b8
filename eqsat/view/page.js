// The controls, the curves and the sorting of the rule table.

const byId = (id) => document.getElementById(id);
const { egraphs, total } = JSON.parse(byId("data").textContent);
const figure = (number) => number.toLocaleString("en");
const brief = new Intl.NumberFormat("en", { notation: "compact" }).format;
const STAGES = {
  start: "as read",
  rules: "after the rules",
  conditions: "after simplifying under conditions",
  late: "after the late rules",
};

// A round number that is at least this one, and whose half is whole.
function ceiling(number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(number, 2)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= number);
}

function drawChart(svg, rounds, names, now, written = 0) {
  // A frame that is hidden, or not laid out yet, has no width.
  const width = Math.max(svg.clientWidth, 200), height = 150, left = 44, top = 10, bottom = height - 22;
  const most = ceiling(Math.max(written, ...rounds.flatMap((round) => names.map((name) => round[name]))));
  const step = (width - left) / rounds.length;
  const x = (number) => left + (number + 0.5) * step, y = (value) => bottom - (value / most) * (bottom - top);
  const level = (value, attributes) => draw(svg, "line", { x1: left, x2: width, y1: y(value), y2: y(value), ...attributes });
  svg.replaceChildren();
  draw(svg, "rect", { class: "now", x: x(now) - step / 2, y: top, width: step, height: bottom - top });
  for (const value of [0, most / 2, most]) {
    level(value);
    draw(svg, "text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, brief(value));
  }
  if (written) {
    level(written, { class: "written" });
    draw(svg, "text", { x: width - 4, y: y(written) + 13, "text-anchor": "end" }, `as written: ${figure(written)}`);
  }
  for (let number = 0; number < rounds.length; number += Math.ceil(28 / step)) {
    draw(svg, "text", { x: x(number), y: height - 5, "text-anchor": "middle" }, number);
  }
  for (const name of names) {
    const curve = draw(svg, "g", { class: name }), points = rounds.map((round, number) => [x(number), y(round[name])]);
    draw(curve, "polyline", { points: points.join(" ") });
    points.forEach(([cx, cy], number) => draw(curve, "circle", { cx, cy, r: number === now ? 4.5 : 2.5 }));
  }
  svg.onclick = (event) => showRound(Math.floor((event.offsetX - left) / step));
}

function showRound(wanted) {
  const { pictures, cost_before } = egraphs[byId("which").selectedIndex];
  const last = pictures.length - 1, now = Math.max(0, Math.min(wanted, last));
  const picture = pictures[now], { stage, nodes, classes, cost } = picture.round;
  Object.assign(byId("round"), { max: last, value: now });
  byId("back").disabled = now === 0;
  byId("forward").disabled = now === last;
  byId("status").textContent =
    `Round ${now} of ${last}, ${STAGES[stage]}: ${figure(nodes)} nodes, ${figure(classes)} classes, cost ${figure(cost)}`;
  byId("result").textContent = picture.result;

  const hidden = picture.boxes.reduce((sum, box) => sum + box.more, 0);
  const omitted = [picture.more && `${figure(picture.more)} classes`, hidden && `${figure(hidden)} nodes in those drawn`];
  const partial = omitted.filter(Boolean).join(" and ");
  byId("partial").textContent = partial && `Only part of the e-graph is shown: it leaves out ${partial}.`;

  const rounds = pictures.map((each) => each.round);
  drawChart(byId("growth"), rounds, ["nodes", "classes"], now);
  drawChart(byId("cost"), rounds, ["cost"], now, cost_before);
  drawGraph(byId("graph"), picture);
  byId("canvas").classList.toggle("fit", byId("fit").checked);

  const canvas = byId("canvas"), root = canvas.querySelector(".root").getBoundingClientRect();
  canvas.scrollTop += root.top - canvas.getBoundingClientRect().top - (canvas.clientHeight - root.height) / 2;
}

function setUpEGraphs() {
  egraphs.forEach((each) => byId("which").add(new Option(each.title)));
  byId("picker").hidden = total < 2;
  byId("others").textContent =
    total > egraphs.length ? `the ${egraphs.length} of ${figure(total)} e-graphs that saved most` : `${total} e-graphs`;
  const move = (by) => () => showRound(byId("round").valueAsNumber + by);
  byId("round").oninput = byId("fit").onchange = window.onresize = move(0);
  byId("back").onclick = move(-1);
  byId("forward").onclick = move(1);
  byId("which").onchange = () => showRound(Infinity);
  showRound(Infinity);
}

function setUpSorting(table) {
  const headings = [...table.tHead.rows[0].cells];
  for (const heading of headings) {
    const numeric = heading.className === "number", text = (row) => row.cells[heading.cellIndex].textContent;
    const size = (row) => Number(text(row).replaceAll(",", ""));
    heading.onclick = () => {
      const order = numeric ? (a, b) => size(b) - size(a) : (a, b) => text(a).localeCompare(text(b));
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", numeric ? "descending" : "ascending");
    };
  }
}

if (egraphs.length) setUpEGraphs();
else byId("egraph").hidden = true;
document.querySelectorAll("#rules table").forEach(setUpSorting);
