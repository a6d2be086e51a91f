"""Previews through wrappers that change only the reward, so that `vine` learns from what a step would really pay."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from sketchenv.core import SketchEnv
from sketchenv.training.wrapping.names import Named, described, wrapped
from sketchenv.training.wrapping.rehearsal import copy_to_try
from sketchenv.vector.previews import Preview

CHECKED_STEPS, CHECKED_ACTIONS = 8, 3
ROUNDING = {"rtol": 1e-4, "atol": 1e-6}  # a wrapper may work in float32


class _PreviewedReward(gym.Wrapper[Any, Any, Any, Any]):
    """Goes around a `gymnasium.RewardWrapper`, and gives it a preview."""

    env: Any

    def preview(self, actions: np.ndarray) -> Preview:
        rewards, terms = self.env.env.preview(actions)
        return np.array([self.env.reward(reward) for reward in rewards.tolist()], np.float64), terms


def with_previews(env: Any, wrappers: Sequence[Named]) -> Any:
    """As `wrapped`. The result has a `preview` if every one of the `wrappers` has, or is a plain `RewardWrapper`."""
    for wrapper in wrappers:
        env = wrapped(env, [wrapper])
        if type(env).step is gym.RewardWrapper.step and not hasattr(env, "preview"):
            env = _PreviewedReward(env)
    return env


def require_previews(env: SketchEnv, wrappers: Sequence[Named]) -> None:
    """Raise ValueError unless each of the `wrappers` changes only the reward, and previews what it would pay."""
    for count, wrapper in enumerate(wrappers, 1):
        if fault := _fault_of(with_previews(copy_to_try(env), wrappers[:count]), copy_to_try(env)):
            raise ValueError(f"vine learns from previews of the env's own strokes, and {described([wrapper])} {fault}")


def _fault_of(tried: Any, plain: SketchEnv) -> str:
    """What shows in a few steps, of which the last is an episode's last, against the `plain` env."""
    changes_more = "changes more than the reward: use ppo or sac"
    if (tried.observation_space, tried.action_space) != (plain.observation_space, plain.action_space):
        return changes_more
    if not data_equivalence(tried.reset(seed=0)[0], plain.reset(seed=0)[0], True):
        return changes_more
    if not hasattr(tried, "preview"):
        return "has no method preview(actions). Give it one, if it changes only the reward, or else use ppo or sac"
    plain.action_space.seed(0)
    while plain.running:
        if plain.steps == CHECKED_STEPS:
            plain.standing = plain.standing._replace(steps=plain.budget - 1)
            tried.unwrapped.standing = tried.unwrapped.standing._replace(steps=plain.budget - 1)
        actions = np.stack([plain.action_space.sample() for _ in range(CHECKED_ACTIONS)])
        previewed = tried.preview(actions)
        if not (isinstance(previewed, tuple) and np.shape(previewed[0]) == (CHECKED_ACTIONS,)):
            return "must return from preview(actions) what the env does: a reward for each action, and the terms"
        observation, paid, *ends, _ = tried.step(actions[-1])
        expected, _, *expected_ends, _ = plain.step(actions[-1])
        if ends != expected_ends or not data_equivalence(observation, expected, True):
            return changes_more
        if not np.isclose(previewed[0][-1], paid, **ROUNDING):  # type: ignore[call-overload]
            return f"previewed {previewed[0][-1]:.6g} for a step that paid {paid:.6g}: give it a preview that agrees"
    return ""
