// The labelling page: its panel, its keys, and the server's state, which it follows.

import { element, readout, scaleKey, scaleOf } from "../report/planes.js";
import { Labels, Pen, geometryOf } from "./polygons.js";
import { Rasters, boundsOf } from "./rasters.js";
import { AWAY, Refusal, coalesced, get, send, waiting } from "./server.js";

const byId = (id) => document.getElementById(id);
const chosen = (id) => byId(id).querySelector(":checked").value;
const outline = JSON.parse(byId("outline").textContent);

let state = { tick: -1, classes: [], model: null, disputes: [], read: 0 };
let frame = outline.frames[outline.start]; // the date that is shown
let scene = null; // its area and bands
let shownAt = Date.now();
let className = null; // of the next polygon
let unsaved = 0; // edits on their way to the file
let editedAt = -1; // the tick from which the state includes them
let refusal = ""; // why the last edit was not saved
let labelsShown = null; // the scene and the revision of the file that the labels on screen are of
let [isSaving, wasSaved, isPressing, isTabbing] = [false, false, false, false];
let [points, turn, isFound] = [[], 0, false]; // those of a sample, which is on show, and whether its place is known
let visit = null; // the suggested place or disputed label on show, as {text, key}
let suggestions = { places: [] };
const opacities = { Map: 0.5, Confidence: 0.85, Novelty: 0.85, Scene: 0 };
const visited = new Set(); // the keys of disputed labels

const colourOf = (name) => state.classes.find((each) => each.name === name)?.colour ?? state.start?.colours[name] ?? "#888888";

const leaflet = L.map("map", {
  crs: L.extend({}, L.CRS.Simple, { transformation: L.transformation(1, 0, 1, 0) }),
  attributionControl: false, boxZoom: false, minZoom: -10, maxZoom: 5, inertia: false, keyboard: false, fadeAnimation: false,
}).setView([0, 0], 0);
const target = L.rectangle([[0, 0], [1, 1]], { interactive: false, color: "#ffe14d", weight: 2, fill: false });
const ring = L.circleMarker([0, 0], { ...target.options, radius: 24 }); // a pixel alone is hard to find
if (outline.isSample) target.on({ add: () => ring.setLatLng(target.getCenter()).addTo(leaflet), remove: () => ring.remove() });

const shown = () => ({
  number: frame.scene, scene, colourOf, model: state.model ?? state.start, read: state.read, layer: chosen("layer"),
  bands: byId("bands").value, despeckle: byId("despeckle").checked,
});
const rasters = new Rasters(leaflet, shown, showActivity, complain);
const pen = new Pen(leaflet, addLabel);
const labels = new Labels(leaflet, {
  colourOf,
  canSelect: () => chosen("tool") === "Select",
  onSelect: showPanel,
  onReshape: (layer) => changeLabel(layer, { geometry: geometryOf(layer) }),
});

// Edits

let queue = Promise.resolve();

// Sends edits in the order in which they were made. `request` is called when its turn comes, and
// gives the method, path and body. An edit's name lets the server tell when it comes again.
function edit(request, onSaved) {
  [unsaved, refusal, labelsShown, visit] = [unsaved + 1, "", null, null];
  showPanel();
  queue = queue.then(async () => {
    const [method, path, body] = request();
    const answer = await send(method, path, { edit: crypto.randomUUID(), scene: frame.scene }, body);
    const [was, name] = answer.renamed ?? [];
    if (className === was) className = name;
    for (const { label } of labels.all) if (label.name === was) label.name = name;
    editedAt = answer.tick;
    Promise.resolve(onSaved?.(answer)).catch(complain);
  }).catch((error) => {
    refusal = `An edit was not saved. ${error.message}`;
    complain(error);
  }).finally(() => {
    unsaved--;
    showPanel();
    loadLabels();
  });
}

function addLabel(polygon) {
  const body = { scene: frame.scene, geometry: geometryOf(polygon) };
  labels.add(Object.assign(polygon, { isOurs: true }), { name: className });
  edit(() => ["POST", "features", { ...body, name: polygon.label.name }], ({ key }) => (polygon.label.key = key));
}

