// The page: it asks the server for the episode, shows it, and sends the person's calls as steps.
import { showConversation } from "./conversation.js";
import { button, byId, element } from "./dom.js";
import { Draft } from "./draft.js";
import { fieldsFor } from "./form.js";
import { attach, gestureFor } from "./surface.js";

const token = decodeURIComponent(location.hash.slice(1));
let status; // from /play: the task, the tools and the surface
let state; // of the session, with the whole conversation
let frames = [];
let drafts = []; // one for each tool that takes arguments
let draft, gesture;
let laid = new Map();

async function request(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const answer = await fetch(path, { headers, ...sending }).catch(() => {
    throw new Error("The server does not answer. If it has ended, run the same command again, and open the address that it prints.");
  });
  if (answer.ok) return answer.json();
  if (answer.status === 409) throw new Error("Nothing was played, for this page was behind another. Now it is up to date.");
  const { detail } = await answer.json().catch(() => ({ detail: `error ${answer.status}, which its terminal explains` }));
  throw new Error(`The server refused: ${detail}.`);
}

function report(problem) {
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
}

/** One thing at a time. Then the page shows what the server holds, whatever happened. */
async function update(change) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  report("");
  await change().catch((error) => report(error.message));
  await refresh().catch((error) => report(error.message));
  document.body.ariaBusy = "false";
}

async function refresh() {
  const [before, toolBefore] = [status, draft?.tool.name];
  status = await request("play");
  if (state?.session !== status.session) state = await request(`sessions/${status.session}`);
  const isNewTask = before?.number !== status.number;
  if (isNewTask || JSON.stringify(before.tools) !== JSON.stringify(status.tools)) {
    drafts = status.tools.filter((tool) => tool.arguments.length).map((tool) => new Draft(tool));
    laid = new Map();
  }
  document.title = byId("title").textContent = status.env_id;
  byId("progress").textContent = `Task ${status.task} (${status.number} of ${status.count})`;

  const main = byId("conversation");
  const scrolled = main.scrollTop;
  frames = await showConversation(main, state.messages);
  byId("playing").hidden = state.terminated;
  byId("ended").hidden = !state.terminated;
  if (state.terminated) showEnd();
  else choose(drafts.find((each) => each.tool.name === toolBefore) ?? drafts[0]);
  // A conversation that grows is read at its end. A canvas that is replaced stays where the hand is.
  main.scrollTop = state.messages.length > 2 ? main.scrollHeight : isNewTask ? 0 : scrolled;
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
  const buttons = status.tools.map((tool) => {
    const own = drafts.find((each) => each.tool.name === tool.name);
    const made = button(tool.name, () => (own ? choose(own) : playAtOnce(tool.name)));
    return Object.assign(made, { title: tool.description }, own ? { ariaPressed: own === draft } : { className: "plays" });
  });
  byId("tools").replaceChildren(...buttons);
  byId("form").hidden = !draft;
  if (!draft) return;

  draft.listeners = [];
  gesture = frames.length ? gestureFor(draft, status.surface, laid) : undefined;
  attach(gesture, draft, frames, status.surface, () => gesture.canPlayAtOnce && byId("at-once").checked && !draft.missing && send());
  const fields = fieldsFor(draft, status.surface.grid?.pieces ?? {});
  if (gesture?.actions?.length) fields.splice(1, 0, element("div", { className: "row" }, ...gesture.actions.map(actionButton)));
  byId("fields").replaceChildren(...fields, element("small", { className: "text" }, draft.tool.description));
  byId("hint").textContent = `${gesture?.hint ?? ""} ${draft.all("text").length ? "Ctrl+Enter" : "Enter"} plays.`;
  byId("at-once-label").hidden = !gesture?.canPlayAtOnce;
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

function send() {
  const { missing, tool, values } = draft;
  if (missing) return report(`Nothing was played: ${missing.name} has no value yet, or one that cannot be read.`);
  const sent = draft;
  play({ tool: tool.name, arguments: values }, () => {
    const [piece, cells] = [sent.valueOf("choice"), sent.valueOf("cells")];
    if (cells) sent === drafts[0] ? laid.set(piece, cells) : laid.delete(piece);
    sent.clear();
  });
}

function play(call, onPlayed) {
  return update(async () => {
    const { session, revision, messages } = state;
    state = undefined; // if the step fails, the whole state is asked for again
    const after = await request(`sessions/${session}/step`, { revision, call });
    state = { ...after, messages: [...messages.slice(0, after.kept), ...after.messages] };
    onPlayed?.();
  });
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
byId("clear").onclick = () => draft.clear();
byId("stop").onclick = () => confirm("End this episode, and have it scored as it stands?") && play({ stop: true });
byId("next").onclick = () => update(() => request("play/next", { session: status.session }));
document.onkeydown = (event) => {
  if (!draft || byId("playing").hidden || event.repeat) return;
  const isTyping = event.target.matches("textarea, input[type=text], input[type=number]");
  const hasOwnEnter = isTyping || event.target.matches("button, summary");
  const hasModifier = event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && (hasModifier || !hasOwnEnter)) {
    event.preventDefault();
    send();
  } else if (event.key === "Escape" && !isTyping) {
    draft.clear();
  } else if (!isTyping && !hasModifier) {
    [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key.toLowerCase())?.click();
  }
};
byId("large").onchange = () => update(async () => {});
update(async () => {});
