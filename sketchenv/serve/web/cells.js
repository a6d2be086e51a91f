// Gestures on a grid: walking to a cell, covering cells with a piece, and picking one up. A cell is [row, column].
import { shape } from "./dom.js";

const STEPS = { up: [-1, 0], right: [0, 1], down: [1, 0], left: [0, -1] };
const isCell = (cell) => Array.isArray(cell) && cell.length === 2 && cell.every(Number.isInteger);
const same = (cell, other) => String(cell) === String(other);
const shifted = (cell, by, times = 1) => cell.map((value, axis) => value + times * by[axis]);
const isOn = (grid, [row, column]) => row >= 0 && row < grid.rows && column >= 0 && column < grid.columns;
const cellAt = (grid, [x, y]) => [y - grid.top, x - grid.left].map((offset) => Math.floor(offset / grid.pitch));

function squares(grid, cells, picture, kind = "cell") {
  return cells.map(([row, column]) => {
    const [x, y] = picture.toPixels([grid.left + column * grid.pitch, grid.top + row * grid.pitch]);
    const [width, height] = picture.toPixels([grid.pitch, grid.pitch]);
    return shape("rect", { class: kind, x, y, width, height });
  });
}

/** Sets a direction and a count from a cell that is in line with the walker. It knows nothing of walls. */
export function walk(draft, grid) {
  const [[direction], [count]] = [draft.all("direction"), draft.all("integer")];
  return {
    hint: "Click a cell in line with you.",
    canPlayAtOnce: true,
    down(at) {
      const cell = cellAt(grid, at);
      const offset = shifted(cell, grid.walker, -1);
      const way = isOn(grid, cell) && Object.keys(STEPS).find((name) => same(STEPS[name], offset.map(Math.sign)));
      draft.set(way ? { [direction.name]: way, [count.name]: Math.abs(offset[0] + offset[1]) } : { [direction.name]: undefined });
    },
    drag(at) {
      this.down(at);
    },
    onSent() { // the next click may come before the picture has changed
      const from = grid.walker;
      grid.walker = shifted(from, STEPS[draft.values[direction.name]], draft.values[count.name]);
      return () => (grid.walker = from);
    },
    shapes(picture) {
      const step = STEPS[draft.values[direction.name]];
      const length = step ? Math.min(draft.values[count.name] ?? 0, Math.max(grid.rows, grid.columns)) : 0;
      return squares(grid, Array.from({ length }, (_, index) => shifted(grid.walker, step, index + 1)), picture);
    },
  };
}

/** Lays the chosen piece where the pointer is, or else picks cells one by one. */
export function cover(draft, grid) {
  const [argument] = draft.all("cells");
  const chosenCells = () => (draft.values[argument.name] ?? []).filter(isCell);
  const setCells = (cells) => draft.set({ [argument.name]: cells });
  const outlineOf = (name) => (Object.hasOwn(grid.pieces, name) ? aboutMiddle(grid.pieces[name]) : undefined);
  let piece = draft.valueOf("choice");
  let outline = outlineOf(piece); // the piece's cells about its middle one
  let anchor, hovered;
  let oneByOne = false;

  draft.listeners.push((changes) => {
    if (piece === draft.valueOf("choice")) return;
    piece = draft.valueOf("choice");
    outline = outlineOf(piece);
    anchor = undefined;
    if (outline && !oneByOne && !(argument.name in changes)) setCells([]);
  });

  function reshape(change) {
    outline = outline?.map(change);
    const earlier = chosenCells();
    anchor ??= outline && (earlier[0] ?? [grid.rows >> 1, grid.columns >> 1]);
    if (outline) setCells(outline.map((cell) => shifted(cell, anchor)));
  }

  const hasPieces = Object.keys(grid.pieces).length > 0;
  const isLaying = () => outline && !oneByOne;
  return {
    hint: hasPieces ? "Choose a piece, turn it, and click or drag it into place." : "Click cells.",
    actions: !hasPieces ? [] : [
      { label: "Turn", key: "r", run: () => reshape(([row, column]) => [column, 0 - row]) },
      { label: "Flip", key: "f", run: () => reshape(([row, column]) => [row, 0 - column]) },
      { label: "Cell by cell", key: "c", run: () => (oneByOne = !oneByOne), isToggle: true },
    ],
    down(at) {
      const cell = cellAt(grid, at);
      if (isLaying() || !isOn(grid, cell)) return this.drag(at);
      const others = chosenCells().filter((other) => !same(other, cell));
      setCells(others.length < chosenCells().length ? others : [...others, cell]);
    },
    drag(at) {
      if (!isLaying() || !isOn(grid, cellAt(grid, at))) return;
      [anchor, hovered] = [cellAt(grid, at), undefined];
      reshape((cell) => cell);
    },
    hover(at) {
      hovered = at && isOn(grid, cellAt(grid, at)) ? cellAt(grid, at) : undefined;
    },
    shapes(picture) {
      const ghost = !hovered ? [] : isLaying() ? outline.map((cell) => shifted(cell, hovered)) : [hovered];
      return [...squares(grid, ghost, picture, "cell hovered"), ...squares(grid, chosenCells(), picture)];
    },
  };
}

/** Picks a piece that lies on the grid, by a click on it or by its name, and with it the cells that it lies on. */
export function pick(draft, grid) {
  const [[choice], [argument]] = [draft.all("choice"), draft.all("placed")];
  const cellsOf = (name) => (Object.hasOwn(grid.placed, name) ? grid.placed[name] : []);
  let piece;
  function followPiece() {
    if (piece === draft.values[choice.name]) return;
    piece = draft.values[choice.name];
    draft.set({ [argument.name]: cellsOf(piece) });
  }
  draft.listeners.push(followPiece);
  followPiece();
  return {
    hint: "Click a piece on the board.",
    down(at) {
      const clicked = Object.keys(grid.placed).find((name) => cellsOf(name).some((cell) => same(cell, cellAt(grid, at))));
      if (clicked) draft.set({ [choice.name]: clicked, [argument.name]: cellsOf(clicked) });
    },
    drag() {},
    shapes: (picture) => squares(grid, (draft.values[argument.name] ?? []).filter(isCell), picture),
  };
}

function aboutMiddle(cells) {
  const spread = (cell) => cells.reduce((sum, other) => sum + Math.hypot(...shifted(other, cell, -1)), 0);
  const middle = cells.reduce((best, cell) => (spread(cell) < spread(best) ? cell : best));
  return cells.map((cell) => shifted(cell, middle, -1));
}
