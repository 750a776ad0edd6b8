// Draws one round of an e-graph where Graphviz placed it, and lets the reader zoom, pan and pin.
"use strict";

const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");
const flags = (object) => Object.keys(object).filter((name) => object[name]).join(" ");

// Text goes in as a text node, so a label is never read as markup.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const CAPTION = 20, LINE = 15, PADDING = 10; // as in pictures.py
const LEGIBLE = 0.75, LARGEST = 2.5, ZOOM_STEP = 1.3, CLEARANCE = 50;
const LONGEST_TERM = 600;

const canvas = byId("canvas"), svg = byId("graph");
const drawing = { picture: null, groups: new Map(), paths: [], pinned: null, scale: 1, fitted: true };

const boxOf = (number) => drawing.picture.boxes.find((box) => box.number === number || box.merged.includes(number));
const labelOf = (node) => node.lines.join(" ");
const kindOf = (node) => flags({ extracted: node.extracted, new: node.new });
const across = (from, to) => (number) =>
  [...new Set(drawing.picture.edges.filter((edge) => edge[from] === number).map((edge) => edge[to]))];
const operandsOf = across("source", "target"), usersOf = across("target", "source");
const around = (number) => [number, ...operandsOf(number), ...usersOf(number)];

function drawGraph(picture) {
  Object.assign(drawing, { picture, groups: new Map(), pinned: null });
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto" };
  add(add(svg, "marker", { ...arrow, markerUnits: "userSpaceOnUse" }), "polygon", { points: "0,1 8,4 0,7" });
  drawing.paths = picture.edges.map((edge) => {
    const { extracted } = boxOf(edge.source).nodes[edge.node];
    return add(svg, "path", { d: edge.path, class: flags({ edge: true, extracted }) });
  });
  for (const box of picture.boxes) drawing.groups.set(box.number, drawBox(box));
  makeTabStop(picture.boxes[0].number);
  rescale();
}

function drawBox(box) {
  const group = add(svg, "g", {
    class: flags({ box: true, root: box.root }),
    transform: `translate(${box.x} ${box.y})`,
    role: "button",
    "aria-label": `Class ${box.caption}: ${box.nodes.map(labelOf).join("; ")}`,
    "data-number": box.number,
  });
  add(group, "rect", { class: "frame", width: box.width, height: box.height, rx: 7 });
  add(group, "text", { class: "caption", x: PADDING, y: 14 }, box.caption);
  let y = CAPTION;
  for (const node of box.nodes) {
    const cell = add(group, "g", { class: `node ${kindOf(node)}` });
    add(cell, "rect", { x: 4, y, width: box.width - 8, height: node.height - 4, rx: 4 });
    node.lines.forEach((line, row) => add(cell, "text", { x: PADDING, y: y + (row + 1) * LINE }, line));
    y += node.height;
  }
  group.onpointerenter = () => light("lit", box.number);
  group.onpointerleave = () => light("lit", null);
  return group;
}

// The drawing is one stop for Tab, and the arrows move within it.
function makeTabStop(number) {
  drawing.groups.forEach((group, its) => group.setAttribute("tabindex", its === number ? 0 : -1));
}

function light(name, number) {
  const touches = ({ source, target }) => source === number || target === number;
  drawing.paths.forEach((path, at) => path.classList.toggle(name, touches(drawing.picture.edges[at])));
}

// Pinning

function showPinned(wanted) {
  const box = boxOf(wanted), number = box?.number ?? null, near = box ? around(number) : [];
  const hasMoved = number !== drawing.pinned;
  drawing.pinned = number;
  svg.classList.toggle("pinning", Boolean(box));
  light("near", number);
  drawing.groups.forEach((group, its) => {
    group.classList.toggle("near", near.includes(its));
    group.setAttribute("aria-pressed", its === number);
  });
  const panel = byId("panel"), hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren();
  if (!box) {
    if (wanted) add(panel, "h3", {}, `Class #${wanted} is not drawn in this round`);
    return panel.append(byId("help").content.cloneNode(true));
  }
  describe(panel, box);
  makeTabStop(number);
  if (hadFocus) panel.querySelector("h3").focus({ preventScroll: true });
  if (hasMoved) bringIntoView(box, near.map(boxOf));
}

function describe(panel, box) {
  const terms = writtenOut();
  add(panel, "h3", { tabindex: -1 }, `Class #${box.number}${box.root ? ", a root" : ""}`);
  add(add(panel, "p"), "code", { class: "term" }, terms.get(box.number) ?? "");
  if (box.merged.length) add(panel, "p", { class: "note" }, `It has taken in #${box.merged.join(", #")}.`);
  add(panel, "h4", {}, box.more ? `Nodes, less ${figure(box.more)} that are not drawn` : "Nodes");
  for (const node of box.nodes) addLinked(add(panel, "p", { class: `member ${kindOf(node)}` }), labelOf(node));
  for (const [title, neighbours] of [["Operands", operandsOf(box.number)], ["Used by", usersOf(box.number)]]) {
    if (neighbours.length) add(panel, "h4", {}, title);
    for (const number of neighbours) {
      const row = add(panel, "p", { class: "neighbour" });
      addLinked(row, `#${number}`);
      add(row, "code", {}, ` ${terms.get(number) ?? ""}`);
    }
  }
}

