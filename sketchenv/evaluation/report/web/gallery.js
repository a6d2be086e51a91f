// The tiles of a tab's episodes, under a heading for each agent.
const FIRST_TILES = 24, MORE_TILES = 240;
const FILTERS = {
  wrong: (episode) => episode.isWrong,
  refused: (episode) => episode.refusals > 0,
  solver: (episode) => episode.usedSolver,
  cut: (episode) => episode.score === null || episode.error,
};
const ORDERS = {
  worst: (episode) => episode.score ?? Infinity,
  best: (episode) => -(episode.score ?? -Infinity),
  refusals: (episode) => -episode.refusals,
  regret: (episode) => -episode.regret,
};
const choice = (choices, name, otherwise) => (Object.hasOwn(choices, name ?? "") ? choices[name] : otherwise);

function placeOf(episode) {
  const repeat = episode.repeat ? `, repeat ${episode.repeat}` : "", level = episode.level === null ? "" : `, level ${episode.level}`;
  return `${episode.env}${level}, task ${episode.number}${repeat}`;
}

class Gallery {
  constructor({ agents, episodes }, onChoose) {
    Object.assign(this, { agents, episodes, onChoose, listed: [], tiles: new Map() });
  }

  // `env` is undefined on the leaderboard's tab. Returns how many episodes the tab has, before any filter.
  list(env, { sort, show, only }) {
    const onTab = this.episodes.filter((episode) => !this.agents[episode.agent].isReference && (!env || episode.env === env));
    const keeps = choice(FILTERS, show, () => true), rank = choice(ORDERS, sort, () => 0);
    this.hasLevels = onTab.some((episode) => episode.level !== onTab[0].level && (env || episode.setting));
    this.hasEnvs = !env;
    this.tiles.clear();
    const groups = this.agents.map((agent, number) => {
      const own = only && only !== agent.name ? [] : onTab.filter((episode) => episode.agent === number);
      return { agent, count: own.length, episodes: own.filter(keeps).sort((a, b) => rank(a) - rank(b) || 0) };
    });
    this.listed = groups.flatMap((group) => group.episodes);
    one("#gallery").replaceChildren(...groups.filter((group) => group.count).flatMap((group) => this.section(group)));
    return onTab.length;
  }

  section({ agent, count, episodes }) {
    const share = episodes.length < count ? `${episodes.length} of ` : "";
    const heading = element("h3", {}, `${agent.label} `, element("span", { className: "quiet" }, `${share}${counted(count, "episode")}`));
    const tiles = element("div", { className: "tiles" }), more = element("button", { className: "more on-screen" });
    const add = (number) => {
      const added = episodes.slice(tiles.children.length, tiles.children.length + number).map((episode) => this.tile(episode));
      tiles.append(...added);
      const left = episodes.length - tiles.children.length;
      Object.assign(more, { hidden: !left, textContent: `Show ${left > MORE_TILES ? `${MORE_TILES} of ` : ""}the other ${left}` });
      return added;
    };
    add(FIRST_TILES);
    more.onclick = () => add(MORE_TILES)[0].focus();
    return [heading, tiles, more];
  }

  tile(episode) {
    const pictures = [episode.canvas, episode.reference].filter(Boolean);
    const images = pictures.map((name) => showPicture(name, element("img", { alt: "", className: episode.canvas ? "" : "faded" })));
    const flat = episode.canvas ? [] : [element("span", { className: "over" }, episode.reference ? "flat canvas" : "no picture")];
    const isCut = episode.score === null || episode.error;
    const lines = [
      this.hasEnvs && episode.env.replace(/^\w+-(?=.*-v\d+$)|-v\d+$/g, ""),
      `${this.hasLevels ? `L${episode.level}, ` : ""}task ${episode.number}${episode.repeat ? `, r${episode.repeat}` : ""}`,
    ];
    const result = [episode.score?.toFixed(3), isCut && episode.ending, episode.usedSolver && "solver"].filter(Boolean).join(", ");
    const tile = element("button", { className: "tile", title: placeOf(episode), onclick: () => this.onChoose(episode) },
      element("span", { className: "thumb" }, ...images, ...flat),
      ...lines.filter(Boolean).map((line) => element("span", {}, line)),
      element("b", { className: episode.isWrong || isCut ? "bad" : "" }, result));
    tile.ariaCurrent = episode === this.current;
    this.tiles.set(episode, tile);
    return tile;
  }

  mark(current) {
    this.current = current;
    for (const [episode, tile] of this.tiles) tile.ariaCurrent = episode === current;
  }
}