function changeLabel(layer, change) {
  const body = { scene: frame.scene, ...change };
  labels.style(Object.assign(layer, { isOurs: true }));
  edit(() => ["PATCH", `features/${layer.label.key}`, body], ({ key }) => (layer.label.key = key));
}

function deleteLabel() {
  if (outline.isSample) return answerPoint("");
  const layer = labels.selected;
  if (!layer) return;
  labels.remove(layer);
  edit(() => ["DELETE", `features/${layer.label.key}`]);
}

function chooseClass(name) {
  if (name === undefined) return;
  if (outline.isSample) return answerPoint(name);
  className = name;
  if (labels.selected && labels.selected.label.name !== name) changeLabel(labels.selected, { name });
  else if (!labels.selected) choose("tool", "Draw");
  showPanel();
}

const changeClass = ({ name }, change) => edit(() => ["POST", "classes", { name, new_name: name, ...change }]);

// The view goes to what is undone or redone, unless that is in it.
async function showReverted(where) {
  if (!where.place) return;
  if (outline.isSample) {
    ({ points } = await get(`scenes/${frame.scene}/features`));
    return showPoint(points.findIndex(({ key }) => key === where.key));
  }
  await showScene(where.scene);
  if (!leaflet.getBounds().contains(where.place)) setView(where.place, leaflet.getZoom());
}

const undo = () => (pen.corners.length ? pen.dropCorner() : edit(() => ["POST", "undo"], showReverted));
const redo = () => edit(() => ["POST", "redo"], showReverted);

async function save() {
  isSaving = true;
  showPanel();
  await queue;
  await send("POST", "model").then(() => (wasSaved = true), complain);
  isSaving = false;
  showPanel();
}

// Following the server

// Labels that are being changed stay as they are, and `follow` asks for them again.
async function fetchLabels() {
  const [number, since] = [frame.scene, editedAt], file = await get(`scenes/${number}/features`);
  if (number !== frame.scene || since !== editedAt || unsaved || (isPressing && labels.selected)) return;
  [points, labelsShown] = [file.points, `${number} ${file.revision}`];
  labels.show(file.features);
  showPanel();
  loadProblems();
}
const loadLabels = coalesced(fetchLabels, complain);
const loadProblems = coalesced(async () => {
  labels.problems = await get(`scenes/${frame.scene}/problems`);
  labels.restyle();
  showPanel();
}, complain);

