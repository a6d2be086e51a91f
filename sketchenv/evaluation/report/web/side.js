// One agent's episode in the viewer.
const ENDINGS = {
  done: (steps) => `It ended by the task's rules after ${steps}.`,
  budget: (steps) => `It spent its whole budget of ${steps}.`,
  turns: (steps) => `It ran out of turns after ${steps}.`,
  stopped: (steps) => `It ended after ${steps}, when the agent had no more moves.`,
  context: () => "It was cut short when the conversation outgrew the model's context.",
  declined: () => "It was cut short when the model or a filter declined.",
  failed: (steps) => `It failed after ${steps}, and is not in the means.`,
  unfinished: (steps) => `It is unfinished after ${steps}, and is not in the means.`,
};
const LONGEST_STATUS = 400, WIDEST_CANVAS = 380;  // as in viewer.css

class Side {
  static async open(episode, label) {
    const replay = await readData(episode.replay), task = await readData(replay.task);
    const names = [task.start, ...replay.frames.map((frame) => frame.patch?.[0])];
    const [start, ...patches] = await Promise.all(names.map((name) => name && readPicture(name)));
    return new Side({ episode, label, replay, task, start, patches, frames: replay.frames });
  }

  constructor(fields) {
    Object.assign(this, fields);
    this.last = this.frames.length - 1;
    this.turns = numberTurns(this.replay.turns);
    this.hasLongTurns = this.turns.some((turn) => turn.first !== turn.last);  // or empty ones
    this.root = one("#side").content.firstElementChild.cloneNode(true);
    this.status = one(".status", this.root);
    one("h4", this.root).textContent = this.label;
    one(".canvas", this.root).hidden = !this.start;
    one(".answered", this.root).hidden = !this.turns.some((turn) => turn.picture);
    if (this.start) this.setUpCanvas();
    this.explain();
  }

  setUpCanvas() {
    const canvas = Object.assign(one("canvas", this.root), { width: this.start.width, height: this.start.height });
    canvas.classList.toggle("large", canvas.width > WIDEST_CANVAS);  // shrunk without smoothing, it would lose thin walls
    this.context = canvas.getContext("2d", { willReadFrequently: true });
    this.context.drawImage(this.start, 0, 0);
    if (this.frames.some((frame) => frame.stroke)) this.painter = new Painter(this.context, this.last);
    if (this.replay.overlay) showPicture(this.replay.overlay, one(".overlay", this.root));
  }

