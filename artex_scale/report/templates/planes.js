// Colours the planes that planes.py makes, and reads them under the pointer.
//
// A map is {top, left, step, width, height} with planes of bytes: `classes`, and perhaps
// `confidence`, `novelty` and `labels`. Classes count from 1, and 0 is no class.

const STEPS = { confidence: 100, novelty: 10 };
const DOUBT = ["#fcfab4", "#faa532", "#d74b5a", "#6e197d", "#0d083c"];
const FAMILIAR = ["#0c1630", "#1c507d", "#239b91"];
const UNFAMILIAR = ["#fde047", "#f0592b"];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const toRgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

export function element(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  Object.assign(made.style, style);
  made.append(...children); // strings become text, never markup
  return made;
}

export const swatch = (colour) => element("i", { className: "swatch", style: { background: colour } });

function along(ramp, fraction) {
  const place = clamp(fraction, 0, 1) * (ramp.length - 1);
  const [from, to] = [Math.floor(place), Math.ceil(place)].map((index) => toRgb(ramp[index]));
  return from.map((level, channel) => Math.round(level + (to[channel] - level) * (place % 1)));
}

// The range, colours and marks of confidence or novelty. Novelty changes colour at `limit`.
export function scaleOf(name, limit) {
  if (name === "confidence") {
    const marks = [0.4, 0.6, 0.8, 1].map((value) => [value, `${value === 0.4 ? "≤" : ""}${100 * value}%`]);
    return { name, low: 0.4, high: 1, marks, colour: (value) => along(DOUBT, (value - 0.4) / 0.6) };
  }
  const high = Math.max(Math.ceil((limit ?? 3) + 1), 4);
  const marks = Array.from({ length: high + 1 }, (_, value) => [value, `${value}`]);
  const colour = (value) => {
    if (limit == null) return along([...FAMILIAR, UNFAMILIAR[0]], value / high);
    return value > limit ? along(UNFAMILIAR, (value - limit) / (high - limit)) : along(FAMILIAR, value / limit);
  };
  return { name, low: 0, high, marks, colour, limit };
}

export function scaleKey({ low, high, marks, colour, limit }) {
  const at = (value) => `${(100 * (value - low)) / (high - low)}%`;
  const stops = Array.from({ length: 101 }, (_, i) => `rgb(${colour(low + ((high - low) * i) / 100)})`);
  const bar = element("div", { className: "bar", style: { background: `linear-gradient(90deg, ${stops})` } });
  const ticks = marks.map(([value, text]) => element("span", { style: { left: at(value) } }, text));
  const key = element("div", { className: "scale" }, bar, element("div", { className: "ticks" }, ...ticks));
  if (limit != null) {
    bar.append(element("i", { className: "limit", style: { left: at(limit) } }));
    key.append(element("p", {}, `Unfamiliar above ${limit.toFixed(1)}: unlike every class`));
  }
  return key;
}

// Gives each pixel of `shown` that is not 0 the colour of its value in `values`.
export function paint(canvas, { width, height }, values, colours, shown = values) {
  const palette = new Uint8Array(4 * 256);
  colours.forEach((colour, value) => colour && palette.set([...colour, 255], 4 * value));
  const image = new ImageData(width, height);
  const [pixels, words] = [image.data, palette].map((bytes) => new Uint32Array(bytes.buffer));
  for (let i = 0; i < pixels.length; i++) if (shown[i]) pixels[i] = words[values[i]];
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

export function paintClasses(canvas, map, plane, colours) {
  paint(canvas, map, plane, [null, ...colours.map(toRgb)]);
}

export function paintScale(canvas, map, { name, colour }) {
  const colours = Array.from({ length: 256 }, (_, value) => colour(value / STEPS[name]));
  paint(canvas, map, map[name], colours, map.classes);
}

// The longitude and latitude of a place in a scene, which is {area, lattice}.
export function onEarth({ lattice, area: [top, left, bottom, right] }, row, column) {
  const last = lattice[0].length - 1;
  const [y, x] = [(row - top) / (bottom - top), (column - left) / (right - left)].map((f) => f * last);
  const [i, j] = [y, x].map((place) => clamp(Math.floor(place), 0, last - 1));
  const mix = (a, b, fraction) => a + (b - a) * fraction;
  return lattice.map((nodes) => mix(...[i, i + 1].map((k) => mix(nodes[k][j], nodes[k][j + 1], x - j)), y - i));
}

const wrapped = (longitude) => ((longitude + 540) % 360) - 180;
const degrees = (angle, signs) => `${Math.abs(angle).toFixed(4)}° ${signs[+(angle < 0)]}`;

// The elements that tell what lies at a place in a scene.
export function readout(scene, map, classes, limit, row, column) {
  const [top, left, bottom, right] = scene.area;
  if (row < top || row >= bottom || column < left || column >= right) return [];
  const parts = [];
  const [y, x] = map ? [row - map.top, column - map.left].map((gap) => Math.floor(gap / map.step)) : [];
  if (y >= 0 && y < map.height && x >= 0 && x < map.width) {
    const at = y * map.width + x;
    const [found, labelled] = [map.classes, map.labels].map((plane) => classes[plane?.[at] - 1]);
    parts.push(found ? element("b", {}, swatch(found.colour), found.name) : "no data");
    if (labelled) parts.push(`labelled ${labelled.name}`);
    if (found && map.confidence) parts.push(`confidence ${map.confidence[at]}%`);
    if (found && map.novelty) {
      const novelty = map.novelty[at] / STEPS.novelty;
      parts.push(`novelty ${novelty.toFixed(1)}${novelty > (limit ?? Infinity) ? " (unfamiliar)" : ""}`);
    }
    if (map.step > 1) parts.push(`at 1:${map.step}, so these may be a neighbour's`);
  }
  parts.push(`row ${Math.floor(row)}, column ${Math.floor(column)}`);
  const [east, north] = scene.lattice ? onEarth(scene, row, column) : [];
  if (scene.lattice) parts.push(`${degrees(north, "NS")}, ${degrees(wrapped(east), "EW")}`);
  return parts.map((part) => element("span", {}, part));
}