async function follow() {
  for (;;) {
    try {
      const [before, number] = [state, frame.scene];
      const news = await get(`scenes/${number}/state`, { after: state.tick });
      if (number !== frame.scene) continue;
      state = { ...state, unreadable: null, ...news };
      if (labelsShown !== `${number} ${state.revision}` && !unsaved) loadLabels();
      if (JSON.stringify(state.classes) !== JSON.stringify(before.classes)) {
        labels.restyle();
        rasters.paint();
      }
      showPanel();
      rasters.refresh();
    } catch (error) {
      complain(error);
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

let noticeTimer;
function complain(error) {
  if (!(error instanceof Refusal)) return reportError(error);
  setText("notice", error.message);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setText("notice", ""), 8000);
}

// A sample's points are shown one at a time, since even their spacing tells of the strata.

function showPoint(index) {
  turn = (index + points.length) % points.length;
  return markPoint(true);
}

async function markPoint(mayMove) {
  const point = points[turn];
  target.remove();
  isFound = false;
  const where = await get(`features/${point.key}`, { scene: frame.scene });
  if (point.key !== points[turn].key) return; // another was chosen meanwhile
  if (where.place && mayMove) await showScene(where.scene);
  if (where.scene === frame.scene) {
    const [top, left] = where.place.map(Math.floor);
    target.setBounds(boundsOf([top, left, top + 1, left + 1])).addTo(leaflet);
    if (mayMove) setView(where.place, leaflet.getZoom() < 1 ? 2 : leaflet.getZoom());
  }
  isFound = true;
  showPanel();
}

// The next point with no class, or else this one.
const nextEmpty = (from) => from + Math.max([...points.slice(from), ...points].findIndex(({ name }) => !name), 0);

function answerPoint(name) {
  const point = points[turn];
  if (unsaved || !leaflet.hasLayer(target)) return; // it must have been seen
  edit(() => ["PATCH", `features/${point.key}`, { scene: frame.scene, name }], ({ key }) => {
    Object.assign(point, { key, name });
    if (name) return showPoint(nextEmpty(turn));
  });
}

// The panel

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // or a screen reader would repeat it
}

function showClasses() {
  const active = outline.isSample ? points[turn]?.name : labels.selected ? labels.selected.label.name : className;
  const signature = JSON.stringify([state.classes, active]);
  if (byId("classes").dataset.signature === signature) return;
  byId("classes").dataset.signature = signature;
  const buttons = () => [...byId("classes").querySelectorAll("button, input")];
  const focused = buttons().indexOf(document.activeElement);
  byId("classes").replaceChildren(...state.classes.map((each, index) => {
    const rename = () => {
      const name = prompt("A new name. Give another class's to merge the two.", each.name);
      if (name) changeClass(each, { new_name: name });
    };
    const button = element("button", { className: "choose", onclick: () => chooseClass(each.name) }, each.name);
    button.setAttribute("aria-pressed", each.name === active);
    const onchange = ({ target }) => changeClass(each, { colour: target.value });
    return element("li", {},
      element("kbd", {}, index < 9 ? `${index + 1}` : ""),
      element("input", { type: "color", value: each.colour, title: `Colour of ${each.name}`, onchange }),
      button,
      element("small", { title: "Labels" }, `${each.count}`),
      element("button", { className: "rename", title: `Rename ${each.name}`, onclick: rename }, "✎"));
  }));
  buttons()[focused]?.focus();
}

function hint() {
  const layer = chosen("layer"), label = labels.selected?.label;
  if (!className) return outline.isSample ? "Name the classes first, as the map names them." : "Name a class first.";
  if (outline.isSample) return "Choose the class of the ringed pixel, or go on if you cannot tell. Delete takes its class away.";
  if (label) {
    const fault = labels.problems[label.key] ? `It is ${labels.problems[label.key]}. ` : "";
    return `Selected: ${label.title ?? "a new label"}. ${fault}Drag it or its corners, choose another class, or delete it.`;
  }
  if (chosen("tool") === "Select") return "Click a label to change it, and again for one that lies under it.";
  if (layer === "Confidence") return "Pale ground is where the model is unsure. Draw a label there, if you can tell the class.";
  if (layer === "Novelty") return "Yellow and red ground is unlike every class. Draw a label there, in a new class if none fits.";
  return "Click each corner, then the first again or Enter. Or hold Shift and drag. Drag to move about.";
}

function place() {
  if (!points[turn]) return visit?.text ?? "";
  if (!isFound) return "Finding the point…";
  const left = points.filter(({ name }) => !name).length, seen = leaflet.hasLayer(target) ? "" : " is not on this scene";
  return `Point ${turn + 1} of ${points.length}${seen}. ${left ? `${left} left to fill in.` : "All are filled in."}`;
}

function saving() {
  if (unsaved) return waiting.reasons.size ? `Not saved yet: ${unsaved} edit${unsaved > 1 ? "s" : ""}. Keep this page open.` : "Saving…";
  return refusal || (state.unreadable ? "The file cannot be read." : "Every edit is saved.");
}

function status() {
  const { model, training } = state;
  if (state.start && !training) return "This is the built-in map of water. Start from it and correct it, or draw two classes of your own.";
  if (!model) return training ? `${training}…` : state.problem ? "" : "Draw polygons of two classes, and the map appears.";
  if (training) return "A quick draft is shown. Its settings are chosen again when you pause.";
  if (!model.accuracy) return "Draw two or more polygons of each class for a score.";
  return `${model.accuracy} right on held-out labels, with classes weighed equally. The map will err more at boundaries.`;
}

function showPanel() {
  const isCurrent = !unsaved && state.tick >= editedAt;
  if (isCurrent && !state.classes.some((each) => each.name === className)) className = state.classes[0]?.name ?? null;
  const { model, disputes, canUndo, canRedo, isSaved } = state, reasons = [...waiting.reasons.values()];
  if (visit?.key && visit.key !== labels.selected?.label.key) visit = null;
  if (!visit && !outline.isSample) target.remove();
  for (const part of document.querySelectorAll("aside section, #map, nav, footer")) part.inert = reasons.includes(AWAY);
  showClasses();
  const colour = chosen("tool") === "Draw" && className && !outline.isSample ? colourOf(className) : null;
  if (colour !== pen.colour) pen.use(colour);
  const usable = {
    undo: canUndo, redo: canRedo, delete: labels.selected || points[turn]?.name, suggested: model, disputed: disputes.length,
    save: model && !isSaving, earlier: frame !== outline.frames[0], later: frame !== outline.frames.at(-1),
  };
  for (const [id, isUsable] of Object.entries(usable)) byId(id).disabled = !isUsable;
  byId("adopt").hidden = !state.start || unsaved > 0;
  setText("file", saving());
  byId("file").classList.toggle("error", Boolean(refusal || (unsaved && reasons.length)));
  setText("place", place());
  setText("hint", hint());
  setText("status", status());
  setText("disputed", disputes.length ? `Disputed (${disputes.length})` : "Disputed label");
  setText("problem", reasons[0] ?? state.unreadable ?? state.problem ?? "");
  setText("save", isSaving ? "Training and saving…" : "Save the model");
  setText("saved-note", `Saved as ${outline.model}${isSaved ? "." : ", before your last edits."}`);
  byId("saved").hidden = !(wasSaved || isSaved) || isSaving;
  const layer = chosen("layer").toLowerCase(), { limit } = shown().model ?? {}, key = `${layer} ${limit}`;
  if (byId("key").dataset.key !== key) {
    byId("key").dataset.key = key;
    byId("key").replaceChildren(...(["confidence", "novelty"].includes(layer) ? [scaleKey(scaleOf(layer, limit))] : []));
  }
  showActivity();
}

const percent = (fraction) => `${Math.floor(100 * fraction)}%`;

// A zip gives no pixel, and no share, until it is unpacked.
function reading() {
  if (state.read > 0 && state.read < 1) return `Reading the scene, ${percent(state.read)}.`;
  return `Opening the scene, ${Math.round((Date.now() - shownAt) / 1000)} s.`;
}

function showActivity() {
  const share = chosen("layer") === "Scene" ? 1 : (rasters.map?.true ?? 1);
  setText("activity", [
    state.read < 1 || (!rasters.held.scene && rasters.waiting) ? reading() : "",
    share < 1 ? `A rough preview, with ${percent(share)} truly mapped. Zoom in for the true map at once.` : "",
  ].join(" ").trim());
}

function choose(id, value) {
  byId(id).querySelector(`[value="${value}"]`).checked = true;
  byId(id).onchange();
}

// Dates and places

async function showFrame(index) {
  const next = outline.frames[index];
  if (!next) return;
  byId("frame").value = index;
  const facts = next.scene === frame.scene && scene ? scene : await get(`scenes/${next.scene}`);
  if (+byId("frame").value !== index) return; // another was chosen meanwhile
  const [before, view] = [scene, scene && { middle: leaflet.getCenter(), zoom: leaflet.getZoom() }];
  const same = before && facts !== before && (await get(`scenes/${next.scene}/place`, {
    scene: frame.scene, row: view.middle.lat, column: view.middle.lng,
  }));
  if (+byId("frame").value !== index) return;
  [frame, scene, shownAt] = [next, facts, Date.now()];

  const names = frame.bands.map((band) => scene.bands[band]), choice = byId("bands").selectedIndex;
  const choices = frame.bands.map((band, at) => element("option", { value: band }, names[at]));
  const colour = element("option", { value: frame.bands.slice(0, 3) }, `${names.slice(0, 3).join(", ")} in colour`);
  byId("bands").replaceChildren(...choices, ...(names.length > 1 ? [colour] : []));
  byId("bands").selectedIndex = Math.min(Math.max(choice, 0), byId("bands").length - 1);
  if (scene !== before) {
    rasters.reset({ keepPictures: same?.isSameGrid });
    labels.show([]);
    pen.cancel();
    [visit, labelsShown] = [null, null];
    if (same?.place) setView(same.place, view.zoom);
    else fit();
    await fetchLabels();
  }
  showPanel();
  rasters.refresh();
  remember();
}

const showScene = (number) => number === frame.scene || showFrame(outline.frames.findIndex((each) => each.scene === number));

// To the frame of the list, or to the next day's that shows the same ground.
async function step(direction) {
  const { lat, lng } = leaflet.getCenter(), index = outline.frames.indexOf(frame);
  await showFrame(direction ? await get(`frames/${index}/${direction}`, { row: lat, column: lng }) : +byId("frame").value);
  if (outline.isSample) await markPoint(false);
}

// With any zoom, though the wheel and the buttons keep to whole ones.
function setView(middle, zoom) {
  leaflet.options.zoomSnap = 0;
  leaflet.setView(middle, zoom, { animate: false });
  leaflet.options.zoomSnap = 1;
}

function fit() {
  const [top, left, bottom, right] = scene.area, { x, y } = leaflet.getSize();
  setView(boundsOf(scene.area).getCenter(), Math.log2(Math.min(x / (right - left), y / (bottom - top))));
}

function goTo(bounds) {
  setView(bounds.getCenter(), Math.max(Math.min(leaflet.getBoundsZoom(bounds.pad(2)), 2), -1));
}

// The address keeps the view, so that a reload returns to it.
function remember() {
  const { lat, lng } = leaflet.getCenter(), index = outline.frames.indexOf(frame);
  history.replaceState(null, "", `#${index}/${+leaflet.getZoom().toFixed(3)}/${lat.toFixed(1)}/${lng.toFixed(1)}`);
}

async function recall() {
  const [index, zoom, row, column] = location.hash.slice(1).split("/").map(Number);
  await showFrame(location.hash && index in outline.frames ? index : outline.start);
  if ([zoom, row, column].every(Number.isFinite)) setView([row, column], zoom);
  if (outline.isSample) await showPoint(nextEmpty(0));
}

async function nextSuggestion() {
  const source = `${frame.scene} ${state.revision}`;
  if (suggestions.source !== source || !suggestions.places.length) {
    showPanel((visit = { text: "Searching…" }));
    suggestions = { source, places: await get(`scenes/${frame.scene}/suggestions`).finally(() => (visit = null)) };
    if (!source.startsWith(`${frame.scene} `)) return;
  }
  const found = suggestions.places.shift();
  visit = { text: found ? `The model is unsure here: ${found.reason}. Label it if you can tell.` : "No unlabelled place is left." };
  choose("tool", "Draw");
  if (found) goTo(target.setBounds(boundsOf(found.window)).addTo(leaflet).getBounds());
}

async function nextDispute() {
  if (state.disputes.every((each) => visited.has(each.key))) visited.clear();
  const { key, labelled_as, mapped_as, share } = state.disputes.find((each) => !visited.has(each.key));
  visited.add(key);
  await showScene((await get(`features/${key}`, { scene: frame.scene })).scene);
  const layer = labels.find(key);
  if (!layer) return;
  choose("tool", "Select");
  target.remove();
  const text = `This label is ${labelled_as}, but a model that had not seen it disputes ${Math.round(100 * share)}% ` +
    `of it, mostly as ${mapped_as}. Hold Space to see the ground.`;
  visit = { key, text };
  labels.select(layer);
  goTo(layer.getBounds?.() ?? L.latLngBounds([layer.getLatLng()]));
}

const ruler = Object.assign(L.control({ position: "bottomright" }), { onAdd: () => element("div", { className: "ruler" }) });
ruler.addTo(leaflet);

function showRuler() {
  const size = (scene.pixelSize ?? 1) / 2 ** leaflet.getZoom(), power = 10 ** Math.floor(Math.log10(130 * size));
  const length = power * [5, 2, 1].find((factor) => factor * power <= 130 * size);
  const text = !scene.pixelSize ? `${length} px` : length < 1000 ? `${length} m` : `${length / 1000} km`;
  Object.assign(ruler.getContainer(), { textContent: text }).style.width = `${length / size}px`;
}

// Controls

const clicks = {
  undo, redo, save, fit,
  delete: deleteLabel,
  earlier: () => step("earlier"),
  later: () => step("later"),
  adopt: () => edit(() => ["POST", "start", {}]),
  suggested: nextSuggestion,
  disputed: nextDispute,
  previous: () => unsaved || showPoint(turn - 1),
  next: () => unsaved || showPoint(turn + 1),
  copy: () => navigator.clipboard.writeText(outline.command),
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = () => Promise.resolve(action()).catch(complain);
for (const id of ["earlier", "later"]) byId(id).hidden = outline.frames.length === 1;
byId("frame").onchange = () => step().catch(complain);
byId("bands").onchange = byId("despeckle").onchange = () => rasters.refresh();
byId("opacity").oninput = () => rasters.overlay.setOpacity((opacities[chosen("layer")] = byId("opacity").value));
byId("tool").onchange = () => labels.select(null);
byId("layer").onchange = () => {
  byId("opacity").value = opacities[chosen("layer")];
  byId("opacity").oninput();
  rasters.paint();
  rasters.refresh();
  showPanel();
};
byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  const name = byId("class-name").value;
  edit(() => ["POST", "classes", { name }]);
  if (!outline.isSample) chooseClass(name);
  byId("new-class").reset();
  leaflet.getContainer().focus();
};

leaflet.on("moveend", () => {
  if (!scene) return;
  showRuler();
  remember();
});
leaflet.on("mousemove", ({ latlng }) => {
  const { map } = rasters, classes = map?.names.map((name) => ({ name, colour: colourOf(name) })) ?? [];
  if (scene) byId("readout").replaceChildren(...readout(scene, map, classes, map?.limit, latlng.lat, latlng.lng));
});
leaflet.on("mouseout", () => byId("readout").replaceChildren());

const press = (id) => () => byId(id).checkVisibility() && byId(id).click();
const pan = (x, y) => () => leaflet.panBy([80 * x, 80 * y], { animate: false });
const peek = (isHeld) => byId("map").classList.toggle("peeking", isHeld);
const keys = {
  d: () => choose("tool", "Draw"), s: () => choose("tool", "Select"),
  m: () => choose("layer", "Map"), c: () => choose("layer", "Confidence"), n: () => choose("layer", "Novelty"),
  g: press("suggested"), x: press("disputed"), f: fit,
  "[": press("earlier"), "]": press("later"), ",": press("previous"), ".": press("next"),
  arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1),
  "+": () => leaflet.zoomIn(), "=": () => leaflet.zoomIn(), "-": () => leaflet.zoomOut(),
  enter: () => pen.finish(),
  escape: () => (pen.corners.length ? pen.cancel() : labels.select(null)),
  backspace: () => (pen.corners.length ? pen.dropCorner() : deleteLabel()),
  delete: deleteLabel,
  " ": () => peek(true),
};

