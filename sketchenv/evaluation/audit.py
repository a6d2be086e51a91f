"""Checks a reward: does it rank ways of playing as the true score does?"""

import itertools
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sketchenv.agents.scripted import play_each
from sketchenv.core.baselines import play_expert
from sketchenv.core.rewards import DEFAULT_GAMMA, REWARD_OPTIONS
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.tasks import choose_tasks, episode_seed, make_env

MARGIN = 0.02  # scores closer than this may come in either order


class Row(NamedTuple):
    name: str
    episodes: int
    score: float
    returned: float


def audit_reward(
    env_id: str,
    options: dict[str, Any],
    tasks: int = 4,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Row]:
    """The mean true score and return of the expert and of each exploit, best score first."""
    chosen = choose_tasks(env_id, options, tasks)
    if list(chosen) != [env_id]:
        raise ValueError(f"audit one env at a time: {', '.join(chosen)}")
    numbers, results = chosen[env_id].tasks, defaultdict(list)
    with (env := make_env(env_id, options)):
        players = {"expert": play_expert, **env.baselines.exploits}
        for task in numbers:
            env.reset(options={"task": task})
            for name, episode in play_each(env, players, episode_seed(0, env_id, task)):
                rewards = [step.reward for step in episode.steps]
                results[name].append((episode.metrics["score"], _return(rewards, options)))
            on_progress(1, len(numbers))
    return sorted(_means(results), key=lambda row: -row.score)


def rescore_run(run: Path | str, options: dict[str, Any]) -> list[Row]:
    """Each finished episode of a saved run, replayed under another reward. No agent or judge is called."""
    if others := set(options) - REWARD_OPTIONS:
        raise ValueError(f"a saved run can be rescored with {', '.join(sorted(REWARD_OPTIONS))}, not {min(others)}")
    folder, rows = RunFolder(run), []
    for key in folder.settings().episodes():
        if (episode := folder.episode(*key)) and episode.finished:
            with (env := episode.make_env(**options)):
                rewards = [step.replay(env) for step in episode.steps]
            rows.append(Row(str(key), 1, episode.metrics["score"], _return(rewards, options)))
    if not rows:
        raise ValueError(f"{run} has no finished episode")
    return rows


def misranked(rows: list[Row]) -> list[tuple[Row, Row]]:
    """Pairs in which the first scores clearly better, and yet earns no more."""
    pairs = itertools.permutations(rows, 2)
    return [(a, b) for a, b in pairs if a.score > b.score + MARGIN and a.returned <= b.returned + 1e-9]


def _return(rewards: list[float], options: dict[str, Any]) -> float:
    """Discounted only under shaping, which cancels at its own discount and at no other."""
    discount = options.get("gamma", DEFAULT_GAMMA) if options.get("shaping") else 1
    return float(np.dot(rewards, float(discount) ** np.arange(len(rewards))))


def _means(results: dict[str, list[tuple[float, float]]]) -> list[Row]:
    return [Row(name, len(pairs), *np.mean(pairs, axis=0).tolist()) for name, pairs in results.items()]
