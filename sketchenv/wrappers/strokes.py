"""Several strokes in one step."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorWrapper
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from sketchenv.core.actions import read_actions
from sketchenv.util.options import check_count
from sketchenv.vector.native import NativeVectorEnv


class MultiStroke(gym.Wrapper[Any, np.ndarray, Any, np.ndarray], RecordConstructorArgs):
    """Several strokes in one step.

    Rewards add up, `info` is that of the last stroke played, and strokes past the episode's end are dropped.

    Args:
        env: An env whose action is a stroke.
        count: The strokes in a step. The action holds them end to end, so for painting it is float32 (13 * count,).
    """

    def __init__(self, env: gym.Env[Any, Any], count: int) -> None:
        RecordConstructorArgs.__init__(self, count=count)
        gym.Wrapper.__init__(self, env)
        self.count, self.action_space = count, _repeated(env.action_space, count)

    @override
    def step(self, action: np.ndarray) -> Any:
        earned = 0.0
        for stroke in read_actions(self.action_space, action, ()).reshape(self.count, -1):
            observation, reward, terminated, truncated, info = self.env.step(stroke)
            earned += float(reward)
            if terminated or truncated:
                break
        return observation, earned, terminated, truncated, info


class VectorMultiStroke(VectorWrapper):
    """`MultiStroke` for a native vector env, in any autoreset mode. It must be the innermost wrapper."""

    env: NativeVectorEnv

    def __init__(self, env: NativeVectorEnv, count: int) -> None:
        if not isinstance(env, NativeVectorEnv):
            raise TypeError(
                "VectorMultiStroke goes directly around the native env, without device=; or use MultiStroke"
            )
        super().__init__(env)
        self.count, self.single_action_space = count, _repeated(env.single_action_space, count)
        self.action_space = batch_space(self.single_action_space, env.num_envs)

    @override
    def step(self, actions: Any) -> Any:
        strokes = read_actions(self.single_action_space, actions, (self.num_envs,), self.env.episodes.standing.running)
        by_env = strokes.reshape(self.num_envs, self.count, -1)
        return self.env.step_several([by_env[:, turn] for turn in range(self.count)])


def _repeated(space: gym.Space[Any], count: int) -> gym.spaces.Box:
    if not isinstance(space, gym.spaces.Box):
        raise ValueError("only an env that takes strokes can take several in a step")
    return gym.spaces.Box(np.tile(space.low, check_count("count", count)), np.tile(space.high, count))
