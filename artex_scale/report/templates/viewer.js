"use strict";

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const stage = byId("stage");
const swipe = byId("swipe");
const [width, height, left, top_] = ["width", "height", "left", "top"].map((key) => +stage.dataset[key]);

// The pixel at the middle of the stage, and the screen pixels for each of the scene's.
const view = { x: width / 2, y: height / 2, scale: 0 };
const fitted = () => Math.min(stage.clientWidth / width, stage.clientHeight / height);

function draw() {
  view.scale = clamp(view.scale, fitted(), Math.max(32, fitted()));
  view.x = clamp(view.x, 0, width);
  view.y = clamp(view.y, 0, height);
  const x = stage.clientWidth / 2 - view.x * view.scale;
  const y = stage.clientHeight / 2 - view.y * view.scale;
  stage.style.setProperty("--view", `translate(${x}px, ${y}px) scale(${view.scale})`);
  stage.querySelector("g").setAttribute(
    "transform", `translate(${x} ${y}) scale(${view.scale}) translate(${-left} ${-top_})`);
  byId("marker").setAttribute("r", byId("marker").hasAttribute("cx") ? 26 / view.scale : 0);
  for (const image of stage.querySelectorAll("img")) {
    image.classList.toggle("sharp", view.scale * width > 1.5 * image.naturalWidth);
  }
}

function fit() {
  Object.assign(view, { x: width / 2, y: height / 2, scale: 0 });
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
  view.scale *= factor;
  draw();
  pan(dx * (1 - view.scale / before), dy * (1 - view.scale / before));
}

function swipeTo(percent) {
  const place = clamp(percent, 0, 100);
  stage.style.setProperty("--swipe", `${place}%`);
  swipe.setAttribute("aria-valuenow", Math.round(place));
}

function onDrag(element, move) {
  let last;
  element.addEventListener("pointerdown", (event) => {
    if (event.target.closest("button")) return;
    event.stopPropagation();
    element.setPointerCapture(event.pointerId);
    last = event;
  });
  element.addEventListener("pointermove", (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    move(event, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  });
}

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.target !== element || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

function show(row) {
  const outline = byId(`feature-${row.dataset.number}`);
  const box = outline?.getBBox() ?? { x: +row.dataset.column, y: +row.dataset.row, width: 1, height: 1 };
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  document.querySelectorAll(".chosen").forEach((element) => element.classList.remove("chosen"));
  [row, outline ?? byId("marker")].forEach((element) => element.classList.add("chosen"));
  byId("marker").setAttribute("cx", x);
  byId("marker").setAttribute("cy", y);
  const span = Math.max(4 * box.width, 4 * box.height, 120);
  Object.assign(view, { x: x - left, y: y - top_, scale: stage.clientHeight / span });
  draw();
  stage.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

onDrag(stage, (_, dx, dy) => pan(dx, dy));
onKeys(stage, {
  "+": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  ArrowLeft: () => pan(60, 0),
  ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60),
  ArrowDown: () => pan(0, -60),
});
stage.addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && view.scale <= fitted()) return;  // nothing to zoom out: scroll the page
  event.preventDefault();
  const box = stage.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 400),
    event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2);
}, { passive: false });
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(0.5);
byId("zoom-fit").onclick = fit;

if (swipe) {
  const nudge = (by) => () => swipeTo(+swipe.getAttribute("aria-valuenow") + by);
  onDrag(swipe, (event) =>
    swipeTo(100 * (event.clientX - stage.getBoundingClientRect().left) / stage.clientWidth));
  onKeys(swipe, { ArrowLeft: nudge(-5), ArrowRight: nudge(5) });
  swipeTo(42);
  byId("opacity").oninput = (event) => { byId("overlay").style.opacity = event.target.value; };
}
byId("layers").onchange = ({ target }) => {
  byId("layer-name").textContent = target.value;
  for (const element of document.querySelectorAll("[data-layer]")) {
    element.hidden = element.dataset.layer !== target.value;
  }
};
byId("show-outlines")?.addEventListener("change", (event) =>
  byId("outlines").classList.toggle("off", !event.target.checked));
for (const row of document.querySelectorAll("tr[data-number]")) {
  row.onclick = () => show(row);
  onKeys(row, { Enter: () => show(row) });
}

new ResizeObserver(draw).observe(stage);
addEventListener("load", draw);
