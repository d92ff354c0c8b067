// The viewer of a report. It follows planes.js in one module, and shows the panels of panels.py.

const byId = (id) => document.getElementById(id);
const { panels, limit, ringsNote } = JSON.parse(byId("data").textContent);
const [stage, swipe] = [byId("stage"), byId("swipe")];
const [RIGHT, WRONG] = ["#cbd5e1", "#dc2626"];

let panel, map;
let cell = null; // the labelled and the mapped class of the errors that are shown alone
let rings = [];
let spot = null; // the row and column that were tapped, or reached with the keys
// The scene's pixel at the middle of the stage, and the screen pixels for each of the scene's.
const view = { x: 0, y: 0, scale: 0, isWhole: false };
const chosenLayer = () => byId("layers").querySelector(":checked").value;

function fitted() {
  const [top, left, bottom, right] = panel.area;
  return Math.min(stage.clientWidth / (right - left), stage.clientHeight / (bottom - top));
}

function draw() {
  if (!panel) return;
  const [top, left, bottom, right] = panel.area;
  view.scale = clamp(view.scale, fitted(), Math.max(32, fitted()));
  view.isWhole = view.scale === fitted();
  view.x = clamp(view.x, left, right);
  view.y = clamp(view.y, top, bottom);
  const x = stage.clientWidth / 2 - view.x * view.scale;
  const y = stage.clientHeight / 2 - view.y * view.scale;
  // In shares of the stage, so that a printed page keeps the picture in place.
  const [across, down] = [stage.clientWidth, stage.clientHeight].map((side) => (px) => `${(100 * px) / side}%`);
  for (const sheet of stage.querySelectorAll(".sheet")) {
    const [width, height] = sheet.id === "scene" ? [right - left, bottom - top] : [map.width * map.step, map.height * map.step];
    Object.assign(sheet.style, {
      left: across(x + left * view.scale), width: across(width * view.scale),
      top: down(y + top * view.scale), height: down(height * view.scale),
    });
  }
  stage.style.setProperty("--shape", stage.clientWidth / stage.clientHeight);
  stage.classList.toggle("sharp", view.scale * map.step > 1.5);
  byId("marks").setAttribute("viewBox", [-x, -y, stage.clientWidth, stage.clientHeight].map((n) => n / view.scale));
  const r = 11 / view.scale;
  const ring = ([row, column]) => `M${column + 0.5 - r} ${row + 0.5}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
  byId("rings").setAttribute("d", rings.map(ring).join(""));
  byId("spot").setAttribute("d", spot ? `M${spot[1] - r} ${spot[0]}h${2 * r}m${-r} ${-r}v${2 * r}` : "");
}

function read(place) {
  byId("readout").replaceChildren(...(place ? readout(panel, map, panel.classes, limit, ...place) : []));
}

function mark(place) {
  read((spot = place));
  draw();
}

// Where a place of another panel lies in this one, by Newton's method, or null if it does not.
function samePlace(other, place) {
  if (!other.lattice || !panel.lattice) return `${other.area}` === `${panel.area}` ? place : null;
  const [[east, north], [top, left, bottom, right]] = [onEarth(other, ...place), panel.area];
  let [row, column] = [top, left];
  for (let round = 0; round < 8; round++) {
    const [x, y] = onEarth(panel, row, column), [dx, dy] = [wrapped(east - x), north - y];
    const [[a, c], [b, d]] = [[row + 1, column], [row, column + 1]].map((to) => onEarth(panel, ...to)).map(([u, v]) => [u - x, v - y]);
    [row, column] = [row + (d * dx - b * dy) / (a * d - b * c), column + (a * dy - c * dx) / (a * d - b * c)];
  }
  return row >= top && row < bottom && column >= left && column < right ? [row, column] : null;
}

function fit() {
  const [top, left, bottom, right] = panel.area;
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, scale: 0 });
  draw();
}

function pan(dx, dy) {
  view.x -= dx / view.scale;
  view.y -= dy / view.scale;
  draw();
}

// Keeps still the point that lies (dx, dy) from the middle of the stage.
function zoom(factor, dx = 0, dy = 0) {
  const before = view.scale;
  view.scale = clamp(before * factor, fitted(), Math.max(32, fitted()));
  pan(dx * (1 - view.scale / before), dy * (1 - view.scale / before));
}

function fromMiddle({ clientX, clientY }) {
  const box = stage.getBoundingClientRect();
  return [clientX - box.left - box.width / 2, clientY - box.top - box.height / 2];
}

function swipeTo(percent) {
  const place = clamp(percent, 0, 100);
  stage.style.setProperty("--swipe", `${place}%`);
  swipe.setAttribute("aria-valuenow", Math.round(place));
}

async function unpacked([name, text]) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return [name, new Uint8Array(await new Response(stream).arrayBuffer())];
}

async function open(index) {
  const next = panels[index];
  if (next === panel) return;
  byId("panel").value = index;
  const planes = await Promise.all(Object.entries(next.planes).map(unpacked));
  if (+byId("panel").value !== index) return; // another was chosen meanwhile
  const before = panel;
  panel = next;
  const [top, left, bottom, right] = panel.area;
  map = { top, left, ...panel.map, ...Object.fromEntries(planes) };

  const base = panel.scene ? "Scene" : map.labels ? "Labels" : "";
  byId("scene").hidden = base !== "Scene";
  byId("labels").hidden = base !== "Labels";
  if (base === "Scene") byId("scene").src = panel.scene;
  if (base === "Labels") paintClasses(byId("labels"), map, map.labels, panel.classes.map((each) => each.colour));
  byId("base-name").textContent = base;
  for (const part of [swipe, byId("base-name"), byId("opacity").parentNode]) part.hidden = !base;
  swipeTo(base ? 42 : 0);
  byId("outlines").setAttribute("d", panel.outlines);
  byId("show-outlines").parentNode.hidden = !panel.outlines;
  choose(null);

  const held = { Map: true, Errors: map.labels, Confidence: map.confidence, Novelty: map.novelty };
  for (const input of byId("layers").querySelectorAll("input")) input.parentNode.hidden = !held[input.value];
  const row = (tag, first, ...rest) => element("tr", {}, element("th", {}, ...first), ...rest.map((text) => element(tag, {}, text)));
  byId("legend").replaceChildren(
    row("th", ["Class"], panel.unit, "Share"),
    ...panel.classes.map((each) => row("td", [swatch(each.colour), each.name], each.size, each.share)));
  const size = [bottom - top, right - left].map((side) => side.toLocaleString("en")).join(" × ");
  const scale = map.step > 1 ? `, drawn at 1:${map.step}. Areas count every pixel` : "";
  byId("caption").textContent = [`${panel.title}, ${size} px${scale}.`, ...panel.files].join(" ");
  const middle = before && !view.isWhole && samePlace(before, [view.y, view.x]);
  if (middle) Object.assign(view, { y: middle[0], x: middle[1] });
  else fit();
  mark(spot && samePlace(before, spot));
  showLayer(held[chosenLayer()] ? chosenLayer() : "Map");
  stage.dataset.panel = index;
}

function showLayer(name) {
  byId("layers").querySelector(`[value="${name}"]`).checked = true;
  byId("layer-name").textContent = name;
  stage.classList.toggle("errors", name === "Errors");
  rings = [];
  if (name !== "Errors") chooseCell(null);
  if (name === "Map") {
    paintClasses(byId("map"), map, map.classes, panel.classes.map((each) => each.colour));
    byId("key").replaceChildren();
  } else if (name === "Errors") {
    showErrors();
  } else {
    const scale = scaleOf(name.toLowerCase(), limit);
    paintScale(byId("map"), map, scale);
    byId("key").replaceChildren(scaleKey(scale));
  }
  draw();
}

function showErrors() {
  const verdicts = map.labels.map((labelled, at) => {
    const mapped = map.classes[at];
    if (!labelled || !mapped) return 0;
    if (cell) return labelled === cell[0] + 1 && mapped === cell[1] + 1 ? 1 + (labelled !== mapped) : 0;
    return 1 + (labelled !== mapped);
  });
  paintClasses(byId("map"), map, verdicts, [RIGHT, WRONG]);
  const chips = [[RIGHT, "right"], [WRONG, "wrong"]].map(([colour, text]) => element("span", {}, swatch(colour), text));
  byId("key").replaceChildren(element("p", { className: "chips" }, ...chips));
  if (!cell) return;
  const [labelled, mapped] = cell.map((index) => panel.classes[index].name);
  rings = errorsOf(panel, cell);
  const note = rings.length ? ringsNote : verdicts.some(Boolean) ? "" : "None shows here.";
  byId("key").append(element("p", {}, element("b", {}, `Labelled ${labelled}, mapped as ${mapped}. `), note));
}

const errorsOf = ({ errors }, kind) => errors.filter((error) => `${error.slice(2)}` === `${kind}`);

function choose(row) {
  document.querySelector("tr.chosen")?.classList.remove("chosen");
  row?.classList.add("chosen");
  byId("chosen").setAttribute("d", row?.dataset.path ?? "");
}

function chooseCell(button) {
  document.querySelector(".matrix .chosen")?.classList.remove("chosen");
  button?.classList.add("chosen");
  cell = button?.dataset.cell.split(",").map(Number) ?? null;
}

function reveal() {
  stage.focus({ preventScroll: true });
  stage.scrollIntoView({ block: "nearest" });
}

async function visitLabel(row) {
  await open(+row.dataset.panel);
  choose(row);
  const box = byId("chosen").getBBox();
  const span = Math.max(4 * box.width, 4 * box.height, 120);
  Object.assign(view, { x: box.x + box.width / 2, y: box.y + box.height / 2, scale: stage.clientHeight / span });
  draw();
  reveal();
}

async function visitCell(button) {
  const amount = (each) => errorsOf(each, button.dataset.cell).length;
  await open(panels.indexOf(panels.reduce((best, each) => (amount(each) > amount(best) ? each : best), panel)));
  chooseCell(button);
  swipeTo(0);
  showLayer("Errors");
  fit();
  reveal();
}

function onDrag(target, move) {
  let last;
  target.addEventListener("pointerdown", (event) => {
    if (event.target.closest("button") || (event.pointerType === "touch" && target === stage)) return;
    event.stopPropagation();
    target.setPointerCapture(event.pointerId);
    last = event;
  });
  target.addEventListener("pointermove", (event) => {
    if (!last || !target.hasPointerCapture(event.pointerId)) return;
    move(event, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  });
  target.addEventListener("lostpointercapture", () => (last = null));
}

function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.target !== target || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

// One finger scrolls the page, as it does anywhere else. Two move and zoom the map.
let pinch, wasPinched;
function onTouch(event) {
  const last = pinch;
  pinch = null;
  wasPinched = event.touches.length > 1 || (wasPinched && event.touches.length > 0);
  if (event.touches.length !== 2) return;
  if (event.cancelable) event.preventDefault();
  const [[x1, y1], [x2, y2]] = [...event.touches].map(fromMiddle);
  pinch = { x: (x1 + x2) / 2, y: (y1 + y2) / 2, gap: Math.hypot(x2 - x1, y2 - y1) || 1 };
  if (!last) return;
  zoom(pinch.gap / last.gap, last.x, last.y);
  pan(pinch.x - last.x, pinch.y - last.y);
}
for (const type of ["touchstart", "touchmove", "touchend"]) stage.addEventListener(type, onTouch, { passive: false });

function under(event) {
  const [x, y] = fromMiddle(event).map((gap) => gap / view.scale);
  return [view.y + y, view.x + x];
}
stage.addEventListener("pointermove", (event) => panel && event.pointerType !== "touch" && read(under(event)));
stage.addEventListener("pointerleave", () => read(spot));
stage.addEventListener("pointerup", (event) => event.pointerType === "touch" && event.target === stage && !wasPinched && mark(under(event)));

onDrag(stage, (_, dx, dy) => pan(dx, dy));
const move = (dx, dy) => ({ shiftKey }) => {
  pan(...[dx, dy].map((way) => way * (shiftKey ? view.scale : 60)));
  mark([view.y, view.x]);
};
onKeys(stage, {
  "+": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  Enter: move(0, 0),
  ArrowLeft: move(1, 0),
  ArrowRight: move(-1, 0),
  ArrowUp: move(0, 1),
  ArrowDown: move(0, -1),
});
stage.addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && view.scale <= fitted()) return; // nothing to zoom out: scroll the page
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), ...fromMiddle(event));
}, { passive: false });
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(0.5);
byId("zoom-fit").onclick = fit;

const nudge = (by) => () => swipeTo(+swipe.getAttribute("aria-valuenow") + by);
onDrag(swipe, (event) => swipeTo(50 + (100 * fromMiddle(event)[0]) / stage.clientWidth));
onKeys(swipe, { ArrowLeft: nudge(-5), ArrowRight: nudge(5) });
byId("opacity").oninput = ({ target }) => (byId("overlay").style.opacity = target.value);
byId("show-outlines").onchange = ({ target }) => (byId("outlines").style.display = target.checked ? "" : "none");
byId("layers").onchange = ({ target }) => showLayer(target.value);
byId("panel").append(...panels.map((each, index) => element("option", { value: index }, each.title)));
byId("panel").onchange = ({ target }) => open(+target.value);

for (const row of document.querySelectorAll("tr[data-panel]")) {
  row.onclick = () => visitLabel(row);
  onKeys(row, { Enter: row.onclick });
}
for (const button of document.querySelectorAll("[data-cell]")) button.onclick = () => visitCell(button);
for (const button of document.querySelectorAll("button[data-panel]")) {
  button.onclick = () => open(+button.dataset.panel).then(reveal);
}

new ResizeObserver(() => matchMedia("print").matches || (view.isWhole ? fit() : draw())).observe(stage);
open(0);
