// Text from a run only ever goes into textContent.
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const slider = one("#slider"), canvas = one("canvas");
let replay, patches, timer, opening = 0;

function showGroup(name) {
  for (const button of all("#groups button")) button.ariaPressed = button.dataset.group === name;
  for (const section of all("section")) section.hidden = section.dataset.group !== name;
  const tiles = all(".gallery button"), isEnv = tiles.some((tile) => tile.dataset.env === name);
  for (const tile of tiles) tile.hidden = isEnv && tile.dataset.env !== name;
  const first = tiles.find((tile) => !tile.hidden && !tile.disabled);
  if (first) openEpisode(first);
}

function loadImage(source) {
  return new Promise((resolve) => {
    const image = new Image();
    image.onload = () => resolve(image);
    image.src = source;
  });
}

function showBriefing(parts) {
  const figures = parts.flatMap((part, index) => {
    if (!part.image) return [];
    const figure = document.createElement("figure"), caption = document.createElement("figcaption");
    caption.textContent = typeof parts[index - 1] === "string" ? parts[index - 1] : "";
    figure.append(caption, Object.assign(new Image(), { src: part.image, alt: caption.textContent }));
    return [figure];
  });
  one("#briefing").replaceChildren(...figures);
}

// An episode's data is parsed only when it is opened, which keeps a page of hundreds quick.
async function openEpisode(tile) {
  const ticket = ++opening, data = JSON.parse(document.getElementById(tile.dataset.replay).textContent);
  const images = await Promise.all(data.frames.map((frame) => frame.image && loadImage(frame.image)));
  if (ticket !== opening) return;
  [replay, patches] = [data, images];
  pause();
  for (const other of all(".gallery button")) other.ariaPressed = other === tile;
  one("#title").textContent = tile.title;
  one("#instruction").textContent = replay.instruction;
  showBriefing(replay.briefing);
  [canvas.width, canvas.height] = [replay.width, replay.height];
  slider.max = replay.frames.length - 1;
  one("#viewer").hidden = false;
  showStep(replay.frames.length - 1);
}

function showStep(step) {
  const context = canvas.getContext("2d"), frame = replay.frames[step];
  replay.frames.slice(0, step + 1).forEach(({ x, y }, index) => patches[index] && context.drawImage(patches[index], x, y));
  slider.value = step;
  one("#position").textContent = `step ${step} of ${slider.max}, score ${frame.score.toFixed(4)}`;
  for (const name of ["reasoning", "reply", "feedback"]) one(`#${name}`).textContent = frame[name] ?? "";
  one("#feedback").className = frame.invalid ? "bad" : "";
  one("#sketches").replaceChildren(...(frame.sketches ?? []).map(picture));
  showSearch(frame.search);
}

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const picture = (source) => element("img", { src: source, alt: "sketch" });

// One column a branch: its proposed move at the top, then its rollout.
function showSearch(search) {
  one("#search").hidden = !search;
  if (!search) return;
  one("#vote").textContent = (search.vote_is_valid ? "" : "(No readable vote: the first candidate was taken.)\n") + search.vote;
  const turn = (step) => element("li", {}, element("pre", { textContent: step.reply }),
    element("pre", { textContent: step.feedback, className: step.invalid ? "bad" : "quiet" }), ...step.pictures.map(picture));
  one("#branches").replaceChildren(...search.branches.map((steps, index) => {
    const chosen = index === search.chosen, title = `Candidate ${index + 1}${chosen ? ", chosen" : ""}`;
    return element("div", { className: chosen ? "chosen" : "" }, element("h3", { textContent: title }), element("ol", {}, ...steps.map(turn)));
  }));
}

function pause() {
  timer = clearInterval(timer);
  one("#play").textContent = "Play";
}

one("#play").onclick = () => {
  if (timer) return pause();
  if (slider.value === slider.max) showStep(0);
  one("#play").textContent = "Pause";
  const advance = () => (slider.value === slider.max ? pause() : showStep(slider.valueAsNumber + 1));
  timer = setInterval(advance, Math.min(700, 8000 / slider.max));
};
slider.oninput = () => (pause(), showStep(slider.valueAsNumber));
for (const button of all("#groups button")) button.onclick = () => showGroup(button.dataset.group);
for (const tile of all(".gallery button")) {
  tile.onclick = () => openEpisode(tile).then(() => one("#viewer").scrollIntoView({ block: "nearest" }));
}
showGroup(one("#groups button").dataset.group);
