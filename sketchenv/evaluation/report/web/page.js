// The address holds what is shown: tab, sort, show, only, agent, task, repeat, against and step.
const ADDRESS_PAUSE = 60;  // milliseconds: a browser ignores a page that rewrites its address more often
let state = {}, gallery, listing, opened, addressTimer, addressWritten = 0;
const viewer = new Viewer((step) => change({ ...nameOf(gallery.current), step }, "replace"));

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function writeAddress(method) {
  clearTimeout(addressTimer);
  const wait = addressWritten + ADDRESS_PAUSE - Date.now();
  if (method === "replace" && wait > 0) {
    addressTimer = setTimeout(writeAddress, wait, method);
    return;
  }
  const fields = Object.entries(state).filter(([, value]) => value !== "" && value !== undefined);
  history[`${method}State`](null, "", `#${new URLSearchParams(fields)}`);
  addressWritten = Date.now();
}

function change(changes, method = "push") {
  state = { ...state, ...changes };
  writeAddress(method);
  if (method === "push") return render();
}

const agentOf = (episode) => gallery.agents[episode.agent];
const nameOf = (episode) => ({ agent: agentOf(episode).name, task: episode.task, repeat: episode.repeat || "" });
const choose = (episode) => change({ ...nameOf(episode), step: "" });

function showTab() {
  const links = all("nav a"), link = links.find((each) => each.dataset.tab === state.tab) ?? links[0];
  const isMissing = Boolean(state.tab) && state.tab !== link.dataset.tab;
  Object.assign(one("#no-tab"), { hidden: !isMissing, textContent: `This file has no tab ${state.tab}, which the link names.` });
  state.tab = link.dataset.tab;
  for (const each of links) each.ariaCurrent = each === link;
  for (const section of all("section[data-tab]")) section.hidden = section.dataset.tab !== state.tab;
  one("nav").scrollLeft = link.offsetLeft - one("nav").offsetLeft - 40;
}

function showGallery() {
  const wanted = JSON.stringify([state.tab, state.sort, state.show, state.only]);
  if (wanted === listing) return;
  listing = wanted;
  for (const name of ["sort", "show", "only"]) one(`#${name}`).value = state[name] ?? "";
  one("#browse").hidden = !gallery.list(state.tab === "Leaderboard" ? undefined : state.tab, state);
}

// The other agents' episodes of the same task, and this agent's other repeats.
function rivalsOf(episode) {
  const others = gallery.episodes.filter((other) => other.task === episode.task && other !== episode);
  return new Map(others.map((other) => [`${agentOf(other).name}${other.repeat ? `/${other.repeat}` : ""}`, other]));
}

const labelOf = (episode) => `${agentOf(episode).label}${episode.repeat ? `, repeat ${episode.repeat}` : ""}`;

const namesAnEpisode = () => Boolean(state.task || state.agent);

// Why the page does not show all that the address names, or "".
function whatIsMissing(episode, rival) {
  const advice = "The link may be for another report, or for this one before its runs changed.";
  if (!episode && namesAnEpisode()) return `The episode that this link names is not in this file. ${advice}`;
  if (!episode) return one("#browse").hidden ? "No episode of this tab has begun." : "No episode matches Show and Agent below.";
  return state.against && !rival ? `This file has no episode of this task by ${state.against.replace(/^\//, "")}, to show beside it.` : "";
}

async function showEpisode() {
  const isNamed = (each) => each.task === state.task && agentOf(each).name === state.agent && each.repeat === Number(state.repeat ?? 0);
  const episode = namesAnEpisode() ? gallery.episodes.find(isNamed) : gallery.listed[0];
  const rivals = episode && rivalsOf(episode), rival = rivals?.get(state.against), missing = whatIsMissing(episode, rival);
  Object.assign(one("#no-episodes"), { hidden: !missing, textContent: missing, className: namesAnEpisode() ? "remark" : "quiet" });
  gallery.mark(episode);
  if (!episode) {
    opened = undefined;
    return viewer.close();
  }
  const place = gallery.listed.indexOf(episode);
  one("#against").replaceChildren(new Option("Nobody", ""), ...[...rivals].map(([name, other]) => new Option(labelOf(other), name)));
  one("#against").value = rival ? state.against : "";
  one("#previous-episode").disabled = place <= 0;
  one("#next-episode").disabled = place === gallery.listed.length - 1;
  if (opened?.[0] !== episode || opened[1] !== rival) {
    opened = undefined;
    const players = [episode, rival].filter(Boolean).map((each) => [each, labelOf(each)]);
    if (!(await viewer.open(players, placeOf(episode)))) return;
    opened = [episode, rival];
  }
  const step = Number.parseInt(state.step, 10);
  viewer.show(isNamed(episode) && step >= 0 ? step : Infinity);
}

async function render() {
  showTab();
  await showEpisodes();
}

async function showEpisodes() {
  if (!gallery) return;
  showGallery();
  await showEpisode();
}

async function goToNamedEpisode() {
  await showEpisodes();
  if (gallery && namesAnEpisode()) one(one("#no-episodes").hidden ? "#viewer" : "#episodes").scrollIntoView();
}

function toViewer() {
  one("#viewer").scrollIntoView();
  one("#slider").focus({ preventScroll: true });
}

async function start() {
  const index = await readData(document.body.dataset.index);
  gallery = new Gallery(index, (episode) => choose(episode).then(toViewer));
  one("#only").append(...index.agents.filter((agent) => !agent.isReference).map((agent) => new Option(agent.label, agent.name)));
  for (const name of ["sort", "show", "only"]) {
    one(`#${name}`).onchange = async ({ target }) => {
      const top = target.getBoundingClientRect().top;
      await change({ [name]: target.value, agent: "", task: "", repeat: "", step: "" });
      scrollBy(0, target.getBoundingClientRect().top - top);  // the viewer above has changed its height
    };
  }
  one("#against").onchange = ({ target }) => change({ ...nameOf(gallery.current), against: target.value });
  one("#previous-episode").onclick = () => choose(gallery.listed[gallery.listed.indexOf(gallery.current) - 1]);
  one("#next-episode").onclick = () => choose(gallery.listed[gallery.listed.indexOf(gallery.current) + 1]);
  await goToNamedEpisode();
}

one("#to-episodes").onclick = () => {
  one("#episodes").scrollIntoView();
  one("#episodes h2").focus({ preventScroll: true });
};
addEventListener("hashchange", () => {
  clearTimeout(addressTimer);
  viewer.pause();
  state = readAddress();
  showTab();
  goToNamedEpisode();
});
addEventListener("beforeprint", () => all("main details").forEach((details) => (details.open = true)));
state = readAddress();
showTab();
start();
