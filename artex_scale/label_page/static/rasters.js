// The backscatter and the map under the labels. Each is one picture of the whole view, since tiles
// would each need the model's wide halo. A Leaflet latitude is a row, and a longitude a column.

import { element, paintClasses, paintScale, scaleOf } from "../report/planes.js";
import { coalesced, getView } from "./server.js";

const COARSEST = 512;
const MARGIN = 48; // screen pixels beyond the view, so that a nudge needs no new picture

export const boundsOf = ([top, left, bottom, right]) => L.latLngBounds([top, left], [bottom, right]);

// A canvas that lies over a window of the scene.
const Sheet = L.ImageOverlay.extend({
  _initImage() {
    this._image = this._url;
    this._image.classList.add("leaflet-image-layer", "leaflet-zoom-animated");
  },
  cover({ window: [top, left], step }) {
    const { width, height } = this.getElement();
    this.setBounds(boundsOf([top, left, top + height * step, left + width * step]));
  },
  clear() {
    this.getElement().width = 0;
  },
});

export class Rasters {
  // `shown` is read afresh each time: {number, scene, bands, despeckle, layer, model, colourOf, read}.
  constructor(leaflet, shown, onChange, onError) {
    Object.assign(this, { leaflet, shown, onChange, map: null, held: {}, waiting: 0 });
    const pane = leaflet.createPane("rasters");
    pane.style.zIndex = 300;
    [this.whole, this.scene, this.overlay] = ["whole", "scene", "overlay"].map((id) =>
      new Sheet(element("canvas", { id, width: 0 }), boundsOf([0, 0, 1, 1]), { pane }).addTo(leaflet));
    const jobs = [() => this.loadPicture("scene", this.view()), () => this.loadWhole(), () => this.loadMap()];
    this.loaders = jobs.map((job) => coalesced(job, onError));
    leaflet.on("moveend", () => this.refresh());
  }

  refresh() {
    if (this.shown().scene) for (const load of this.loaders) load();
  }

  // Forget the last scene. The next date of the same place replaces it without a blink.
  reset({ keepPictures }) {
    this.held = {};
    this.setMap(null);
    if (!keepPictures) for (const sheet of [this.whole, this.scene]) sheet.clear();
  }

  // The pixels that are on screen, and those worth asking for. It is null if there are none.
  view() {
    const zoom = this.leaflet.getZoom(), bounds = this.leaflet.getBounds();
    const [top, left, bottom, right] = this.shown().scene.area;
    const within = (margin) => [
      Math.max(Math.floor(bounds.getSouth() - margin), top), Math.max(Math.floor(bounds.getWest() - margin), left),
      Math.min(Math.ceil(bounds.getNorth() + margin), bottom), Math.min(Math.ceil(bounds.getEast() + margin), right),
    ];
    const [seen, step] = [within(0), Math.min(2 ** Math.max(Math.round(-zoom), 0), COARSEST)];
    return seen[0] < seen[2] && seen[1] < seen[3] ? { seen, window: within(MARGIN / 2 ** zoom), step } : null;
  }

  // Whether what was loaded under `name` is of this `content`, and covers the view.
  holds(name, content, { seen, step }) {
    const held = this.held[name];
    return held?.content === `${content}` && held.step === step && boundsOf(held.window).contains(boundsOf(seen));
  }

  // The answer to a request for a view, or null if another scene is shown by the time that it comes.
  async ask(name, kind, content, { window, step }, query) {
    const { number } = this.shown();
    this.onChange(++this.waiting);
    try {
      const answer = await getView(`scenes/${number}/${kind}`, { window, step, ...query });
      if (number !== this.shown().number) return null;
      this.held[name] = { content: `${content}`, step, window: answer.window, read: answer.read };
      return answer;
    } finally {
      this.onChange(--this.waiting);
    }
  }

  async loadPicture(name, view) {
    const { number, bands, despeckle, read } = this.shown();
    const content = [number, bands, despeckle];
    if (!view || (this.holds(name, content, view) && this.held[name].read >= read)) return;
    const answer = await this.ask(name, "backscatter", content, view, { bands, despeckle });
    if (!answer) return;
    const image = await createImageBitmap(answer.content), canvas = this[name].getElement();
    Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
    image.close();
    this[name].cover(answer);
    Object.assign(canvas.dataset, { window: answer.window, step: answer.step, scene: number, read: answer.read });
  }

  // A coarse picture of everything, which shows wherever a pan outruns the fine one.
  loadWhole() {
    const { area } = this.shown().scene;
    const side = Math.max(area[2] - area[0], area[3] - area[1]);
    const step = Math.min(2 ** Math.max(Math.ceil(Math.log2(side / 1024)), 0), COARSEST);
    return this.loadPicture("whole", { seen: area, window: area, step });
  }

  async loadMap() {
    const { number, model, layer, read } = this.shown(), view = this.view();
    if (!model) return this.setMap(null);
    if (!view || layer === "Scene") return;
    const content = [number, model.number];
    const refine = this.holds("map", content, view) && (this.held.map.read === 1 || read < 1);
    // A draft is soon replaced, and a scene that is still being read needs the cores.
    if (refine && (this.map?.true === 1 || model.isDraft || read < 1)) return;
    const answer = await this.ask("map", "map", content, refine ? this.held.map : view, { refine });
    if (!answer) return;
    const bytes = new Uint8Array(await answer.content.arrayBuffer()), size = bytes.length / 3;
    const [classes, confidence, novelty] = [0, 1, 2].map((plane) => bytes.subarray(plane * size, (plane + 1) * size));
    const [top, left] = answer.window;
    this.setMap({ ...answer, top, left, names: answer.classes, classes, confidence, novelty });
    if (answer.true < 1) this.refresh();
  }

  setMap(map) {
    if (!map) delete this.held.map;
    if (map === this.map) return;
    this.map = map;
    this.paint();
    this.onChange();
  }

  paint() {
    const { map, overlay } = this, { layer, colourOf } = this.shown(), canvas = overlay.getElement();
    if (!map || layer === "Scene") return overlay.clear();
    if (layer === "Map") paintClasses(canvas, map, map.classes, map.names.map(colourOf));
    else paintScale(canvas, map, scaleOf(layer.toLowerCase(), map.limit));
    overlay.cover(map);
    const { window, step, revision, isDraft } = map;
    Object.assign(canvas.dataset, { window, step, revision, isDraft, true: map.true });
  }
}
