// One task, as one or two agents played it, on one slider.
const PLAY_MILLISECONDS = 10000, LONGEST_PAUSE = 1000;

class Viewer {
  // `onStep` hears of each step that the reader moves to.
  constructor(onStep) {
    Object.assign(this, { onStep, sides: [], slider: one("#slider"), opening: 0 });
    this.slider.oninput = () => this.moveTo(this.slider.valueAsNumber);
    one("#previous-step").onclick = () => this.moveTo(this.step - 1);
    one("#next-step").onclick = () => this.moveTo(this.step + 1);
    one("#next-refusal").onclick = () => this.moveTo(this.refusals.find((step) => step > this.step) ?? this.refusals[0]);
    one("#previous-turn").onclick = () => this.moveTo(this.turnEnds.findLast((step) => step < this.step) ?? 0);
    one("#next-turn").onclick = () => this.moveTo(this.turnEnds.find((step) => step > this.step) ?? this.last);
    one("#show-marks").onchange = () => this.show(this.step);
    one("#play").onclick = () => (this.timer ? this.pause() : this.play(this.step === this.last ? 0 : this.step));
  }

  // Each of `players` is an episode and a label. Resolves to false if another has been opened meanwhile.
  async open(players, title) {
    const ticket = ++this.opening, sides = await Promise.all(players.map((player) => Side.open(...player)));
    if (ticket !== this.opening) return false;
    this.pause();
    for (const side of this.sides) side.root.remove();
    const { task } = sides[0];
    this.sides = sides;
    this.slider.max = this.last = Math.max(...sides.map((side) => side.last));
    const steps = Array.from({ length: this.last + 1 }, (_, step) => step);
    this.refusals = steps.filter((step) => sides.some((side) => side.frames[step]?.refusal));
    one("#next-refusal").disabled = !this.refusals.length;
    const inTurns = sides.filter((side) => side.hasLongTurns);
    this.turnEnds = inTurns.flatMap((side) => side.turns.map((turn) => turn.last)).sort((a, b) => a - b);
    one("#previous-turn").hidden = one("#next-turn").hidden = !inTurns.length;
    one("#title").textContent = title;
    one("#instruction").textContent = task.instruction;
    one("#progress-name").textContent = task.progress;
    one("#briefing").replaceChildren(...task.briefing.map((part) => figure(...part, task.start ? "exact" : "")));
    one("#tracks").replaceChildren(...sides.map((side) => side.track(this.last)));
    one("#stage").style.setProperty("--sides", sides.length);
    one("#stage").append(...sides.map((side) => side.root));
    one("#viewer").hidden = false;
    return true;
  }

  close() {
    this.opening++;
    this.pause();
    one("#viewer").hidden = true;
  }

  show(step) {
    this.slider.value = this.step = Math.min(Math.max(step, 0), this.last);
    one("#position").textContent = `Step ${this.step} of ${this.last}`;
    for (const side of this.sides) side.show(this.step, one("#show-marks").checked);
  }

  moveTo(step) {
    this.pause();
    this.show(step);
    this.onStep(this.step);
  }

  play(step) {
    this.show(step);
    this.onStep(this.step);
    if (this.step === this.last) return this.pause();
    one("#play").textContent = "Pause";
    const pause = Math.min(LONGEST_PAUSE, PLAY_MILLISECONDS / this.last) / one("#speed").value;
    this.timer = setTimeout(() => this.play(this.step + 1), pause);
  }

  pause() {
    this.timer = clearTimeout(this.timer);
    one("#play").textContent = "Play";
  }
}
