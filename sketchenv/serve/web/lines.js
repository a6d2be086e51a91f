// Turns a line that was drawn by hand into few strokes. A line is a list of points, in the units of a tool's arguments.
import { between, distance, fitted, pointAt } from "./curves.js";

const CHECKED_PLACES = Array.from({ length: 25 }, (_, index) => index / 24);
const LOOSENING = 1.1;

export const straight = (line) => [line[0], between(line[0], line.at(-1), 0.5), line.at(-1)];

/**
 * Strokes that keep within a `tolerance` of the `line`, in the first of the `forms` that has room for them.
 * A form has a `fit`, which is `fitted` or `straight`, and room for its `most` strokes. If none has, the tolerance is
 * loosened. But where that would cut corners, as it would if the line `mustKeepClose`, the line is cut short instead.
 * `inCall` gives the point that a call can hold in place of any other.
 */
export function simplified(line, { forms, tolerance, mustKeepClose, inCall }) {
  for (let kept = line; ; tolerance *= LOOSENING) {
    let furthest;
    for (const form of forms) {
      const found = { form, ...follow(kept, (part) => form.fit(part).map(inCall), tolerance, form.most) };
      if (found.isWhole) return found;
      if (!furthest || found.reached > furthest.reached) furthest = found;
    }
    if (mustKeepClose) return furthest;
    kept = thinned(line, tolerance / 2); // or a long scribble would take seconds
  }
}

/** Without the points that are within `spacing` of the last one kept. The ends stay. */
function thinned(line, spacing) {
  const kept = [line[0]];
  for (const point of line.slice(1, -1)) if (distance(point, kept.at(-1)) >= spacing) kept.push(point);
  return [...kept, line.at(-1)];
}

/** Each stroke goes on from the last, as far as one can. */
function follow(line, fit, tolerance, most) {
  const strokes = [];
  const last = line.length - 1;
  let reached = 0;
  do {
    const from = reached;
    const fits = (to) => staysNear(fit(line.slice(from, to + 1)), line.slice(from, to + 1), tolerance);
    reached = furthestThat(fits, Math.min(from + 1, last), last);
    strokes.push(fit(line.slice(from, reached + 1)));
  } while (reached < last && strokes.length < most);
  return { strokes, reached, isWhole: reached === last };
}

/** By doubling and then halving, so that a short stroke of a long line costs little. */
function furthestThat(fits, good, last) {
  let bad = last + 1;
  for (let stride = 1; good + 1 < bad; stride *= 2) {
    const tried = bad > last ? Math.min(good + stride, last) : (good + bad) >> 1;
    if (fits(tried)) good = tried;
    else bad = tried;
  }
  return good;
}

/** Both ways: a curve may neither miss a part of the line nor swing out from it. */
function staysNear(curve, line, tolerance) {
  const flat = CHECKED_PLACES.map((t) => pointAt(curve, t));
  const isNear = (other) => (point) => other.some((end, at) => gap(point, other[at - 1] ?? end, end) <= tolerance);
  return line.every(isNear(flat)) && flat.every(isNear(line));
}

function gap(point, from, to) {
  const [across, down] = [to[0] - from[0], to[1] - from[1]];
  const share = ((point[0] - from[0]) * across + (point[1] - from[1]) * down) / (across ** 2 + down ** 2 || 1);
  return distance(point, between(from, to, Math.min(1, Math.max(0, share))));
}
