// Gestures that place points on a picture: a click, a line, a stroke or a box. See `surface.js` for what a gesture is.
import { between, controlThrough, fitted, pointAt } from "./curves.js";
import { shape } from "./dom.js";

const PREVIEW_PIECES = 48;
const HANDLE_RADIUS = 8; // on the screen, in pixels
const clipped = (share) => Math.min(1, Math.max(0, share));
const toValue = (shares, { span }) => shares.map((share) => Math.round(clipped(share) * span[1]));

function toShares(value, { span, count }) {
  const isWhole = value?.length === count && value.every(Number.isFinite);
  return isWhole ? value.map((part) => part / span[1]) : undefined;
}

/** One point is clicked, two are a line's ends, and three are a curve's. Any more are clicked in turn. */
export function points(draft) {
  const places = draft.all("point");
  const isCurve = places.length === 3;
  const read = () => places.map((place) => toShares(draft.values[place.name], place));
  const write = (all) => draft.set(Object.fromEntries(places.map((place, at) => [place.name, all[at] && toValue(all[at], place)])));
  const handles = (all) => (isCurve && all.every(Boolean) ? [all[0], pointAt(all, 0.5), all[2]] : all);
  let path = [];
  let held = -1;

  function moveHandle(at) {
    const all = handles(read()).with(held, at);
    write(isCurve && all.every(Boolean) ? all.with(1, controlThrough(...all)) : all);
  }

  return {
    hint: ["Click the picture.", "Drag a line.", "Drag a stroke, and bend it by its middle handle."][places.length - 1] ??
      "Click each point in turn.",
    canPlayAtOnce: places.length <= 3,
    down(at, picture) {
      const distances = handles(read()).map((handle) => (handle ? picture.distance(handle, at) : Infinity));
      const nearest = Math.min(...distances);
      held = nearest <= picture.reach && nearest < Infinity ? distances.lastIndexOf(nearest) : -1;
      if (held < 0 && (places.length === 1 || places.length > 3)) held = Math.max(0, read().findIndex((point) => !point));
      path = [];
      this.drag(at);
    },
    drag(at) {
      if (held >= 0) return moveHandle(at);
      path.push(at);
      write(isCurve ? fitted(path) : [path[0], at]);
    },
    shapes(picture) {
      const all = read();
      const line = all.every(Boolean) && [2, 3].includes(all.length) ? strokeShapes(all, draft, picture) : [];
      const radius = HANDLE_RADIUS / picture.scale;
      const discs = handles(all).filter(Boolean).map(picture.toPixels);
      return [...line, ...discs.map(([cx, cy]) => shape("circle", { class: "handle", cx, cy, r: radius }))];
    },
  };
}

/** The stroke's path, over roughly what a brush with a colour and a radius would paint. */
function strokeShapes(all, draft, picture) {
  const curve = (all.length === 3 ? all : [all[0], between(...all, 0.5), all[1]]).map(picture.toPixels);
  const outline = shape("path", { class: "outline", d: `M${curve[0]} Q${curve[1]} ${curve[2]}` });
  const [radii, opacities, colour] = ["radius", "opacity", "colour"].map((control) => {
    const [argument] = draft.all(control);
    return argument && toShares(draft.valueOf(control), argument);
  });
  if (!radii) return [outline];
  const widest = Math.min(picture.width, picture.height) / 4;
  const pieces = Array.from({ length: PREVIEW_PIECES }, (_, index) => {
    const [from, to] = [index / PREVIEW_PIECES, (index + 1) / PREVIEW_PIECES];
    const radius = 0.5 + between([radii[0]], [radii.at(-1)], (from + to) / 2)[0] * (widest - 0.5);
    return shape("path", { d: `M${pointAt(curve, from)} L${pointAt(curve, to)}`, "stroke-width": 2 * radius });
  });
  const opacity = opacities ? (opacities[0] + opacities.at(-1)) / 2 : 1;
  const stroke = `rgb(${(colour ?? [0, 0, 0]).map((share) => 255 * share).join(" ")})`;
  return [shape("g", { stroke, opacity, "stroke-linecap": "round" }, ...pieces), outline];
}

/** A box is measured in the whole picture, of which a zoom shows only the part `picture.view`. */
export function box(draft) {
  const [argument] = draft.all("box");
  const [numbered] = draft.all("picture");
  let corner;
  const inWhole = (at, { view }) => at.map((share, axis) => view[axis] + clipped(share) * (view[axis + 2] - view[axis]));
  return {
    hint: "Drag a box on a picture.",
    canPlayAtOnce: true,
    suitsEveryPicture: true,
    down(at, picture) {
      corner = inWhole(at, picture);
      draft.set({ [argument.name]: undefined, ...(numbered && { [numbered.name]: picture.number }) });
    },
    drag(at, picture) {
      const other = inWhole(at, picture);
      const sides = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => pick(corner[axis], other[axis])));
      draft.set({ [argument.name]: toValue(sides, argument) });
    },
    shapes({ view, number, toPixels }) {
      const sides = toShares(draft.values[argument.name], argument);
      if (!sides || (numbered && draft.values[numbered.name] !== number)) return [];
      const inView = sides.map((side, at) => (side - view[at % 2]) / (view[2 + (at % 2)] - view[at % 2]));
      const [[left, top], [right, bottom]] = [inView.slice(0, 2), inView.slice(2)].map(toPixels);
      return [shape("path", { class: "outline", d: `M${left},${top} H${right} V${bottom} H${left} Z` })];
    },
  };
}
