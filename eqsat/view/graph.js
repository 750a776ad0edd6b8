// Lays out one round of an e-graph in columns, roots on the left, and draws it.
"use strict";

const GLYPH = 7.3, ROW = 24, CAPTION = 20, PAD = 6, COLUMN_GAP = 56, BOX_GAP = 14, MARGIN = 18;
const ROWS_WIDTH = 1100;

// Text goes in as a text node, so a label is never read as markup.
function draw(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const flags = (object) => Object.keys(object).filter((name) => object[name]).join(" ");

// Each box goes to the right of all that use it, apart from uses that close a cycle.
function columnsFrom(roots) {
  const order = [], seen = new Set();
  const visit = (box) => {
    if (seen.has(box)) return;
    seen.add(box);
    box.operands.forEach(visit);
    order.unshift(box);
  };
  roots.forEach(visit);
  const columns = [], placed = new Set();
  for (const box of order) {
    placed.add(box);
    (columns[box.column] ??= []).push(box);
    for (const operand of box.operands.filter((each) => !placed.has(each))) {
      operand.column = Math.max(operand.column, box.column + 1);
      operand.users.push(box);
    }
  }
  return columns;
}

// A box stands level with its users, or as near as the boxes above it allow.
function placeColumns(columns) {
  let x = MARGIN;
  for (const column of columns) {
    for (const box of column) {
      const level = box.users.reduce((sum, user) => sum + user.y + user.height / 2, 0) / (box.users.length || 1);
      box.wanted = level - box.height / 2;
    }
    column.sort((a, b) => a.wanted + a.height / 2 - (b.wanted + b.height / 2));
    let free = -Infinity, pushed = 0;
    for (const box of column) {
      Object.assign(box, { x, y: Math.max(free, box.wanted) });
      free = box.y + box.height + BOX_GAP;
      pushed += box.y - box.wanted;
    }
    for (const box of column) box.y -= pushed / column.length;
    x += Math.max(...column.map((box) => box.width)) + COLUMN_GAP;
  }
  const boxes = columns.flat(), top = Math.min(...boxes.map((box) => box.y));
  for (const box of boxes) box.y += MARGIN - top;
}

const extent = (boxes) => ({
  width: Math.max(...boxes.map((box) => box.x + box.width)) + MARGIN,
  height: Math.max(...boxes.map((box) => box.y + box.height)) + MARGIN,
});

// The boxes that no edge leads to from a root go in rows below the rest.
function placeRows(boxes, above) {
  let x = MARGIN, y = above.height + BOX_GAP, bottom = y;
  for (const box of boxes) {
    if (x + box.width > Math.max(above.width, ROWS_WIDTH)) [x, y] = [MARGIN, bottom + BOX_GAP];
    Object.assign(box, { x, y });
    x += box.width + BOX_GAP;
    bottom = Math.max(bottom, y + box.height);
  }
}

function layOut(picture) {
  const boxes = new Map(picture.boxes.map((box) => [box.number, { ...box, column: 0, users: [] }]));
  const every = [...boxes.values()];
  for (const box of every) {
    box.caption = `#${box.number}${box.root ? " root" : ""}${box.more ? `, and ${box.more} more` : ""}`;
    box.width = Math.max(box.caption.length, ...box.nodes.map((node) => node.label.length)) * GLYPH + 4 * PAD;
    box.height = CAPTION + box.nodes.length * ROW + PAD / 2;
    box.operands = box.nodes.flatMap((node) => node.operands.map((number) => boxes.get(number))).filter(Boolean);
  }
  const columns = columnsFrom(every.filter((box) => box.root)), joined = new Set(columns.flat());
  placeColumns(columns);
  placeRows(every.filter((box) => !joined.has(box)), extent([...joined]));
  for (const box of every) box.joined = joined.has(box);
  return boxes;
}

function drawGraph(svg, picture) {
  const boxes = layOut(picture), { width, height } = extent([...boxes.values()]);
  svg.replaceChildren();
  for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` })) {
    svg.setAttribute(name, value);
  }
  svg.style.setProperty("--least", `${width * 0.75}px`);
  const behind = draw(svg, "g"), edges = [];
  for (const box of boxes.values()) {
    const group = draw(svg, "g", { class: flags({ box: true, root: box.root, stray: !box.reached }) });
    draw(group, "rect", { class: "frame", x: box.x, y: box.y, width: box.width, height: box.height, rx: 8 });
    draw(group, "text", { class: "caption", x: box.x + 2 * PAD, y: box.y + 14 }, box.caption);
    box.nodes.forEach((node, row) => {
      const y = box.y + CAPTION + row * ROW;
      const cell = draw(group, "g", { class: flags({ node: true, extracted: node.extracted, new: node.new }) });
      draw(cell, "rect", { x: box.x + PAD, y, width: box.width - 2 * PAD, height: ROW - 4, rx: 4 });
      draw(cell, "text", { x: box.x + 2 * PAD, y: y + 14 }, node.label);
      for (const to of box.joined ? node.operands.map((number) => boxes.get(number)).filter(Boolean) : []) {
        const [x1, y1, x2, y2] = [box.x + box.width, y + 10, to.x, to.y + 10];
        const bend = Math.max(COLUMN_GAP / 2, (x2 - x1) / 2);
        const d = `M${x1},${y1} C${x1 + bend},${y1} ${x2 - bend},${y2} ${x2},${y2}`;
        edges.push({ ends: [box, to], path: draw(behind, "path", { d, class: flags({ extracted: node.extracted }) }) });
      }
    });
    const light = (on) => edges.forEach(({ ends, path }) => path.classList.toggle("lit", on && ends.includes(box)));
    group.onmouseenter = () => light(true);
    group.onmouseleave = () => light(false);
  }
}
