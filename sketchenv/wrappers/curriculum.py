"""Raises an env's level as the policy succeeds."""

import collections
from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from typing_extensions import override

from sketchenv.util.options import check_count

THRESHOLD, WINDOW = 0.7, 100


class Ladder:
    """The level to train at. It rises once the last `window` episodes at it have a mean score of `threshold`.

    `available` is the env's `levels`, and `goal` its `level`. For one level, the ladder is every level up to it, and
    for a mixture those that it lists.
    """

    def __init__(self, available: Sequence[int], goal: int | Sequence[int], threshold: float, window: int) -> None:
        if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
            raise ValueError(f"a curriculum's threshold is a score from 0 to 1, not {threshold!r}")
        self.levels = [each for each in available if each <= goal] if isinstance(goal, int) else sorted(set(goal))
        self.level, self.threshold = self.levels[0], threshold
        self.scores: collections.deque[float] = collections.deque(maxlen=check_count("window", window))

    def record(self, level: int, score: float) -> bool:
        """Count an episode that has ended, and return whether the level has risen."""
        if level != self.level or level == self.levels[-1]:  # a batch's episodes may have begun before the last rise
            return False
        self.scores.append(score)
        if len(self.scores) != self.scores.maxlen or np.mean(self.scores) < self.threshold:
            return False
        self.level = self.levels[self.levels.index(level) + 1]
        self.scores.clear()
        return True


class Curriculum(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Starts at the lowest level, and climbs to the one that the env was made with.

    Args:
        env: An env with levels. If it was made with a list of them, the curriculum climbs through those.
        threshold: The mean score, from 0 to 1, at which the level rises.
        window: How many of the latest episodes at the present level that mean is taken over.
    """

    def __init__(self, env: gym.Env[Any, Any], threshold: float = THRESHOLD, window: int = WINDOW) -> None:
        RecordConstructorArgs.__init__(self, threshold=threshold, window=window)
        gym.Wrapper.__init__(self, env)
        if not env.has_wrapper_attr("levels"):
            raise ValueError("a curriculum needs an env with levels")
        self.ladder = Ladder(env.get_wrapper_attr("levels"), env.get_wrapper_attr("level"), threshold, window)
        env.set_wrapper_attr("level", self.ladder.level)

    @override
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """A level that is passed here holds for this episode alone."""
        result = self.env.reset(seed=seed, options=options)
        self.env.set_wrapper_attr("level", self.ladder.level)
        return result

    @override
    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if (terminated or truncated) and self.ladder.record(info["level"], info["score"]):
            self.env.set_wrapper_attr("level", self.ladder.level)
        return observation, reward, terminated, truncated, info


class VectorCurriculum(VectorWrapper):
    """`Curriculum` for a vector env, in any autoreset mode. All of its envs rise together."""

    def __init__(self, env: VectorEnv, threshold: float = THRESHOLD, window: int = WINDOW) -> None:
        super().__init__(env)
        self._batch = cast(Any, env.unwrapped)
        try:
            available, goal = self._batch.get_attr("levels")[0], self._batch.get_attr("level")[0]
        except AttributeError as error:
            raise ValueError("a curriculum needs an env with levels") from error
        self.ladder = Ladder(available, goal, threshold, window)
        self._batch.set_attr("level", self.ladder.level)

    @override
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._batch.set_attr("level", self.ladder.level)
        return result

    @override
    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        for level, score in ended_episodes(terminated | truncated, infos):
            if self.ladder.record(level, score):
                self._batch.set_attr("level", self.ladder.level)
        return observations, rewards, terminated, truncated, infos


def ended_episodes(ended: np.ndarray, infos: dict[str, Any]) -> list[tuple[int, float]]:
    """The level and the score of each episode that a batch's step has ended. An env without levels counts as 0."""
    last = infos.get("final_info", infos)
    scores = last["score"][ended].tolist()
    levels = last["level"][ended].tolist() if "level" in last else [0] * len(scores)
    return list(zip(levels, scores, strict=True))