function addLinked(parent, label) {
  const code = add(parent, "code");
  for (const [at, part] of label.split(/#(\d+)/).entries()) {
    if (at % 2 && boxOf(Number(part))) add(code, "button", { "data-number": part }, `#${part}`);
    else code.append(at % 2 ? `#${part}` : part);
  }
}

// For each class, the shortest expression that its drawn nodes spell. A long operand stays a number.
function writtenOut() {
  const terms = new Map(), { boxes } = drawing.picture;
  const isReady = (label) => [...label.matchAll(/#(\d+)/g)].every(([, n]) => terms.has(+n) || !boxOf(+n));
  const operand = (name, number) => {
    const term = terms.get(Number(number));
    return !term || term.length > LONGEST_TERM ? name : term.includes(" ") ? `(${term})` : term;
  };
  for (let size = -1; size < terms.size; ) {
    size = terms.size;
    const found = boxes.filter((box) => !terms.has(box.number)).map((box) => {
      const spelled = box.nodes.map(labelOf).filter(isReady).map((label) => label.replace(/#(\d+)/g, operand));
      return [box.number, spelled.sort((a, b) => a.length - b.length)[0]];
    });
    for (const [number, term] of found) if (term) terms.set(number, term);
  }
  return terms;
}

// Zoom and pan. The canvas scrolls as any other element does, so only the drawing's size is ours.

function fittingScale() {
  const { width, height } = drawing.picture;
  return Math.min(1.2, (canvas.offsetWidth - 2) / width, (canvas.offsetHeight - 2) / height);
}

function rescale() {
  if (drawing.fitted) drawing.scale = Math.max(fittingScale(), 0.01);
  svg.setAttribute("width", drawing.picture.width * drawing.scale);
  svg.setAttribute("height", drawing.picture.height * drawing.scale);
}

function fit() {
  drawing.fitted = true;
  rescale();
}

function middleOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { clientX: x + width / 2, clientY: y + height / 2 };
}

// What is at this point of the screen stays there.
function zoomTo(scale, { clientX, clientY } = middleOf(canvas)) {
  const before = svg.getBoundingClientRect();
  Object.assign(drawing, { scale: Math.max(fittingScale() / 2, Math.min(scale, LARGEST)), fitted: false });
  rescale();
  const after = svg.getBoundingClientRect(), growth = after.width / before.width;
  canvas.scrollBy(after.x + (clientX - before.x) * growth - clientX, after.y + (clientY - before.y) * growth - clientY);
}

// The box becomes legible, with as many of the others in sight as that allows.
function bringIntoView(box, others = [box]) {
  if (drawing.scale < LEGIBLE) zoomTo(LEGIBLE);
  const span = (start, size, scrolled, room) => {
    const ends = (each) => [each[start] * drawing.scale - CLEARANCE, (each[start] + each[size]) * drawing.scale + CLEARANCE];
    const reveal = (at, [low, high]) => Math.min(low, Math.max(at, high - room));
    const every = others.flatMap(ends), low = Math.min(...every), high = Math.max(...every);
    return reveal(high - low <= room ? reveal(scrolled, [low, high]) : (low + high - room) / 2, ends(box));
  };
  canvas.scrollTo(
    span("x", "width", canvas.scrollLeft, canvas.clientWidth),
    span("y", "height", canvas.scrollTop, canvas.clientHeight),
  );
}

function setUpGraph(pin) {
  const numberAt = (event) => Number(event.target.closest("[data-number]")?.dataset.number) || null;
  const toggle = (number) => pin(number === drawing.pinned ? null : number);
  const zoomBy = (factor) => () => zoomTo(drawing.scale * factor);
  const zooms = { "+": zoomBy(ZOOM_STEP), "=": zoomBy(ZOOM_STEP), "-": zoomBy(1 / ZOOM_STEP), 0: fit };
  byId("zoom-in").onclick = zooms["+"];
  byId("zoom-out").onclick = zooms["-"];
  byId("fit").onclick = fit;
  byId("panel").onclick = (event) => numberAt(event) && pin(numberAt(event));

  let dragged = 0;
  canvas.onpointerdown = () => (dragged = 0);
  canvas.onpointermove = (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse") return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    if (dragged > 4) canvas.setPointerCapture(event.pointerId);
    canvas.scrollBy(-event.movementX, -event.movementY);
  };
  canvas.onclick = (event) => dragged <= 4 && toggle(numberAt(event));
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomTo(drawing.scale * Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 120), event);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  canvas.parentElement.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const number = svg.contains(event.target) ? numberAt(event) : null, order = [...drawing.groups.keys()];
    const moveTo = (next) => () => {
      if (!next) return;
      makeTabStop(next);
      drawing.groups.get(next).focus({ preventScroll: true });
      bringIntoView(boxOf(next));
    };
    const other = (each) => each !== number;
    const onClass = {
      ArrowRight: moveTo(operandsOf(number).find(other)),
      ArrowLeft: moveTo(usersOf(number).find(other)),
      ArrowDown: moveTo(order[order.indexOf(number) + 1]),
      ArrowUp: moveTo(order[order.indexOf(number) - 1]),
      Enter: () => toggle(number),
      " ": () => toggle(number),
    };
    const action = { ...zooms, Escape: () => pin(null), ...(number && onClass) }[event.key];
    if (action) event.preventDefault();
    action?.();
  };
}
