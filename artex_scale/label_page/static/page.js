// The labelling page: its panel, its keys, and the server's state, which it follows.

import { element, readout, scaleKey, scaleOf } from "../report/planes.js";
import { Labels, Pen, geometryOf } from "./polygons.js";
import { Rasters, boundsOf } from "./rasters.js";
import { Refusal, Unreachable, coalesced, get, send } from "./server.js";

const byId = (id) => document.getElementById(id);
const chosen = (id) => byId(id).querySelector(":checked").value;
const outline = JSON.parse(byId("outline").textContent);

let state = { tick: -1, classes: [], model: null, read: 0 };
let frame = outline.frames[outline.start]; // the date that is shown
let scene = null; // its area and bands
let shownAt = Date.now();
let className = null; // of the next polygon
let unsaved = 0; // edits on their way to the file
let editedAt = -1; // the tick from which the state includes them
let [isSaving, wasSaved, isStopped] = [false, false, false];
let suggestions = { places: [] };
const opacities = { Map: 0.5, Confidence: 0.85, Novelty: 0.85, Scene: 0 };
const visited = new Set(); // the keys of disputed labels

const colourOf = (name) => state.classes.find((each) => each.name === name)?.colour ?? "#888888";

const leaflet = L.map("map", {
  crs: L.extend({}, L.CRS.Simple, { transformation: L.transformation(1, 0, 1, 0) }),
  attributionControl: false, boxZoom: false, minZoom: -10, maxZoom: 5, inertia: false,
}).setView([0, 0], 0);
const target = L.rectangle([[0, 0], [1, 1]], { interactive: false, color: "#ffe14d", dashArray: "6 4", fill: false });

