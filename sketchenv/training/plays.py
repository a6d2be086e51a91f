"""Plays all of an env's test tasks once, and keeps how each ended: its terms, and for the first few, its picture."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from sketchenv.canvas.images import load_scaled, png_base64
from sketchenv.core import SketchEnv
from sketchenv.core.reward_functions import value_of_one
from sketchenv.core.rewards import WeightedSum
from sketchenv.runs.tasks import episode_seed, make_env
from sketchenv.session import Session
from sketchenv.training.policy import Policy
from sketchenv.training.provenance import env_of_run, stored_env

BATCH = 32  # tasks that a network plays at once
SHOWN_TASKS, LONGEST_SIDE = 6, 256


class Play(BaseModel):
    """How one player left the test tasks."""

    terms: dict[str, list[float]] = {}  # for each task. A reward function counts as a term, named "module:function"
    drawings: list[str] = []  # the last canvases of the first tasks, as PNG in base64
    looks_ahead: bool = False  # whether it previewed moves, as a wrapper may


class TaskPlayer:
    """Plays the test tasks of `env`, which is that of a run with these `settings`.

    The reward `functions` are imported, so the user must have named them, and not only a checkpoint.
    """

    def __init__(self, env: SketchEnv, settings: dict[str, Any], functions: Sequence[str]) -> None:
        self._env, self._settings, self._count = env, settings, env.num_tasks or 0
        self._functions = {name: WeightedSum("reward", name, env.term_names) for name in functions}
        self._shown = range(0 if env.review.shows_situation else min(SHOWN_TASKS, self._count))

    def references(self) -> list[str]:
        """What each task that is shown begins with: its reference, or else its first canvas."""
        observations = (self._env.reset(options={"task": task})[0] for task in self._shown)
        return [_encoded(seen.get("reference", seen["canvas"])) for seen in observations]

    def play_policy(self, policy: Policy) -> Play:
        """How a `policy` ends the tasks, with the moves that it makes in `sketchenv eval`."""
        with make_env(policy.env_id, policy.options) as home:
            plays_directly = home.action_space == self._env.action_space and not self._settings.get("wrappers")
        return self._record(self._in_batches(policy) if plays_directly else self._one_by_one(policy.moves))

    def play_control(self, name: str) -> Play:
        """How the env's control of this `name` ends them, with its seeds of `sketchenv eval`."""
        control, (env_id, _) = self._env.baselines.controls[name], stored_env(self._settings)
        return self._record(self._one_by_one(lambda env: control(env, episode_seed(0, env_id, env.task))))

    def _one_by_one(self, moves: Callable[[SketchEnv], Iterator[Any]]) -> Iterator[SketchEnv]:
        for task in range(self._count):
            self._env.reset(options={"task": task})
            episode = Session(self._env).play_out(moves(self._env))
            self._env.has_previewed = any(step.previewed for step in episode.steps)  # the session has cleared it
            yield self._env

    def _in_batches(self, policy: Policy) -> Iterator[SketchEnv]:
        with contextlib.ExitStack() as stack:
            pool = [stack.enter_context(env_of_run(self._settings, "test")) for _ in range(min(BATCH, self._count))]
            for first in range(0, self._count, BATCH):
                envs = pool[: self._count - first]
                for task, env in enumerate(envs, first):
                    env.reset(options={"task": task})
                while running := [env for env in envs if env.running]:
                    for env, move in zip(running, policy.player.play(running), strict=True):
                        env.step(move)
                yield from envs

    def _record(self, ended: Iterator[SketchEnv]) -> Play:
        tasks, drawings, looks_ahead = [], [], False
        for env in ended:
            looks_ahead, env.has_previewed = looks_ahead or env.has_previewed, False
            tasks.append(env.terms() | {name: _value(function, env) for name, function in self._functions.items()})
            if env.task in self._shown:
                drawings.append(_encoded(env.observe()["canvas"]))
        names = dict.fromkeys(itertools.chain(self._env.term_names, *tasks))
        terms = {name: [float(task.get(name, math.nan)) for task in tasks] for name in names}
        finite = {name: each for name, each in terms.items() if np.isfinite(each).all()}
        return Play(terms=finite, drawings=drawings, looks_ahead=looks_ahead)


def _value(function: WeightedSum, env: SketchEnv) -> float:
    try:
        return function.total(env.terms(), lambda part, _: value_of_one(part, env.observe(), env.terms()), True)
    except (ArithmeticError, ValueError):  # such as log(1 - score), in a state that its own training never reached
        return math.nan


def _encoded(picture: np.ndarray) -> str:
    return png_base64(load_scaled(picture, min(LONGEST_SIDE, max(picture.shape[:2]))))
