// Gestures that place points on a picture: a click, a stroke, a whole line or a box. See `surface.js` for what a gesture is.
import { between, controlThrough, fitted, pointAt } from "./curves.js";
import { shape } from "./dom.js";
import { simplified, straight } from "./lines.js";

const PREVIEW_PIECES = 48;
const [HANDLE_RADIUS, JOINT_RADIUS, CLICK_RADIUS] = [8, 2.5, 3]; // on the screen, in pixels
const PEN_SHARE = 0.5; // of its radius, by which a stroke may stray from the hand's line
const clipped = (share) => Math.min(1, Math.max(0, share));
const toValue = (shares, { span, divisions }) => shares.map((share) => Math.round(clipped(share) * span[1] * divisions) / divisions);

function toShares(value, { span, count }) {
  const isWhole = value?.length === count && value.every(Number.isFinite);
  return isWhole ? value.map((part) => part / span[1]) : undefined;
}

/** One point is clicked, two are a line's ends, and three are a curve's. Any more are clicked in turn. */
export function points(draft, status, stepsLeft) {
  const places = draft.all("point");
  const isCurve = places.length === 3;
  const takesLines = isCurve && status.surface.pen > 0 && status.calls > 1;
  const unplaced = Object.fromEntries(places.map(({ name }) => [name, undefined]));
  const read = () => places.map((place) => toShares(draft.values[place.name], place));
  const write = (all) => draft.set(Object.fromEntries(places.map((place, at) => [place.name, all[at] && toValue(all[at], place)])));
  const handles = (all) => (isCurve && all.every(Boolean) ? [all[0], pointAt(all, 0.5), all[2]] : all);
  let path = [];
  let held = -1;

  function moveHandle(at) {
    const all = handles(read()).with(held, at);
    write(isCurve && all.every(Boolean) ? all.with(1, controlThrough(...all)) : all);
  }

  /** Curves follow a line in the fewest steps. One with more than a turn's moves becomes a single path. */
  function writeLine(picture) {
    const joining = status.tools.find((tool) => tool.steps === null && tool.arguments[0]?.control === "line");
    const forms = [{ fit: fitted, most: Math.min(stepsLeft(), status.calls) }];
    if (joining && stepsLeft() > status.calls) forms.push({ fit: straight, most: Math.min(stepsLeft(), joining.arguments[0].most - 1) });
    const { form, strokes, isWhole } = strokesAlong(path, forms, places[0], picture, status.surface);
    const valuesOf = (stroke) => ({ ...draft.values, ...Object.fromEntries(places.map(({ name }, at) => [name, stroke[at]])) });
    const calls = form.fit === straight
      ? [{ tool: joining.name, arguments: { points: cornersOf(strokes) } }]
      : strokes.map((stroke) => ({ tool: draft.tool.name, arguments: valuesOf(stroke) }));
    path = [];
    if (strokes.length === 1 && isWhole) draft.set(valuesOf(strokes[0]));
    else draft.set(unplaced, { calls, strokes, isWhole });
  }

  const ofCurve = takesLines ? "Draw a whole line or loop in one go. A single stroke bends by its middle handle." : "Drag a stroke, and bend it by its middle handle.";
  return {
    hint: ["Click the picture.", "Drag a line.", ofCurve][places.length - 1] ?? "Click each point in turn.",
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
      if (takesLines) draft.set(unplaced); // to fit a long line at each move of the hand would take too long
      else write(isCurve ? fitted(path) : [path[0], at]);
    },
    up: (picture) => takesLines && path.length && writeLine(picture),
    shapes(picture) {
      if (takesLines && path.length) return [trail(path, picture)];
      if (draft.drawn) return lineShapes(draft.drawn.strokes, places[0], picture, status.surface);
      const all = read();
      const line = all.every(Boolean) && [2, 3].includes(all.length) ? strokeShapes(all, draft, picture) : [];
      const radius = HANDLE_RADIUS / picture.scale;
      const discs = handles(all).filter(Boolean).map(picture.toPixels);
      return [...line, ...discs.map(([cx, cy]) => shape("circle", { class: "handle", cx, cy, r: radius }))];
    },
  };
}

/** A list of points. A click adds one, and a drag as few as follow it. */
export function line(draft, { surface }, stepsLeft) {
  const [argument] = draft.all("line");
  const chosen = () => (draft.values[argument.name] ?? []).filter((point) => toShares(point, { ...argument, count: 2 }));
  let path = [];
  return {
    hint: "Click each point in turn, or drag along the line.",
    down(at) {
      path = [];
      this.drag(at);
    },
    drag(at) {
      path.push(at);
      draft.set({});
    },
    up(picture) {
      const most = Math.min(argument.most, draft.tool.steps === null ? stepsLeft() + 1 : Infinity);
      const forms = [{ fit: straight, most: Math.max(1, most - chosen().length - 1) }];
      const isClick = path.every((at) => picture.distance(at, path[0]) <= CLICK_RADIUS);
      const added = isClick ? [toValue(path[0], argument)] : cornersOf(strokesAlong(path, forms, argument, picture, surface).strokes);
      path = [];
      draft.set({ [argument.name]: [...chosen(), ...added].slice(0, most) });
    },
    shapes(picture) {
      const strokes = chosen().map((point, at, all) => straight([all[at - 1] ?? point, point]));
      return [...lineShapes(strokes, argument, picture, surface), ...(path.length ? [trail(path, picture)] : [])];
    },
  };
}

/** No stroke need be truer than a pixel of the screen, or than the numbers of a call. */
function strokesAlong(path, forms, argument, picture, { pen, has_walls: mustKeepClose }) {
  const high = argument.span[1];
  const tolerance = Math.max(high * PEN_SHARE * pen, high / (picture.scale * picture.width), 1 / argument.divisions);
  const inCall = (point) => toValue(point.map((value) => value / high), argument);
  return simplified(path.map((at) => at.map((share) => high * clipped(share))), { forms, tolerance, mustKeepClose, inCall });
}

const cornersOf = (strokes) => [strokes[0][0], ...strokes.map((stroke) => stroke[2])];

const trail = (path, { toPixels }) => shape("polyline", { class: "outline", points: path.map(toPixels).join(" ") });

/** The strokes over the width of their ink, with a dot where each ends. */
function lineShapes(strokes, { span: [, high] }, picture, { pen }) {
  const curves = strokes.map((stroke) => stroke.map((point) => picture.toPixels(point.map((value) => value / high))));
  const d = curves.map(([start, control, end]) => `M${start} Q${control} ${end}`).join(" ");
  const dots = curves.map(([, , [cx, cy]]) => shape("circle", { class: "joint", cx, cy, r: JOINT_RADIUS / picture.scale }));
  return [shape("path", { class: "ink", d, "stroke-width": 2 * pen * picture.width }), shape("path", { class: "outline", d }), ...dots];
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