// Keys are the page's wherever a click has left the focus. A control that was reached with Tab
// keeps those that work it.
function onKey(event) {
  const key = event.key.toLowerCase(), isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
  isTabbing ||= key === "tab";
  if (key === " ") peek(false);
  const isWorking = isTabbing && /^( |enter|arrow.*)$/.test(key) && event.target.matches("button, input, select, a");
  const action = isCommand
    ? { z: event.shiftKey ? redo : undo, y: redo }[key]
    : /^[1-9]$/.test(key) ? () => chooseClass(state.classes[key - 1]?.name) : keys[key];
  if (!action || isWorking || event.target.id === "class-name" || byId("map").inert) return;
  event.preventDefault();
  if (event.type === "keydown" && !(event.repeat && /^\d$/.test(key))) action();
}
for (const type of ["keydown", "keyup"]) addEventListener(type, onKey);
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, ({ buttons }) => {
    isPressing = buttons > 0;
    isTabbing &&= !isPressing;
  }, { capture: true });
}
addEventListener("blur", () => peek(false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("hashchange", () => recall().catch(complain));
new ResizeObserver(() => leaflet.invalidateSize({ pan: false })).observe(byId("map"));

waiting.onChange = showPanel;
byId("opacity").oninput();
recall().catch(complain);
follow();
