// The page: it asks the server for the episode, shows it, and sends the person's calls as turns.
import { failure, request } from "./connection.js";
import { prepareConversation } from "./conversation.js";
import { button, byId, element } from "./dom.js";
import { Draft } from "./draft.js";
import { fieldsFor } from "./form.js";
import { attach, gestureFor, pointer } from "./surface.js";

let status; // from /play: the task, the tools and the surface
let state; // of the session, with the whole conversation
let shown; // the status that the page shows, which lags while moves are played or a pointer is down
let frames = [];
let drafts = []; // one for each tool that takes arguments
let draft, gesture, overlay;
const moves = []; // that the person has made and the server has not yet played, in order
let nextTurn; // the number of the turn that the first of those is meant for
let stepsSent = 0; // by the moves since the picture that is shown
let isBusy = false;
let hasProblem = false;
let hasNews = false; // for the loop in `update`

function report(problem) {
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
  hasProblem = Boolean(problem);
}

/** The rules' refusal of the last move, which the conversation may have scrolled away. A problem matters more. */
function reportRefusal() {
  if (status.refusal && !hasProblem) Object.assign(byId("problem"), { textContent: `Refused: ${status.refusal}`, hidden: false });
}

/** Plays the waiting moves, and then shows what the server holds, whatever happened. */
async function update() {
  hasNews = true;
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  report("");
  while (hasNews) {
    hasNews = false;
    await playMoves();
    await refresh().catch((error) => !hasProblem && report(error.message));
  }
  document.body.ariaBusy = isBusy = false;
}

/** After a restart, the server has the same episode in a new session. */
async function catchUp() {
  status = await request("play");
  const isCurrent = state?.session === status.session && state.revision === status.revision;
  if (!isCurrent) state = await request(`sessions/${status.session}`);
}

async function playMoves() {
  while (moves.length) {
    try {
      await playFirst();
      moves.shift();
    } catch (error) {
      const isTheMovesFault = error.status === 422;
      const canWaitInForm = moves.length === 1 && isUntouched() && !playsAsDrawn(); // or the next stroke would replace it
      if (error.isFinal || error.status === 409) report(`${notPlayed(withdraw(moves.length).length)}. ${error.message}`);
      else if (isTheMovesFault || canWaitInForm) giveBack(withdraw(1)[0], error.message);
      else return report(`${notPlayed(moves.length)} yet: press Play to try again, or Clear. ${error.message}`);
    }
  }
}

/** Takes the first moves out of those waiting, and off the picture. */
function withdraw(count) {
  const taken = moves.splice(0, count);
  for (const { undoings = [] } of taken.toReversed()) undoings.forEach((undo) => undo?.());
  for (const { steps } of taken) stepsSent -= steps;
  return taken;
}

const notPlayed = (count) => (count === 1 ? "A move was not played" : `${count} moves were not played`);
const playsAsDrawn = () => gesture?.canPlayAtOnce && byId("at-once").checked;
const stepsLeft = () => Math.max(1, shown.budget - shown.steps - stepsSent);
const isUntouched = () => !draft?.isEdited && !pointer.isDown;
/** What gives a click its meaning, beside the picture's size. */
const bearingsOf = ({ surface, pictures }) => JSON.stringify([surface.view, surface.grid?.walker, pictures.in_view]);

async function playFirst() {
  const [{ calls, bearings }] = moves;
  const final = (reason) => Object.assign(new Error(reason), { isFinal: true });
  await catchUp();
  if (status.env_id !== shown.env_id || status.task !== shown.task || status.turns !== nextTurn) throw failure(409);
  if (state.terminated) throw final("The episode had ended.");
  if (bearings && bearings !== bearingsOf(status)) throw final("The move before had another result than the picture showed.");
  if (status.turns > shown.turns) reportRefusal();
  const turn = calls.length === 1 ? { call: calls[0] } : { reply: { calls: calls.map((call) => ({ name: call.tool, arguments: call.arguments })) } };
  const step = () => request(`sessions/${state.session}/step`, { revision: state.revision, ...turn });
  const after = await step().catch((error) => (error.status === 0 ? step() : Promise.reject(error))); // a repeat is played once
  state = { ...after, messages: [...state.messages.slice(0, after.kept), ...after.messages] };
  nextTurn += 1;
}

/** Into the form, to be corrected or sent again, unless the person has begun another there. */
function giveBack({ form }, reason) {
  report(`Nothing was played: ${reason}`);
  if (isUntouched()) drafts.find((each) => each.tool.name === form?.tool)?.set(form.values, form.drawn);
}

async function refresh() {
  await catchUp();
  const showConversation = await prepareConversation(state.messages, status.pictures.of_view);
  await pointer.lifted(); // a stroke must end on the picture on which it began
  if (hasNews || moves.length) return; // the old picture stays, with the waiting moves on it
  const [before, toolBefore] = [shown, draft?.tool.name];
  shown = structuredClone(status);
  [nextTurn, stepsSent] = [status.turns, 0];
  const isNewTask = before?.env_id !== status.env_id || before.task !== status.task;
  if (isNewTask || JSON.stringify(before.tools) !== JSON.stringify(status.tools)) {
    drafts = status.tools.filter((tool) => tool.arguments.length).map((tool) => new Draft(tool));
  }
  document.title = byId("title").textContent = status.env_id;
  byId("progress").textContent = `Task ${status.task} (${status.number} of ${status.count})`;
  reportRefusal();

  byId("playing").hidden = state.terminated;
  byId("ended").hidden = !state.terminated;
  frames = showConversation(byId("conversation"), isNewTask);
  if (state.terminated) showEnd();
  else choose(drafts.find((each) => each.tool.name === toolBefore) ?? drafts[0]);
}