const shown = () => ({
  number: frame.scene, scene, colourOf, model: state.model, read: state.read, layer: chosen("layer"),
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

// Sends edits in the order in which they were made. `request` is called when its turn comes.
function edit(request, onSaved) {
  unsaved++;
  showPanel();
  const saved = ({ result, tick }) => {
    editedAt = tick;
    onSaved?.(result);
  };
  queue = queue.then(request).then(saved).catch(complain).finally(() => {
    unsaved--;
    showPanel();
    loadLabels();
  });
}

function addLabel(polygon) {
  const body = { scene: frame.scene, name: className, geometry: geometryOf(polygon) };
  labels.add(polygon, { name: className });
  leavePlace();
  edit(() => send("POST", "features", body), (key) => (polygon.label.key = key));
}

// If the server refuses, the layer is left without a key, and so gives way to what the file has.
function changeLabel(layer, change) {
  const body = { scene: frame.scene, ...change };
  const request = () => {
    const { key } = layer.label;
    layer.label = { ...layer.label, key: undefined };
    return send("PATCH", `features/${key}`, body);
  };
  edit(request, (key) => (layer.label.key = key));
}

function deleteLabel() {
  const layer = labels.selected;
  if (!layer) return;
  labels.remove(layer);
  edit(() => send("DELETE", `features/${layer.label.key}`));
}

function chooseClass(name) {
  if (name === undefined) return;
  className = name;
  if (labels.selected && labels.selected.label.name !== name) changeLabel(labels.selected, { name });
  else if (!labels.selected) choose("tool", "Draw");
  showPanel();
}

function changeClass({ name, colour }, change) {
  const body = { name, new_name: name, colour, ...change };
  edit(() => send("POST", "classes", body), (result) => className === name && (className = result));
}

const undo = () => (pen.corners.length ? pen.dropCorner() : edit(() => send("POST", "undo")));
const redo = () => edit(() => send("POST", "redo"));

async function save() {
  isSaving = true;
  showPanel();
  await queue;
  await send("POST", "model").then(() => (wasSaved = true), complain);
  isSaving = false;
  showPanel();
  byId("saved").scrollIntoView({ block: "nearest" });
}

// Following the server

async function fetchLabels() {
  const number = frame.scene, { features } = await get(`scenes/${number}/features`);
  if (number === frame.scene && !unsaved && !labels.isDragging) labels.show(features);
}
const loadLabels = coalesced(fetchLabels, complain);

async function follow() {
  for (;;) {
    try {
      const [before, number] = [state, frame.scene];
      const news = await get(`scenes/${number}/state`, { after: state.tick });
      if (number !== frame.scene) continue;
      state = { ...state, unreadable: null, ...news };
      if (isStopped) return location.reload(); // as when a tunnel comes back
      if (state.revision !== before.revision) loadLabels();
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
  if (!(error instanceof Refusal || error instanceof Unreachable)) return reportError(error);
  isStopped ||= error instanceof Unreachable;
  document.body.classList.toggle("stopped", isStopped);
  for (const part of document.querySelectorAll("aside, #map, nav")) part.inert = isStopped;
  const stopped = `The server has stopped. Your labels are in ${outline.labels}: run artex label again to go on.`;
  Object.assign(byId("notice"), { hidden: false, textContent: isStopped ? stopped : error.message });
  clearTimeout(noticeTimer);
  if (!isStopped) noticeTimer = setTimeout(() => (byId("notice").hidden = true), 8000);
}

// The panel

function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text; // or a screen reader would repeat it
}

function showClasses() {
  const active = labels.selected ? labels.selected.label.name : className;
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
  if (chosen("tool") === "Draw") {
    if (!className) return "Name a class first.";
    return "Click each corner, then the first again or Enter. Or hold Shift and drag. Drag to move about.";
  }
  if (!labels.selected) return "Click a label to move, reshape, reclass or delete it.";
  return `Label ${labels.selected.label.id ?? ""}: drag it or its corners, or choose another class.`;
}

function status() {
  const { model, training } = state;
  if (!model) return training ? `${training}…` : state.problem ? "" : "Draw polygons of two classes, and the map appears.";
  if (training) return "A quick draft is shown. Its settings are chosen again when you pause.";
  if (!model.accuracy) return "Draw two or more polygons of each class for a score.";
  return `${model.accuracy} right on held-out labels, with classes weighed equally. The map will err more at boundaries.`;
}

function showPanel() {
  const isCurrent = !unsaved && state.tick >= editedAt;
  if (isCurrent && !state.classes.some((each) => each.name === className)) className = state.classes[0]?.name ?? null;
  const { model, canUndo, canRedo, isSaved } = state, problem = state.unreadable ?? state.problem;
  showClasses();
  const colour = chosen("tool") === "Draw" && className ? colourOf(className) : null;
  if (colour !== pen.colour) pen.use(colour);
  const usable = {
    undo: canUndo, redo: canRedo, delete: labels.selected, suggested: model, disputed: model?.disputes,
    save: model && !isSaving, earlier: frame !== outline.frames[0], later: frame !== outline.frames.at(-1),
  };
  for (const [id, isUsable] of Object.entries(usable)) byId(id).disabled = !isUsable;
  setText("file", unsaved ? "Saving…" : "Every edit is saved.");
  setText("hint", hint());
  setText("status", status());
  setText("disputed", model?.disputes ? `Disputed (${model.disputes})` : "Disputed label");
  setText("problem", problem ?? "");
  setText("save", isSaving ? "Training and saving…" : "Save the model");
  setText("saved-note", `Saved as ${outline.model}${isSaved ? "." : ", before your last edits."}`);
  byId("problem").hidden = !problem;
  byId("saved").hidden = !(wasSaved || isSaved) || isSaving;
  const layer = chosen("layer").toLowerCase(), key = `${layer} ${model?.limit}`;
  if (byId("key").dataset.key !== key) {
    byId("key").dataset.key = key;
    byId("key").replaceChildren(...(["confidence", "novelty"].includes(layer) ? [scaleKey(scaleOf(layer, model?.limit))] : []));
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
    of: frame.scene, row: view.middle.lat, column: view.middle.lng,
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
    leavePlace();
    if (same?.place) setView(same.place, view.zoom);
    else fit();
    await fetchLabels();
  }
  showPanel();
  rasters.refresh();
  remember();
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
}

function leavePlace() {
  target.remove();
  setText("place", "");
}

async function nextSuggestion() {
  const source = `${frame.scene} ${state.revision}`;
  if (suggestions.source !== source || !suggestions.places.length) {
    setText("place", "Searching…");
    suggestions = { source, places: await get(`scenes/${frame.scene}/suggestions`) };
  }
  const place = suggestions.places.shift();
  setText("place", place ? `The model is unsure here: ${place.reason}. Label it if you can tell.` : "No unlabelled place is left.");
  if (!place) return;
  choose("tool", "Draw");
  goTo(target.setBounds(boundsOf(place.window)).addTo(leaflet).getBounds());
}

async function nextDispute() {
  const disputes = await get("disputes");
  if (disputes.every((each) => visited.has(each.key))) visited.clear();
  const dispute = disputes.find((each) => !visited.has(each.key));
  if (!dispute) return setText("place", "No label is disputed.");
  visited.add(dispute.key);
  if (dispute.scene !== frame.scene) await showFrame(outline.frames.findIndex((each) => each.scene === dispute.scene));
  const layer = labels.find(dispute.key);
  if (!layer) return;
  choose("tool", "Select");
  labels.select(layer);
  target.remove();
  goTo(layer.getBounds?.() ?? L.latLngBounds([layer.getLatLng()]));
  setText("place", `Label ${layer.label.id} is ${dispute.labelled_as}, but a model that had not seen it ` +
    `disputes ${Math.round(100 * dispute.share)}% of it, mostly as ${dispute.mapped_as}.`);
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

const step = (by) => () => showFrame(+byId("frame").value + by).catch(complain);
const clicks = {
  undo, redo, save, fit,
  delete: deleteLabel,
  earlier: step(-1),
  later: step(1),
  suggested: () => nextSuggestion().catch(complain),
  disputed: () => nextDispute().catch(complain),
  copy: () => navigator.clipboard.writeText(outline.command),
};
for (const [id, action] of Object.entries(clicks)) byId(id).onclick = () => action();
for (const id of ["earlier", "later"]) byId(id).hidden = outline.frames.length === 1;
byId("frame").onchange = step(0);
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
  edit(() => send("POST", "classes", { name }), (result) => className === name && (className = result));
  chooseClass(name);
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

const press = (id) => () => byId(id).click();
const keys = {
  d: () => choose("tool", "Draw"), s: () => choose("tool", "Select"),
  m: () => choose("layer", "Map"), c: () => choose("layer", "Confidence"), n: () => choose("layer", "Novelty"),
  g: press("suggested"), x: press("disputed"), f: fit, "[": step(-1), "]": step(1),
  enter: () => pen.finish(),
  escape: () => (pen.corners.length ? pen.cancel() : labels.select(null)),
  backspace: () => (pen.corners.length ? pen.dropCorner() : deleteLabel()),
  delete: deleteLabel,
  " ": () => rasters.overlay.setOpacity(0),
};
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isTyping = event.target.matches("#class-name, select");
  const isPressing = [" ", "enter"].includes(key) && event.target.matches("button, input, a");
  const action = isCommand
    ? { z: event.shiftKey ? redo : undo, y: redo }[key]
    : /^[1-9]$/.test(key) ? () => chooseClass(state.classes[key - 1]?.name) : keys[key];
  if (!action || isTyping || isPressing || isStopped) return;
  event.preventDefault();
  event.stopPropagation(); // Leaflet takes some digits for zooming
  action();
}, { capture: true });
addEventListener("keyup", byId("opacity").oninput);
addEventListener("beforeunload", (event) => unsaved && !isStopped && event.preventDefault());
addEventListener("hashchange", () => recall().catch(complain));

byId("opacity").oninput();
recall().catch(complain);
follow();
