"""The rows of a leaderboard: the given runs, and the controls played on the same tasks."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sketchenv.core import Episode
from sketchenv.evaluation.results import Result, summarise
from sketchenv.evaluation.settings import episode_seed
from sketchenv.evaluation.statistics import estimate, figures, score_curve

ALL = "All tasks"
CURVE_POINTS = 101


@dataclass
class Entry:
    name: str
    agent: str
    privileged: bool = False
    is_control: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    scores: dict[str, tuple[str, float]] = field(default_factory=dict)  # task identity: env id, final score
    curves: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))

    @property
    def tags(self) -> list[str]:
        """What sets this run's method apart."""
        method, sketches = self.settings.get("method"), self.settings.get("chat", {}).get("sketches")
        tags = {"search": "search: looks ahead", "interleaved": None}.get(str(method), method)
        return [tag for tag in (tags, sketches == "blank" and "sketches hidden") if tag]

    def add(self, result: Result, episode: Episode | None) -> None:
        self.results.append(result)
        if episode and result.figures:
            self.scores[identity(episode)] = result.env_id, result.figures["score"]
            curve = score_curve(episode)
            shares = np.interp(np.linspace(0, 1, CURVE_POINTS), np.linspace(0, 1, len(curve)), curve)
            for group in (result.env_id, ALL):
                self.curves[group].append(shares)

    def summary(self, group: str) -> dict[str, Any]:
        return summarise([result for result in self.results if group in (ALL, result.env_id)])

    def tasks(self, group: str) -> set[str]:
        return {key for key, (env_id, _) in self.scores.items() if group in (ALL, env_id)}


def identity(episode: Episode) -> str:
    """Equal for two episodes only if they had the same rules and the same task content."""
    header = episode.header
    digest = hashlib.sha256(json.dumps([header.env_id, header.task, header.options], sort_keys=True).encode())
    for _, value in sorted(episode.problem().items()):
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value).encode())
    return digest.hexdigest()


def play_controls(controls: dict[str, Entry], env_id: str, task: int, model_episode: Episode) -> None:
    """Add each of the env's controls on this episode's task."""
    with (env := model_episode.make_env()):
        if not env.scoring_is_free:
            return
        start = env.snapshot()
        for name, move in env.controls().items():
            env.restore(start)
            episode = Episode(header=model_episode.header)
            while env.running:
                action = move(episode_seed(0, env_id, task))
                _, reward, _, _, info = env.step(action)
                episode.add(action, reward, not env.running, info)
            entry = controls.setdefault(name, Entry(name, name, is_control=True))
            entry.add(Result(env_id, task, "finished", "", {}, figures(episode)), episode)


def paired_difference(first: Entry, second: Entry, group: str) -> dict[str, Any] | None:
    """The first's final score less the second's, over the tasks that both finished."""
    shared = first.tasks(group) & second.tasks(group)
    gaps = [score - second.scores[key][1] for key, (_, score) in first.scores.items() if key in shared]
    if not gaps:
        return None
    wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    return {"first": first, "second": second, "tasks": len(gaps), "wins": wins, "losses": losses, **estimate(gaps)}
