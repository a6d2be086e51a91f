// The call that a person is putting together. The form and the picture both edit it, and both follow it.

const KEPT_BETWEEN_TURNS = ["colour", "radius", "opacity", "sliders"];
export const PLACES = ["point", "line", "box", "cells", "placed"];

export class Draft {
  /** `tool` is as `serve/controls.py` describes it. */
  constructor(tool) {
    this.tool = tool;
    this.values = {};
    this.listeners = [];
    this.clear();
  }

  /** The tool's arguments that have this control. */
  all(control) {
    return this.tool.arguments.filter((argument) => argument.control === control);
  }

  /** The value of the first of those. */
  valueOf(control) {
    return this.values[this.all(control)[0]?.name];
  }

  /** A `drawn` line stands in place of the values until they change. It has its `calls`, and the `strokes` of those. */
  set(changes, drawn) {
    Object.assign(this.values, changes);
    this.drawn = drawn;
    this.isEdited = true;
    for (const listener of this.listeners) listener(changes);
  }

  /** Empties all but the brush. */
  clear() {
    const isKept = ({ control, name }) => KEPT_BETWEEN_TURNS.includes(control) && this.values[name];
    const others = this.tool.arguments.filter((argument) => !isKept(argument));
    this.set(Object.fromEntries(others.map((argument) => [argument.name, firstValue(argument)])));
    this.isEdited = false;
  }

  /** What would be played, in one turn. */
  get calls() {
    return this.drawn?.calls ?? [{ tool: this.tool.name, arguments: this.values }];
  }

  /** How many steps that would spend. */
  get steps() {
    return this.drawn?.strokes.length ?? this.tool.steps ?? Math.max(1, (this.valueOf("line")?.length ?? 0) - 1);
  }

  /** The first argument that still lacks a value, if any. */
  get missing() {
    if (this.drawn) return undefined;
    return this.tool.arguments.find(({ name, control, count }) => {
      const value = this.values[name];
      return value === undefined || (count > 0 && value.length !== count) || (PLACES.includes(control) && !value.length);
    });
  }
}

function firstValue({ control, count, span: [low, high] }) {
  const share = { colour: 0, radius: 0.1, opacity: 1, sliders: 0.5 }[control];
  if (share !== undefined) return Array(count).fill(Math.round(share * high));
  return { integer: low, picture: low, list: [], line: [] }[control];
}