  explain() {
    const { episode, replay, turns } = this;
    const inTurns = this.hasLongTurns || episode.ending === "turns" ? ` in ${counted(turns.length, "turn")}` : "";
    const ending = ENDINGS[episode.ending](counted(turns.at(-1)?.last ?? 0, "step") + inTurns);
    const score = episode.score === null ? "No score." : `Final score ${episode.score.toFixed(3)}.`;
    const error = episode.error ? [element("span", { className: "bad" }, ` ${episode.error}`)] : [];
    one(".verdict", this.root).append(element("b", { className: "whose" }, `${this.label}. `), element("b", {}, score), ` ${ending} ${replay.reason}`, ...error);
    one(".facts", this.root).append(...replay.facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
    if (replay.picture) one(".extra", this.root).append(figure(...replay.picture, "small exact"));
  }

  track(steps) {
    const worst = Math.max(1e-9, ...this.frames.map((frame) => frame.regret?.[0] ?? 0));
    const line = (step, y1, y2, kind) => shape("line", { x1: step, x2: step, y1, y2, class: kind });
    const ends = this.turns.filter((turn) => this.hasLongTurns || turn.view);
    const lines = this.frames.flatMap((frame, step) => [
      ...(frame.regret?.[0] > 0 ? [line(step, 3, 3 - (1.7 * frame.regret[0]) / worst, "regret")] : []),
      ...(frame.refusal ? [line(step, 0, 1.2, "refusal")] : []),
    ]);
    const label = `${this.label}: ${counted(this.frames.filter((frame) => frame.refusal).length, "refused step")}`;
    const box = { class: "track", viewBox: `0 0 ${Math.max(steps, 1)} 3`, preserveAspectRatio: "none", role: "img" };
    return shape("svg", box, shape("title", {}, label), ...lines, ...ends.map((turn) => line(turn.last, 0, 3, turn.view ? "turn zoomed" : "turn")));
  }

  show(wanted, withMarks) {
    const step = Math.min(wanted, this.last), frame = this.frames[step], isLast = step === this.last;
    if (this.start) this.drawCanvas(step);
    else this.showPictures(step);
    const turns = turnsAt(this.turns, step), viewed = turns.filter((turn) => turn.view);
    const views = viewed.map(({ view }) => [["box", [view.slice(0, 2), view.slice(2)], true], "view"]);
    const mistakes = (isLast ? this.replay.marks : []).map((mark) => [mark, "mistake"]);
    const marks = withMarks ? [...mistakes, ...(frame.marks ?? []).map((mark) => [mark, "fault"]), ...views] : [];
    one(".marks", this.root).replaceChildren(...["halo", ""].flatMap((layer) => marks.map((mark) => markPath(...mark, layer))));
    one(".overlay", this.root).hidden = !(withMarks && isLast && this.replay.overlay);
    this.showStatus(frame, wanted > this.last);
    this.showWords(frame, step);
    this.showTurns(turns);
    for (const crop of all(".crop", this.root)) drawCrop(crop, this.context.canvas);
  }

  // Within a turn its words stay as they are, and so does the reader's place in them.
  showTurns(turns) {
    const numbers = turns.map((turn) => turn.number).join();
    if (numbers === this.shownTurns) return;
    this.shownTurns = numbers;
    const pictures = turns.filter((turn) => turn.picture).map((turn) => figure(`Its picture in turn ${turn.number}`, turn.picture));
    one(".answered", this.root).replaceChildren(...pictures);
    one(".turns", this.root).replaceChildren(...turns.map((turn) => turnBlock(turn, this)));
    one(".search", this.root).replaceChildren(...turns.flatMap((turn) => (turn.search ? searchTree(turn.search) : [])));
  }

  drawCanvas(step) {
    const frames = this.frames.slice(0, step + 1), strokes = [];
    for (const frame of frames) {
      strokes.length -= frame.undone ?? 0;
      if (frame.stroke) strokes.push(frame.stroke);
    }
    if (this.painter) return this.painter.paint(strokes);
    this.context.drawImage(this.start, 0, 0);
    frames.forEach(({ patch }, index) => patch && this.context.drawImage(this.patches[index], patch[1], patch[2]));
  }

  showPictures(step) {
    const drawnAt = this.frames.findLastIndex((frame, index) => index <= step && frame.pictures);
    const caption = drawnAt ? `Drawn in step ${drawnAt}` : "The standard sketch, which a model sees only if it is given";
    one(".pictures", this.root).replaceChildren(...(this.frames[drawnAt]?.pictures ?? []).map((name) => figure(caption, name)));
    one(".shown", this.root).hidden = !this.frames.some((frame) => frame.pictures);
  }

  showStatus(frame, isOver) {
    const regret = frame.regret && !isOver ? `, regret ${frame.regret[0].toFixed(4)}` : "";
    const over = isOver ? ` It ended at step ${this.last}.` : "";
    this.status.replaceChildren(element("b", {}, this.label), `: score ${frame.score.toFixed(4)}${regret}.${over} `);
    if (frame.refusal && !isOver) {
      const reason = `Refused (${frame.refusal.toLowerCase()}): ${(frame.feedback ?? "").slice(0, LONGEST_STATUS)}`;
      this.status.append(element("span", { className: "bad" }, reason));
    }
  }

  showWords(frame, step) {
    const [, gain, move] = frame.regret ?? [];
    const isClosing = step > (this.turns.at(-1)?.last ?? 0);  // it is not the agent's, and only ends the episode
    one(".step-words", this.root).replaceChildren(...headedTexts([
      ["call", `Step ${step} played`, isClosing ? "(nothing: it only ends the episode)" : frame.call],
      ["feedback", "The env said", frame.feedback],
      ["expert-move", `The expert would have gained ${gain?.toFixed(4)} by`, move],
    ]));
  }
}

// `style` is the class of any mark but a right one: a refused move, a mistake that the rules allowed, or a view.
function markPath([kind, points, isFault], style, layer) {
  const [[x, y] = [0, 0], [farX, farY] = []] = points, arm = 0.022;
  const d = {
    line: points.length ? `M${points.join("L")}` : "",
    box: `M${x},${y}H${farX}V${farY}H${x}Z`,
    cross: `M${x - arm},${y - arm}l${2 * arm},${2 * arm}M${x + arm},${y - arm}l${-2 * arm},${2 * arm}`,
  }[kind];
  return shape("path", { d, class: layer || `${kind} ${isFault ? style : ""}` });
}

// One column a branch: its proposed move at the top, then its rollout.
function searchTree(search) {
  const turn = (step) => element("li", {},
    element("pre", {}, step.reply),
    element("pre", { className: step.invalid ? "bad" : "quiet", hidden: !step.feedback }, step.feedback),
    ...step.pictures.map((src) => element("img", { src, alt: "What the rollout showed" })));
  const branches = search.branches.map((steps, index) => {
    const isChosen = index === search.chosen, title = `Candidate ${index + 1}${isChosen ? ", chosen" : ""}`;
    return element("div", { className: isChosen ? "chosen" : "" }, element("h5", {}, title), element("ol", {}, ...steps.map(turn)));
  });
  const heading = search.vote_is_valid ? "Its vote on the moves that it tried" : "No readable vote: the first candidate was taken";
  return [element("h5", {}, heading), element("pre", { className: "vote" }, search.vote), element("div", { className: "branches" }, ...branches)];
}
