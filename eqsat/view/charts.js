// The curves of growth and cost.

const brief = new Intl.NumberFormat("en", { notation: "compact" }).format;

// A round number that is at least this one, and whose half is whole.
function ceiling(number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(number, 2)));
  return power * [2, 4, 6, 8, 10].find((step) => step * power >= number);
}

function drawChart(svg, rounds, names, now, choose, written = 0) {
  // A frame that is hidden, or not laid out yet, has no width.
  const width = Math.max(svg.clientWidth, 200), height = 120, left = 44, top = 10, bottom = height - 22;
  const most = ceiling(Math.max(written, ...rounds.flatMap((round) => names.map((name) => round[name]))));
  const step = (width - left) / rounds.length;
  const x = (number) => left + (number + 0.5) * step, y = (value) => bottom - (value / most) * (bottom - top);
  const level = (value, attributes) => add(svg, "line", { x1: left, x2: width, y1: y(value), y2: y(value), ...attributes });
  svg.replaceChildren();
  add(svg, "rect", { class: "now", x: x(now) - step / 2, y: top, width: step, height: bottom - top });
  for (const value of [0, most / 2, most]) {
    level(value);
    add(svg, "text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, brief(value));
  }
  if (written) {
    level(written, { class: "written" });
    add(svg, "text", { x: width - 4, y: y(written) + 13, "text-anchor": "end" }, `as written: ${figure(written)}`);
  }
  for (let number = 0; number < rounds.length; number += Math.ceil(28 / step)) {
    add(svg, "text", { x: x(number), y: height - 5, "text-anchor": "middle" }, number);
  }
  for (const name of names) {
    const curve = add(svg, "g", { class: name }), points = rounds.map((round, number) => [x(number), y(round[name])]);
    add(curve, "polyline", { points: points.join(" ") });
    points.forEach(([cx, cy], number) => add(curve, "circle", { cx, cy, r: number === now ? 4.5 : 2.5 }));
  }
  svg.onclick = (event) => choose(Math.floor((event.offsetX - left) / step));
}
