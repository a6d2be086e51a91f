// A turn is one reply, with the steps that it took: many, one, or none if it only zoomed.
const CROP_SIDE = 320;

// Gives each its number and its first and last step. One that took none has the step before it as its last.
function numberTurns(turns) {
  let last = 0;
  return turns.map(({ steps = 1, ...turn }, index) => ({ ...turn, number: index + 1, first: last + 1, last: (last += steps) }));
}

// The turn that took this step, and any just after it that took none. A step that closes the episode keeps the last ones.
function turnsAt(turns, step) {
  const own = Math.min(step, turns.at(-1)?.last ?? 0);
  return turns.filter((turn) => turn.last === own || (turn.first <= own && own < turn.last));
}

function turnBlock(turn, side) {
  const { number, first, last, view } = turn;
  const span = first > last ? "no step" : first === last ? `step ${last}` : `steps ${first} to ${last}`;
  const heading = element("h5", { className: "turn-name", hidden: !side.hasLongTurns }, `Turn ${number} of ${side.turns.length}: ${span}`);
  const words = headedTexts([
    ["reasoning", "Its reasoning", turn.reasoning],
    ["reply", side.hasLongTurns ? "Its reply" : `Its reply in step ${last}`, turn.reply],
    ["account", "It was told", turn.told],
  ]);
  return element("div", {}, heading, ...words, ...(view && side.start ? [cropFigure(view, side.start)] : []));
}

// Each of `parts` is a class, a heading and a text. Those with no text are left out.
function headedTexts(parts) {
  return parts.flatMap(([className, heading, text]) => (text ? [element("h5", {}, heading), element("pre", { className }, text)] : []));
}

// The page holds no view, which would take kilobytes, and enlarges its own canvas instead.
function cropFigure(view, { width, height }) {
  const [left, top, right, bottom] = view, source = [left * width, top * height, (right - left) * width, (bottom - top) * height];
  const scale = CROP_SIDE / Math.max(source[2], source[3]);
  const size = { width: Math.ceil(source[2] * scale), height: Math.ceil(source[3] * scale) };
  const caption = `The canvas in the box of its zoom, [${view.map((side) => Math.round(1000 * side)).join(", ")}]`;
  const crop = element("canvas", { className: "crop", role: "img", ariaLabel: caption, source, ...size });
  return element("figure", {}, element("figcaption", {}, caption), crop);
}

function drawCrop(crop, canvas) {
  crop.getContext("2d").drawImage(canvas, ...crop.source, 0, 0, crop.width, crop.height);
}
