// A field for each argument of a tool. Whatever can be drawn or clicked can be typed here too.
import { button, element, shape } from "./dom.js";
import { PLACES } from "./draft.js";

const NUMBERS = ["integer", "picture"];

/** The fields for `draft`. `pieces` holds the cells of the choices that are pieces. */
export function fieldsFor(draft, pieces) {
  const isPlace = ({ control }) => PLACES.includes(control); // these come last, for the pointer sets them
  return draft.tool.arguments.toSorted((one, other) => isPlace(one) - isPlace(other)).map((argument) => {
    const id = `argument-${argument.name}`;
    const value = {
      get: () => draft.values[argument.name],
      set: (next) => draft.set({ [argument.name]: next }),
      follow: (show) => (draft.listeners.push(show), show()),
    };
    const inputs = argument.choices.length
      ? [choices(argument, value, pieces)]
      : [typed(argument, value), ...(WIDGETS[argument.control]?.(argument, value) ?? [])];
    inputs[0].id = id;
    const label = element("label", { htmlFor: id }, argument.name);
    return element("div", { className: "field" }, label, ...inputs, element("small", {}, argument.help));
  });
}

function typed({ control, span, holds_lists: holdsLists }, value) {
  const isText = control === "text";
  const properties = NUMBERS.includes(control) ? { type: "number", min: span[0], max: span[1] } : { type: "text" };
  const input = isText ? element("textarea", { rows: 3, spellcheck: false }) : element("input", properties);
  function read() {
    if (isText) return input.value || undefined;
    const found = parsed(input.value, control);
    return holdsLists && found?.length && !found.some(Array.isArray) ? [found] : found;
  }
  input.oninput = () => value.set(read());
  value.follow(() => {
    const written = isText ? value.get() : JSON.stringify(value.get())?.replaceAll(",", ", ");
    if (JSON.stringify(read()) !== JSON.stringify(value.get())) input.value = written ?? ""; // or it would undo typing
  });
  return input;
}

/** JSON. A list may lack its outer brackets, and its words their quotes: `e4, d5` and `[1, 2], [2, 3]` will do. */
function parsed(text, control) {
  if (NUMBERS.includes(control) || control === "json") return fromJson(text);
  const whole = fromJson(text);
  if (Array.isArray(whole)) return whole;
  const words = text.replace(/^\s*\[|\]\s*$/g, "").split(/[\s,]+/).filter(Boolean);
  const isFlat = words.every((word) => !/[[\]{}]/.test(word));
  return fromJson(`[${text}]`) ?? (isFlat ? words.map((word) => fromJson(word) ?? word) : undefined);
}

function fromJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return /^[-+]?\.?\d+\.?$/.test(text.trim()) ? Number(text) : undefined; // such as .5
  }
}

function choices(argument, value, pieces) {
  const inHand = argument.choices.filter((choice) => Object.hasOwn(pieces, choice));
  const buttons = (inHand.length ? inHand : argument.choices).map((choice) => {
    const made = button(choice, () => value.set(choice), ...(inHand.length ? [thumbnail(pieces[choice])] : []));
    value.follow(() => (made.ariaPressed = value.get() === choice));
    return made;
  });
  return element("div", { className: "row", role: "group", ariaLabel: argument.name }, ...buttons);
}

function thumbnail(cells) {
  const [rows, columns] = [0, 1].map((axis) => 1 + Math.max(...cells.map((cell) => cell[axis])));
  const side = Math.max(5, rows, columns);
  const squares = cells.map(([y, x]) => shape("rect", { x, y, width: 0.9, height: 0.9 }));
  return shape("svg", { viewBox: `${(columns - side) / 2} ${(rows - side) / 2} ${side} ${side}` }, ...squares);
}

/** While a stroke's two ends are equal, the first slider moves both. */
function sliders({ name, control, count, span }, value) {
  const made = Array.from({ length: count }, (_, index) => {
    const slider = element("input", { type: "range", min: span[0], max: span[1], ariaLabel: `${name} ${index + 1}` });
    slider.oninput = () => {
      const before = made.map((each, at) => value.get()?.[at] ?? each.valueAsNumber);
      const movesAll = control !== "sliders" && index === 0 && new Set(before).size === 1;
      value.set(before.map((old, at) => (movesAll || at === index ? slider.valueAsNumber : old)));
    };
    value.follow(() => (slider.value = value.get()?.[index] ?? slider.value));
    return slider;
  });
  return [element("div", { className: "row" }, ...made)];
}

function colourPicker({ name }, value) {
  const picker = element("input", { type: "color", ariaLabel: `${name} picker` });
  picker.oninput = () => value.set(picker.value.match(/\w\w/g).map((digits) => parseInt(digits, 16)));
  value.follow(() => {
    const digits = (value.get() ?? []).map((part) => Number(part).toString(16).padStart(2, "0")).join("");
    if (/^[\da-f]{6}$/.test(digits)) picker.value = `#${digits}`;
  });
  return [picker];
}

const WIDGETS = { sliders, radius: sliders, opacity: sliders, colour: colourPicker };