function showEnd() {
  const isLast = status.number === status.count;
  const score = status.score === null ? "Like a model, you are not told its score." : `It scores ${status.score.toFixed(3)}.`;
  byId("result").textContent = `The episode is over. ${score}${isLast ? " That was the last task." : ""}`;
  byId("next").hidden = isLast;
  byId("next").focus();
}

/** Shows a tool's form. A tool that takes no arguments has none: its button plays it. */
function choose(chosen) {
  draft = chosen;
  const buttons = shown.tools.map((tool) => {
    const own = drafts.find((each) => each.tool.name === tool.name);
    const made = button(tool.name, () => (own ? choose(own) : playAtOnce(tool.name)));
    return Object.assign(made, { title: tool.description }, own ? { ariaPressed: own === draft } : { className: "plays" });
  });
  byId("tools").replaceChildren(...buttons);
  byId("form").hidden = !draft;
  if (!draft) return;

  draft.listeners = [showCost];
  showCost();
  gesture = frames.length ? gestureFor(draft, shown, stepsLeft) : undefined;
  overlay = attach(gesture, draft, frames, shown, () => playsAsDrawn() && !draft.missing && send());
  const fields = fieldsFor(draft, shown.surface.grid?.pieces ?? {});
  if (gesture?.actions?.length) fields.splice(1, 0, element("div", { className: "row" }, ...gesture.actions.map(actionButton)));
  byId("fields").replaceChildren(...fields, element("small", { className: "text" }, draft.tool.description));
  byId("hint").textContent = `${gesture?.hint ?? ""} ${draft.all("text").length ? "Ctrl+Enter" : "Enter"} plays.`;
  byId("at-once-label").hidden = !gesture?.canPlayAtOnce;
}

/** Where turns are not simply steps, what is left of each, and what the draft would spend. */
function showCost() {
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const left = `${counted(stepsLeft(), "step")} and ${counted(shown.turn_limit - nextTurn - moves.length, "turn")} left.`;
  const cost = draft.missing ? "" : `This spends ${counted(draft.steps, "step")}.`;
  const warning = draft.drawn?.isWhole === false ? "They do not reach the end of your line." : "";
  byId("cost").textContent = `${left} ${cost} ${warning}`.trim();
  byId("cost").hidden = shown.calls === 1 && shown.turn_limit === shown.budget && shown.tools.every((tool) => tool.steps === 1);
}

function playAtOnce(tool) {
  const unplayed = draft && !draft.missing ? ` The ${draft.tool.name} that you have not played will be left out.` : "";
  if (tool !== "submit" || confirm(`Submit, and end the episode?${unplayed}`)) play({ tool });
}

function actionButton({ label, key, run, isToggle }) {
  const made = button(`${label} (${key.toUpperCase()})`, () => {
    const isOn = run();
    if (isToggle) made.ariaPressed = isOn;
  });
  made.dataset.key = key;
  return made;
}

/** The draft is emptied at once, so that the next stroke can begin while this one is on its way. */
function send() {
  if (!draft.isEdited && (isBusy || moves.length)) return moves.length && update();
  const { missing, tool, values, drawn, calls, steps } = draft;
  if (missing) return report(`Nothing was played: ${missing.name} has no value yet, or one that cannot be read.`);
  const move = structuredClone({ calls, steps, form: { tool: tool.name, values, drawn } });
  if (overlay?.box && steps) move.calls.push({ tool: "zoom", arguments: { box: overlay.box } }); // so that the view stays
  if (gesture && !gesture.suitsEveryPicture) move.bearings = bearingsOf(shown);
  move.undoings = [overlay?.keepShapes(), gesture?.onSent?.()];
  enqueue(move);
  draft.clear();
  update();
}

function enqueue(move) {
  moves.push(move);
  stepsSent += move.steps;
}

function play(call) {
  if (JSON.stringify(moves.at(-1)?.calls) !== JSON.stringify([call]) || isBusy) enqueue({ calls: [call], steps: 1 }); // else it is tried again
  update();
}

function clear() {
  draft.clear();
  if (isBusy || !moves.length) return;
  withdraw(moves.length); // which a failure had held back
  update();
}

async function nextTask() {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  const problem = await catchUp()
    .then(() => status.number === shown.number && request("play/next", { session: status.session }))
    .then(() => "", (error) => error.message);
  isBusy = false;
  await update();
  if (problem) report(problem);
}

function guardClick(event) {
  const pressed = event.target.closest("button");
  if (!pressed || event.detail === 0) return; // from the keyboard
  pressed.blur(); // so that Enter plays the draft, and does not press this again
  if (event.detail > 1 && pressed.matches(".plays, .main")) { // a double click plays once
    event.preventDefault();
    event.stopPropagation();
  }
}

document.addEventListener("click", guardClick, { capture: true });
byId("form").onsubmit = (event) => (event.preventDefault(), send());
byId("clear").onclick = clear;
byId("stop").onclick = () => confirm("End this episode, and have it scored as it stands?") && play({ stop: true });
byId("next").onclick = nextTask;
document.onkeydown = (event) => {
  if (!draft || byId("playing").hidden || event.repeat) return;
  const isTyping = event.target.matches("textarea, input[type=text], input[type=number]");
  const hasOwnEnter = isTyping || event.target.matches("button, summary");
  const hasModifier = event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && (hasModifier || !hasOwnEnter)) {
    event.preventDefault();
    send();
  } else if (event.key === "Escape" && !isTyping) {
    clear();
  } else if (!isTyping && !hasModifier) {
    [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key.toLowerCase())?.click();
  }
};
byId("large").onchange = window.onhashchange = update;
update();
