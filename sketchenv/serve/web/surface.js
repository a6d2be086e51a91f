// Lets a mouse, a pen or a finger edit the draft on a picture.
//
// A gesture has `down(at, picture)`, `drag(at, picture)` and maybe `up(picture)` and `hover(at)`, where `at` is [x, y] in
// shares of the picture, and `shapes(picture)`, which draws the draft. Its `hint` and any `actions` go into the form.
// Any `onSent()` is called as its move sets out, and returns what undoes its changes.
import { cover, pick, walk } from "./cells.js";
import { shape } from "./dom.js";
import { box, line, points } from "./drawing.js";

const WHOLE = [0, 0, 1, 1];
const REACH = { touch: 22, pen: 12, mouse: 12 }; // how near a handle must be, in pixels of the screen

/** The gesture that suits a tool's arguments, if any does. `stepsLeft()` is how many its move may spend. */
export function gestureFor(draft, status, stepsLeft) {
  const { grid } = status.surface;
  const has = (control) => draft.all(control).length > 0;
  if (has("point")) return points(draft, status, stepsLeft);
  if (has("line")) return line(draft, status, stepsLeft);
  if (has("box")) return box(draft);
  if (has("cells") && grid) return cover(draft, grid);
  if (has("placed") && has("choice") && grid) return pick(draft, grid);
  if (has("direction") && has("integer") && grid?.walker) return walk(draft, grid);
  return undefined;
}

/** The one pointer that is down on a picture. A second finger is ignored. */
export const pointer = {
  id: undefined,
  onLifted: undefined,
  get isDown() {
    return this.id !== undefined;
  },
  lifted() {
    return this.isDown && new Promise((resolve) => (this.onLifted = resolve));
  },
  lift() {
    this.id = undefined;
    this.onLifted?.();
  },
};

/** Puts a gesture on those of `frames` that it suits, by a `status`. `onFinished` is called when a pointer is lifted. */
export function attach(gesture, draft, frames, status, onFinished) {
  for (const frame of frames) frame.querySelector("svg")?.remove();
  pointer.lift();
  if (!gesture) return undefined;
  const pictures = placesFor(gesture, frames, status).map(overlay);
  let inUse = pictures.at(-1);
  const redraw = () => pictures.forEach((each) => each.drafted.replaceChildren(...(each === inUse ? gesture.shapes(each) : [])));
  draft.listeners.push(redraw);
  redraw();

  for (const picture of pictures) {
    const { svg } = picture;
    svg.onpointerdown = (event) => {
      if (event.button !== 0 || pointer.isDown) return;
      event.preventDefault();
      document.activeElement.blur(); // so that Enter plays the draft, and does not press the last button again
      svg.setPointerCapture((pointer.id = event.pointerId));
      inUse = Object.assign(picture, { reach: REACH[event.pointerType] ?? REACH.mouse });
      gesture.down(picture.locate(event), picture);
    };
    svg.onpointermove = (event) => {
      if (event.pointerId === pointer.id) return gesture.drag(picture.locate(event), picture);
      gesture.hover?.(picture.locate(event));
      if (gesture.hover) redraw();
    };
    svg.onpointerleave = () => (gesture.hover?.(undefined), redraw());
    svg.onpointerup = svg.onpointercancel = svg.onlostpointercapture = (event) => {
      if (event.pointerId !== pointer.id) return;
      gesture.up?.(picture);
      pointer.lift();
      if (event.type === "pointerup") onFinished();
    };
  }
  return {
    /** The box of the view that the pointer was last used on, if that was one. */
    get box() {
      return inUse?.zoom?.box;
    },
    /** Leaves the draft's shapes on the picture, for the time until its move is shown. Returns what wipes them. */
    keepShapes() {
      const kept = inUse?.sent.appendChild(shape("g", {}, ...inUse.drafted.children));
      return () => kept?.remove();
    },
  };
}

/**
 * The frames that a gesture may use, with the latest last. Each has the `number` of the task's picture that it shows.
 * A box may lie on the task's own pictures, which are never zoomed. A stroke may not, or a reference could be traced.
 * The view of the chat option `zoom` comes after the canvas, and has that `zoom`.
 */
function placesFor(gesture, frames, { surface, pictures, zoom }) {
  const own = frames.slice(pictures.of_examples, frames.length - pictures.of_view);
  const ofTask = own.slice(0, pictures.of_task).map((frame, index) => ({ frame, view: WHOLE, number: index + 1 }));
  const isAnyLater = own.length > ofTask.length;
  const latest = isAnyLater ? { frame: own.at(-1), view: surface.view, number: pictures.in_view } : ofTask[pictures.in_view - 1];
  const others = gesture.suitsEveryPicture ? ofTask.filter((each) => each !== latest) : [];
  const zoomed = pictures.of_view ? [{ ...latest, frame: frames.at(-1), zoom }] : [];
  return latest ? [...others, latest, ...zoomed] : others;
}

/** In a frame's own pixels: the size of the whole picture, and the place in that of the frame's top left corner. */
function extentOf(size, { box, high, margin } = { box: WHOLE, high: 1, margin: 0 }) {
  const whole = size.map((side, axis) => ((side - 2 * margin) * high) / (box[axis + 2] - box[axis]));
  return [whole, whole.map((side, axis) => (side * box[axis]) / high - margin)];
}

/** On a `zoom` too, a gesture works in shares of the whole picture. */
function overlay({ frame, view, number, zoom }) {
  const size = [frame.firstChild.naturalWidth, frame.firstChild.naturalHeight];
  const [[width, height], corner] = extentOf(size, zoom);
  const [sent, drafted] = [shape("g", { class: "sent" }), shape("g")];
  const svg = frame.appendChild(shape("svg", { viewBox: [...corner, ...size].join(" ") }, sent, drafted));
  return {
    svg,
    sent,
    drafted,
    view,
    number,
    zoom,
    width,
    height,
    /** Pixels of the screen to one of the picture. */
    get scale() {
      return svg.clientWidth / size[0] || 1;
    },
    toPixels: ([x, y]) => [x * width, y * height],
    distance(from, to) {
      return this.scale * Math.hypot((to[0] - from[0]) * width, (to[1] - from[1]) * height);
    },
    locate(event) {
      const bounds = svg.getBoundingClientRect();
      const inFrame = [(event.clientX - bounds.left) / bounds.width, (event.clientY - bounds.top) / bounds.height];
      return [width, height].map((side, axis) => (corner[axis] + inFrame[axis] * size[axis]) / side);
    },
  };
}
