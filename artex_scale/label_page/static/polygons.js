// Drawing new polygons, and moving and reshaping the selected label.

import { element } from "../report/planes.js";

const CLOSE = 7; // screen pixels within which two clicks are at one place
const MOST_CORNERS = 200; // of a label that can be reshaped here
const MOST_NOTES = 12; // with more faulty labels, each tells its fault only under the pointer

// Click by click, or freehand with Shift held. `onFinish` is given the polygon as a layer.
export class Pen {
  constructor(leaflet, onFinish) {
    Object.assign(this, { leaflet, onFinish, colour: null, corners: [], isFreehand: false });
    this.sketch = L.polygon([], { interactive: false, weight: 2, dashArray: "5 4", fillOpacity: 0.25 });
    this.start = L.circleMarker([0, 0], { interactive: false, radius: 5, color: "#fff", weight: 2, fillOpacity: 1 });
    leaflet.on("click", ({ latlng, originalEvent }) => this.colour && !originalEvent.shiftKey && this.click(latlng));
    leaflet.on("mousemove", ({ latlng }) => this.corners.length && !this.isFreehand && this.show(latlng));
    leaflet.getContainer().addEventListener("pointerdown", (event) => event.shiftKey && this.colour && this.trace(event));
  }

  // Draws in this colour, or not at all if it is null.
  use(colour) {
    this.colour = colour;
    this.leaflet.getContainer().classList.toggle("drawing", Boolean(colour));
    this.leaflet.doubleClickZoom[colour ? "disable" : "enable"]();
    if (colour) this.show();
    else this.cancel();
  }

  isNear(a, b) {
    return this.leaflet.latLngToLayerPoint(a).distanceTo(this.leaflet.latLngToLayerPoint(b)) < CLOSE;
  }

  click(place) {
    const { corners } = this;
    if (this.finished && this.isNear(place, this.finished.place) && Date.now() < this.finished.until) return;
    if (![corners[0], corners.at(-1)].some((corner) => corner && this.isNear(corner, place))) {
      corners.push(place);
    } else if (corners.length >= 3) {
      this.finished = { place, until: Date.now() + 400 }; // so that a double click starts no new one
      this.finish();
    }
    this.show();
  }

  trace(event) {
    const listening = new AbortController(), { signal } = listening;
    const add = (moved) => {
      this.corners.push(this.leaflet.mouseEventToLatLng(moved));
      this.show();
    };
    const end = () => {
      listening.abort();
      const points = L.LineUtil.simplify(this.corners.map((corner) => this.leaflet.project(corner)), 1.5);
      this.corners = points.map((point) => this.leaflet.unproject(point));
      this.finish();
      this.cancel();
    };
    Object.assign(this, { corners: [], isFreehand: true });
    add(event);
    addEventListener("pointermove", add, { signal });
    addEventListener("pointerup", end, { signal });
  }

  show(pointer) {
    if (!this.corners.length) return [this.sketch, this.start].forEach((layer) => layer.remove());
    this.sketch.setLatLngs([...this.corners, ...(pointer ? [pointer] : [])]);
    this.sketch.setStyle({ color: "#fff", fillColor: this.colour }).addTo(this.leaflet);
    this.start.setLatLng(this.corners[0]).setStyle({ fillColor: this.colour }).addTo(this.leaflet);
  }

  finish() {
    if (this.corners.length < 3) return;
    const polygon = L.polygon(this.corners);
    this.cancel();
    this.onFinish(polygon);
  }

  dropCorner() {
    this.corners.pop();
    this.show();
  }

  cancel() {
    Object.assign(this, { corners: [], isFreehand: false });
    this.show();
  }
}

// The lists of corners of a line or polygon, which Leaflet nests for parts and holes.
const ringsOf = (corners) => (L.LineUtil.isFlat(corners) ? [corners] : corners.flatMap(ringsOf));
const partsOf = (layer) => layer.getLayers?.().flatMap(partsOf) ?? [layer];
const sizeOf = (layer) => (layer.getBounds ? L.CRS.Simple.distance(layer.getBounds().getNorthWest(), layer.getBounds().getSouthEast()) : 0);

export const geometryOf = (layer) => layer.toGeoJSON(false).geometry;

// The labels on the map. Each layer has a `label`, which is {key, title, name}. One that the user
// has drawn or changed `isOurs` until the file's own takes its place.
export class Labels {
  constructor(leaflet, { colourOf, canSelect, onSelect, onReshape }) {
    Object.assign(this, { leaflet, colourOf, onSelect, onReshape, selected: null, isDragging: false, problems: {} });
    [this.layers, this.handles] = [L.layerGroup().addTo(leaflet), L.layerGroup().addTo(leaflet)];
    leaflet.on("click", ({ originalEvent }) => {
      if (canSelect() && Date.now() > (this.draggedAt ?? 0) + 100) this.selectAt(originalEvent);
    });
  }

  get all() {
    return this.layers.getLayers();
  }

  find(key) {
    return this.all.find((layer) => layer.label.key === key);
  }

