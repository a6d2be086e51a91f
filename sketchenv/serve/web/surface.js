// Lets a mouse, a pen or a finger edit the draft on a picture.
//
// A gesture has `down(at, picture)`, `drag(at, picture)` and maybe `hover(at)`, where `at` is [x, y] in shares of the
// picture, and `shapes(picture)`, which draws the draft. Its `hint` and any `actions` go into the form.
import { cover, walk } from "./cells.js";
import { shape } from "./dom.js";
import { box, points } from "./drawing.js";

const WHOLE = [0, 0, 1, 1];
const REACH = { touch: 22, pen: 12, mouse: 12 }; // how near a handle must be, in pixels of the screen

/** The gesture that suits a tool's arguments, if any does. */
export function gestureFor(draft, { grid }, laid) {
  const has = (control) => draft.all(control).length > 0;
  if (has("point")) return points(draft);
  if (has("box")) return box(draft);
  if (has("cells") && grid) return cover(draft, grid, laid);
  if (has("direction") && has("integer") && grid?.walker) return walk(draft, grid);
  return undefined;
}

/** Puts a gesture on the latest of `frames`. `onFinished` is called when a pointer is lifted. */
export function attach(gesture, draft, frames, { view }, onFinished) {
  for (const frame of frames) frame.querySelector("svg")?.remove();
  if (!gesture || !frames.length) return;
  // A box may lie on the task's own pictures, which are never zoomed. A stroke may not, or a reference could be traced.
  const isOfTask = (frame) => frame.closest("section").matches(":first-of-type");
  const earlier = gesture.suitsEveryPicture ? frames.slice(0, -1).filter(isOfTask) : [];
  const pictures = [...earlier.map((frame) => overlay(frame, WHOLE)), overlay(frames.at(-1), view)];
  let inUse = pictures.at(-1);
  const redraw = () => pictures.forEach((each) => each.svg.replaceChildren(...(each === inUse ? gesture.shapes(each) : [])));
  draft.listeners.push(redraw);
  redraw();

  for (const picture of pictures) {
    const { svg } = picture;
    let pointer; // the one that is down. A second finger is ignored
    svg.onpointerdown = (event) => {
      if (event.button !== 0 || pointer !== undefined) return;
      event.preventDefault();
      document.activeElement.blur(); // so that Enter plays the draft, and does not press the last button again
      svg.setPointerCapture((pointer = event.pointerId));
      inUse = Object.assign(picture, { reach: REACH[event.pointerType] ?? REACH.mouse });
      gesture.down(picture.locate(event), picture);
    };
    svg.onpointermove = (event) => {
      if (event.pointerId === pointer) return gesture.drag(picture.locate(event), picture);
      gesture.hover?.(picture.locate(event));
      if (gesture.hover) redraw();
    };
    svg.onpointerleave = () => (gesture.hover?.(undefined), redraw());
    svg.onpointerup = svg.onpointercancel = (event) => {
      if (event.pointerId !== pointer) return;
      pointer = undefined;
      if (event.type === "pointerup") onFinished();
    };
  }
}

function overlay(frame, view) {
  const { naturalWidth: width, naturalHeight: height } = frame.firstChild;
  const svg = frame.appendChild(shape("svg", { viewBox: `0 0 ${width} ${height}` }));
  return {
    svg,
    view,
    width,
    height,
    /** Pixels of the screen to one of the picture. */
    get scale() {
      return svg.clientWidth / width || 1;
    },
    toPixels: ([x, y]) => [x * width, y * height],
    distance: (from, to) => Math.hypot((to[0] - from[0]) * svg.clientWidth, (to[1] - from[1]) * svg.clientHeight),
    locate(event) {
      const bounds = svg.getBoundingClientRect();
      return [(event.clientX - bounds.left) / bounds.width, (event.clientY - bounds.top) / bounds.height];
    },
  };
}
