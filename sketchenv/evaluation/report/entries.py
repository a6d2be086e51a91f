"""The rows of a leaderboard: the given runs, and the controls played on the same tasks."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sketchenv.agents.scripted import play_each
from sketchenv.core.ids import SUCCESSORS
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation.figures import figures, score_curve
from sketchenv.evaluation.results import Result
from sketchenv.evaluation.statistics import ALPHA, paired_p_value
from sketchenv.records.episode import Episode
from sketchenv.runs.tasks import episode_seed

ALL = "All tasks"
CURVE_POINTS = 101
SKETCH_TAGS = {"given": "sketch given", "blank": "sketches hidden", "none": "no sketches"}


class Scored(NamedTuple):
    """A finished episode."""

    result: Result
    curve: np.ndarray  # its score at equal shares of the budget


@dataclass
class Entry:
    name: str
    agent: str
    privileged: bool = False
    is_control: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    scored: dict[str, Scored] = field(default_factory=dict)  # by the task's identity

    @property
    def tags(self) -> list[str]:
        """What sets this run's method apart."""
        method, sketches = self.settings.get("method"), self.settings.get("chat", {}).get("sketches")
        tags = {"search": "search: looks ahead", "interleaved": None}.get(str(method), method)
        return [tag for tag in (tags, SKETCH_TAGS.get(sketches) if method != "executor" else None) if tag]

    @property
    def is_complete(self) -> bool:
        return len(self.scored) == len(self.results)

    def add(self, result: Result, episode: Episode | None) -> None:
        self.results.append(result)
        if episode and result.figures:
            curve = score_curve(episode)
            shares = np.interp(np.linspace(0, 1, CURVE_POINTS), np.linspace(0, 1, len(curve)), curve)
            self.scored[identity(episode)] = Scored(result, shares)

    def of_env(self, group: str) -> "Entry":
        """The part of this entry that belongs to one env, or to `ALL`."""
        results = [result for result in self.results if group in (ALL, result.key.env_id)]
        scored = {task: each for task, each in self.scored.items() if group in (ALL, each.result.key.env_id)}
        return replace(self, results=results, scored=scored)

    def on_tasks(self, tasks: Collection[str]) -> "Entry":
        scored = {task: each for task, each in self.scored.items() if task in tasks}
        return replace(self, results=[each.result for each in scored.values()], scored=scored)


def identity(episode: Episode) -> str:
    """Equal for two episodes only if they had the same rules and the same task content."""
    header = episode.header
    digest = hashlib.sha256(json.dumps([header.env_id, header.task, header.options], sort_keys=True).encode())
    for _, value in sorted(episode.problem().items()):
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value).encode())
    return digest.hexdigest()


def play_controls(controls: dict[str, Entry], result: Result, model_episode: Episode) -> None:
    """Add each of the env's controls on this episode's task."""
    env_id, task = result.key.env_id, result.key.task
    with (env := model_episode.make_env()):
        is_judged_otherwise = env_id in SUCCESSORS and env.judge is not NO_JUDGE  # than when the run was made
        if env.judge.is_paid or is_judged_otherwise:
            return
        seed = episode_seed(0, env_id, task)
        for name, episode in play_each(env, env.baselines.controls, seed, model_episode.header):
            entry = controls.setdefault(name, Entry(name, name, is_control=True))
            entry.add(Result(result.key, episode.ending, "", {}, figures(episode), level=result.level), episode)


def paired_difference(first: Entry, second: Entry) -> dict[str, Any] | None:
    """The first's final score less the second's, over the tasks that both finished under the same rules.

    There is no test if either has unfinished episodes, because those need not be a fair sample.
    """
    shared = [task for task in first.scored if task in second.scored]
    gaps = [first.scored[task].result.figures["score"] - second.scored[task].result.figures["score"] for task in shared]
    if not gaps:
        return None
    p_value = paired_p_value(gaps) if first.is_complete and second.is_complete else None
    return {
        "first": first,
        "second": second,
        "tasks": len(gaps),
        "wins": sum(gap > 0 for gap in gaps),
        "losses": sum(gap < 0 for gap in gaps),
        "mean": float(np.mean(gaps)),
        "p_value": p_value,
        "is_significant": p_value is not None and p_value <= ALPHA,
    }
