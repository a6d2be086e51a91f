// Quadratic Bezier curves. A point is [x, y], and a curve [start, control, end].

const REFITS = 2;
const PLACES = Array.from({ length: 65 }, (_, index) => index / 64);
export const distance = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);

export const between = (from, to, share) => from.map((value, axis) => value + share * (to[axis] - value));

export const pointAt = ([start, control, end], t) => between(between(start, control, t), between(control, end, t), t);

/** The control point of the curve that passes through `middle`. */
export const controlThrough = (start, middle, end) => between(between(start, end, 0.5), middle, 2);

/** The curve with a path's ends that is nearest to the rest of it. */
export function fitted(path) {
  const lengths = [0];
  path.slice(1).forEach((point, index) => lengths.push(lengths[index] + distance(path[index], point)));
  let curve = fittedAt(path, lengths.map((length) => length / (lengths.at(-1) || 1)));
  for (let round = 0; round < REFITS; round++) {
    curve = fittedAt(path, path.map((point) => nearestPlace(curve, point)));
  }
  return curve;
}

/** By least squares, if each point of the path belongs at that `t` of the curve. */
function fittedAt(path, places) {
  const [start, end] = [path[0], path.at(-1)];
  const bend = [0, 0];
  let weights = 0;
  places.forEach((t, index) => {
    const weight = 2 * t * (1 - t); // of the control point there
    between(start, end, t).forEach((onChord, axis) => (bend[axis] += weight * (path[index][axis] - onChord)));
    weights += weight ** 2;
  });
  return [start, between(start, end, 0.5).map((value, axis) => value + bend[axis] / (weights || 1)), end];
}

function nearestPlace(curve, point) {
  const distances = PLACES.map((t) => distance(pointAt(curve, t), point));
  return PLACES[distances.indexOf(Math.min(...distances))];
}
