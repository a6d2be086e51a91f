"""Checks a reward: does it rank ways of playing as the true score does?"""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sketchenv.agents.scripted import play_each
from sketchenv.core.baselines import play_expert
from sketchenv.core.rewards import DEFAULT_GAMMA, REWARD_OPTIONS
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.tasks import choose_tasks, episode_seed, make_env
from sketchenv.util.progress import Progress, no_progress

MARGIN = 0.02  # scores closer than this may come in either order


class Row(NamedTuple):
    """How one way of playing did, on average.

    Attributes:
        name: The player's, or the episode's in a saved run.
        episodes: How many episodes the means are over.
        score: The true score, from 0 to 1.
        returned: The sum of the rewards. Under shaping it is discounted by `gamma`.
    """

    name: str
    episodes: int
    score: float
    returned: float


def audit_reward(
    env_id: str,
    options: dict[str, Any],
    tasks: int = 4,
    on_progress: Progress = no_progress,
) -> list[Row]:
    """Play an env's expert and each of its exploits under a reward, as `sketchenv audit` does.

    Args:
        env_id: The env's id.
        options: For `gym.make`, with the `reward` or `shaping` to audit.
        tasks: How many test tasks each plays.
        on_progress: Gets the tasks that were just done, and their total.

    Returns:
        A row for each player, best score first.
    """
    chosen = choose_tasks(env_id, options, tasks)
    if list(chosen) != [env_id]:
        raise ValueError(f"audit one env at a time: {', '.join(chosen)}")
    numbers, results = chosen[env_id].tasks, defaultdict(list)
    with make_env(env_id, options) as env:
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
        episode = folder.episode(*key)
        if episode and episode.finished:
            with episode.make_env(**options) as env:
                rewards = [step.replay(env) for step in episode.steps]
            rows.append(Row(str(key), 1, episode.metrics["score"], _return(rewards, options)))
    if not rows:
        raise ValueError(f"{run} has no finished episode")
    return rows


def misranked(rows: list[Row]) -> list[tuple[Row, Row]]:
    """The pairs of `rows` in which the first scores better by more than 0.02, and yet earns no more.

    A sound reward has none.
    """
    pairs = itertools.permutations(rows, 2)
    return [(a, b) for a, b in pairs if a.score > b.score + MARGIN and a.returned <= b.returned + 1e-9]


def _return(rewards: list[float], options: dict[str, Any]) -> float:
    """Discounted only under shaping, which cancels at its own discount and at no other."""
    discount = options.get("gamma", DEFAULT_GAMMA) if options.get("shaping") else 1
    return float(np.dot(rewards, float(discount) ** np.arange(len(rewards))))


def _means(results: dict[str, list[tuple[float, float]]]) -> list[Row]:
    return [Row(name, len(pairs), *np.mean(pairs, axis=0).tolist()) for name, pairs in results.items()]