  // Shows just these features, and leaves alone those that are shown already.
  show(features) {
    const wanted = new Map(features.map((feature) => [feature.key, feature])), chosen = this.selected?.label.key;
    for (const layer of this.all) {
      const feature = wanted.get(layer.label.key);
      if (feature && !layer.isOurs && wanted.delete(feature.key)) layer.label = feature;
      else this.remove(layer);
    }
    const pointToLayer = (_, place) => L.circleMarker(place, { radius: 5 });
    for (const feature of wanted.values()) this.add(L.GeoJSON.geometryToLayer(feature.geometry, { pointToLayer }), feature);
    if (!this.selected && wanted.has(chosen)) this.select(this.find(chosen));
    this.restyle();
  }

  add(layer, label) {
    layer.label = label;
    this.layers.addLayer(layer);
    for (const part of partsOf(layer)) {
      part.getElement().classList.add("label");
      part.getElement().addEventListener("pointerdown", (event) => layer === this.selected && this.drag(event));
    }
    this.style(layer);
  }

  remove(layer) {
    if (layer === this.selected) this.select(null);
    this.layers.removeLayer(layer);
  }

  style(layer) {
    const [{ key, name }, isSelected] = [layer.label, layer === this.selected], problem = this.problems[key];
    layer.setStyle({
      color: isSelected ? "#ffe14d" : problem ? "#ff8f80" : "#fff",
      weight: isSelected ? 3 : 1.5,
      dashArray: name === null || layer.isOurs ? "4 4" : null,
      fillColor: this.colourOf(name),
      fillOpacity: name === null ? 0 : 0.6,
    });
    for (const part of partsOf(layer)) part.getElement().classList.toggle("selected", isSelected);
    layer.unbindTooltip();
    const permanent = problem && Object.keys(this.problems).length <= MOST_NOTES;
    if (problem) layer.bindTooltip(element("span", {}, problem), { permanent, direction: "top" });
    const bounds = permanent && layer.getBounds?.(); // above the label, where it hides none that lies inside
    if (bounds) layer.openTooltip([bounds.getSouth(), bounds.getCenter().lng]);
  }

  restyle() {
    for (const layer of this.all) this.style(layer);
  }

  // The smallest label under the pointer, and at each further click the next larger one.
  selectAt({ clientX, clientY }) {
    const hit = new Set(document.elementsFromPoint(clientX, clientY));
    const under = this.all.filter((layer) => partsOf(layer).some((part) => hit.has(part.getElement())));
    under.sort((a, b) => sizeOf(a) - sizeOf(b));
    this.select(under[(under.indexOf(this.selected) + 1) % under.length] ?? null);
  }

  select(layer) {
    const before = this.selected;
    this.selected = layer;
    layer?.bringToFront();
    for (const each of [before, layer]) if (each) this.style(each);
    this.showHandles();
    this.onSelect();
  }

  drag(event) {
    const { leaflet, selected } = this, listening = new AbortController(), { signal } = listening;
    let last = leaflet.mouseEventToLatLng(event);
    const move = (moved) => {
      if (!this.isDragging && Math.hypot(moved.clientX - event.clientX, moved.clientY - event.clientY) < 3) return;
      const now = leaflet.mouseEventToLatLng(moved);
      const shifted = (corners) =>
        corners.map?.(shifted) ?? L.latLng(corners.lat + now.lat - last.lat, corners.lng + now.lng - last.lng);
      for (const part of partsOf(selected)) {
        if (part.setLatLngs) part.setLatLngs(shifted(part.getLatLngs()));
        else part.setLatLng(shifted(part.getLatLng()));
      }
      [last, this.isDragging] = [now, true];
      this.handles.clearLayers();
    };
    const end = () => {
      listening.abort();
      leaflet.dragging.enable();
      if (this.isDragging) this.reshaped();
    };
    leaflet.dragging.disable();
    addEventListener("pointermove", move, { signal });
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, { signal });
  }

  reshaped() {
    Object.assign(this, { isDragging: false, draggedAt: Date.now() });
    this.selected.setLatLngs?.(this.selected.getLatLngs()); // which renews its bounds
    this.showHandles();
    this.onReshape(this.selected);
  }

  // A square on each corner, which a right click removes, and a dot on each edge, which adds one.
  showHandles() {
    const layer = this.selected, rings = layer?.getLatLngs ? ringsOf(layer.getLatLngs()) : [];
    this.handles.clearLayers();
    if (rings.flat().length > MOST_CORNERS) return;
    const isClosed = layer instanceof L.Polygon;
    const handle = (place, ring, index, isNew) => {
      const icon = L.divIcon({ className: isNew ? "corner new" : "corner", iconSize: isNew ? [8, 8] : [10, 10] });
      const marker = L.marker(place, { icon, draggable: true, keyboard: false }).addTo(this.handles);
      marker.on("dragstart", () => {
        this.isDragging = true;
        if (isNew) ring.splice(index, 0, place);
      });
      marker.on("drag", () => {
        ring[index] = marker.getLatLng();
        layer.redraw();
      });
      marker.on("dragend", () => this.reshaped());
      marker.on("contextmenu", () => {
        if (isNew || ring.length <= 2 + isClosed) return;
        ring.splice(index, 1);
        this.reshaped();
      });
    };
    for (const ring of rings) {
      ring.forEach((corner, index) => {
        handle(corner, ring, index, false);
        const next = ring[index + 1] ?? (isClosed && ring[0]);
        if (next) handle(L.latLngBounds(corner, next).getCenter(), ring, index + 1, true);
      });
    }
  }
}
