"""Learning curves. A point is the policy's true score on the same few training tasks, after a fixed number of steps."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from sketchenv.util.text import counted

Curve = list[dict[str, float]]
TASKS = 32
SHARE_OF_TRAINING = 1 / 9  # that a whole curve may cost, which is a tenth of the run
SHARE_BETWEEN_POINTS = 1 / 14  # that one point may cost. It leaves room for the first and the last
FREE_SECONDS = 0.4  # a tenth of what it takes to start and end any run
BATCH_OVERHEAD = 3  # a pass of a network costs as much as so many more tasks


def next_point(steps: int, spacing: int, points: int = 4) -> int:
    """The first multiple of the `spacing` after `steps`.

    The spacing doubles as the steps do, with so many `points` in between. So a long run spends little on its curve, and
    no point depends on the budget.
    """
    while steps >= 2 * points * spacing:
        spacing *= 2
    return (steps // spacing + 1) * spacing


class CurvePlan(NamedTuple):
    """How many tasks each point plays, and the steps between the first points."""

    tasks: int
    spacing: int

    def point(self, steps: int, score: float) -> dict[str, float]:
        """A point of the curve. It names its tasks only if they are not the usual number."""
        return {"steps": steps, "score": score} | ({} if self.tasks == TASKS else {"tasks": self.tasks})


def plan_curve(learner: Learner, budget: int, steps: int | None, seconds: float, so_far: Curve) -> CurvePlan:
    """The fullest curve that costs a tenth of a run of these `steps` or `seconds`, unless the hyperparameters say.

    An episode has this `budget`. The spacing does not depend on the run's length, and its tasks never become fewer.
    """
    pace, hyper = learner.pace, learner.hyper

    def cost(tasks: int) -> float:
        return (tasks + BATCH_OVERHEAD) * budget * pace.move

    spacing = hyper.curve_every or learner.curve_spacing
    while not hyper.curve_every and cost(hyper.curve_tasks or TASKS) > SHARE_BETWEEN_POINTS * spacing * pace.step:
        spacing *= 2
    length = min(steps or math.inf, seconds / pace.step)
    is_cheap = torch.device(learner.device).type == "cuda"  # where more tasks take hardly longer
    if hyper.curve_tasks or is_cheap or not 0 < length < math.inf:  # a run of no length is made only to be scored
        return CurvePlan(hyper.curve_tasks or TASKS, spacing)
    points, latest = 1, 0
    while latest < length:
        points, latest = points + 1, next_point(latest, spacing)
    tasks, allowed = TASKS, max(FREE_SECONDS, SHARE_OF_TRAINING * length * pace.step)
    while tasks > 1 and points * cost(tasks) > allowed:
        tasks //= 2
    return CurvePlan(max([tasks, *map(tasks_of, so_far)]), spacing)


def tasks_of(point: dict[str, float]) -> int:
    """How many tasks a `point` is the mean of, if its env has so many."""
    return int(point.get("tasks", TASKS))


class CurveTasks:
    """The first `count` tasks. They are of the level that the run aims at, wherever a curriculum stands."""

    def __init__(self, env_id: str, options: dict[str, Any], count: int, wrappers: Sequence[Named] = ()) -> None:
        options, self._wrappers = {"split": "train", **inert_options(options)}, wrappers
        first = make_env(env_id, options)
        count = min(count, first.num_tasks or count)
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

    def __init__(self, env_id: str, options: dict[str, Any], count: int, learner: Learner) -> None:
        options = {"split": "train", **inert_options(options)}
        with make_env(env_id, options) as env:
            count = min(count, env.num_tasks or count)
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
    env_id: str, options: dict[str, Any], count: int, learner: Learner, wrappers: Sequence[Named]
) -> CurveTasks | DeviceCurveTasks:
    """The `count` tasks of the `learner`'s curve, on its device if they can be."""
    if has_tensor_batch(env_id, learner.device) and not wrappers:
        return DeviceCurveTasks(env_id, options, count, learner)
    return CurveTasks(env_id, options, count, wrappers)


def plot_curves(curves: dict[str, Curve], title: str) -> bytes:
    """The bytes of a PNG that plots score against env steps. `curves` holds results of `train`, by name."""
    figure, buffer = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for name, curve in curves.items():
        for tasks, points in itertools.groupby(curve, tasks_of):
            steps, scores = zip(*((point["steps"], point["score"]) for point in points), strict=True)
            axes.plot(steps, scores, ".-", label=name if tasks == TASKS else f"{name}, on {counted(tasks, 'task')}")
    axes.set(title=title, xlabel="env steps", ylabel="true score on fixed training tasks")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
