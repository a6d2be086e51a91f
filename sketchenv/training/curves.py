"""Learning curves. A point is the policy's true score on the same few training tasks, after a fixed number of steps."""

import io
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from matplotlib.figure import Figure

from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.batches import has_tensor_batch
from sketchenv.training.graphs import graphed
from sketchenv.training.wrapping.names import Named
from sketchenv.training.wrapping.rehearsal import moves_through

Curve = list[dict[str, float]]
TASKS = 32


def next_point(steps: int, spacing: int, points: int = 4) -> int:
    """The first multiple of the `spacing` after `steps`.

    The spacing doubles as the steps do, with so many `points` in between. So a long run spends little on its curve, and
    no point depends on the budget.
    """
    while steps >= 2 * points * spacing:
        spacing *= 2
    return (steps // spacing + 1) * spacing


class CurveTasks:
    """The tasks of the curve. They are of the level that the run aims at, wherever a curriculum stands."""

    def __init__(self, env_id: str, options: dict[str, Any], wrappers: Sequence[Named] = ()) -> None:
        options, self._wrappers = {"split": "train", **inert_options(options)}, wrappers
        first = make_env(env_id, options)
        count = min(TASKS, first.num_tasks or TASKS)
        self._envs = [first, *(make_env(env_id, options) for _ in range(count - 1))]

    def score(self, learner: Learner) -> float:
        """Play every task with the `learner`'s policy, and return the mean score."""
        for task, env in enumerate(self._envs):
            env.reset(options={"task": task})
        for env, move in moves_through(self._wrappers, self._envs, learner.player.play):
            env.step(move)
        return float(np.mean([env.metrics["score"] for env in self._envs]))

    def close(self) -> None:
        """Close the tasks' envs."""
        for env in self._envs:
            env.close()


class DeviceCurveTasks:
    """The same tasks of a painting env, in a tensor batch on the `learner`'s device."""

    def __init__(self, env_id: str, options: dict[str, Any], learner: Learner) -> None:
        options = {"split": "train", **inert_options(options)}
        with make_env(env_id, options) as env:
            count = min(TASKS, env.num_tasks or TASKS)
        options |= {"device": learner.device, "autoreset_mode": "Disabled", "bank_size": count}
        self._envs: Any = gym.make_vec(env_id, count, **options)
        self._paint = graphed(learner.player.paint, learner.device, learner.player.is_recordable)

    @torch.no_grad()
    def score(self, learner: Learner) -> float:
        """Play every task, with the same random numbers each time, and return the mean score."""
        envs = self._envs
        observations, infos = envs.reset(options={"task": range(envs.num_envs)})
        with torch.random.fork_rng([envs.device] if envs.device.type == "cuda" else []):
            torch.manual_seed(0)
            for _ in range(int(envs.standing.budget.max())):
                observations, *_, infos = envs.step(self._paint(observations))
        return infos["score"].mean().item()

    def close(self) -> None:
        """Close the tasks' batch."""
        self._envs.close()


def curve_tasks(
    env_id: str, options: dict[str, Any], learner: Learner, wrappers: Sequence[Named]
) -> CurveTasks | DeviceCurveTasks:
    """The tasks of the `learner`'s curve, on its device if they can be."""
    if has_tensor_batch(env_id, learner.device) and not wrappers:
        return DeviceCurveTasks(env_id, options, learner)
    return CurveTasks(env_id, options, wrappers)


def plot_curves(curves: dict[str, Curve], title: str) -> bytes:
    """The bytes of a PNG that plots score against env steps. `curves` holds results of `train`, by name."""
    figure, buffer = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot([point["steps"] for point in curve], [point["score"] for point in curve], ".-", label=name)
    axes.set(title=title, xlabel="env steps", ylabel="true score on fixed training tasks")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
