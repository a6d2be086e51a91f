"""The observation as one image, so that a network's first layer can compare canvas and reference."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from sketchenv.canvas.stacking import half_difference, stack
from sketchenv.core.env import Observation
from sketchenv.util.options import check_count
from sketchenv.vector.threads import run_together

BYTES_PER_THREAD = 2**19  # of canvases. Fewer are stacked sooner than another thread wakes


class Stacker:
    """Turns observations of `space` into the one image that `StackedObservation` describes."""

    def __init__(self, space: Any, size: int | None = None, difference: bool = False) -> None:
        self.keys = [key for key in ("canvas", "reference") if key in space.keys()]  # noqa: SIM118
        if difference and len(self.keys) < 2:
            raise ValueError("this env has no reference to take a difference from")
        shape = space["canvas"].shape[:2]
        self.shape = shape if size is None else (check_count("size", size, 1, min(shape)),) * 2
        self.difference = difference
        pictures = len(self.keys) + (1 if difference else 0)
        self.space = gym.spaces.Box(0, 255, (*self.shape, 3 * pictures + 1), np.uint8)

    def __call__(self, observation: Mapping[str, Any], threads: int = 1) -> Any:
        """Takes one observation, a batch that this many `threads` may share, or a batch of torch tensors."""
        if not isinstance(observation["canvas"], np.ndarray):
            return self._of_tensors(observation)
        canvases, references = observation["canvas"], observation[self.keys[-1]]
        self._check(canvases, references)
        leading = canvases.shape[:-3]
        stacked = np.empty((math.prod(leading), *self.space.shape), np.uint8)
        work = functools.partial(
            stack,
            _with_contiguous_rows(canvases.reshape(-1, *canvases.shape[-3:])),
            _with_contiguous_rows(references.reshape(-1, *canvases.shape[-3:])),
            observation["progress"].reshape(len(stacked), 1),
            stacked,
            np.zeros(1, np.int64),
        )
        run_together(work, min(threads, len(stacked), canvases.size // BYTES_PER_THREAD))
        return stacked.reshape(*leading, *self.space.shape)

    def _check(self, canvases: np.ndarray, references: np.ndarray) -> None:
        """The kernel checks no bounds."""
        if canvases.shape != references.shape or not canvases.dtype == references.dtype == np.uint8:
            raise ValueError("the canvas and the reference must be uint8 pictures of one shape")
        if canvases.shape[-1] != 3 or canvases.shape[-3] < self.shape[0] or canvases.shape[-2] < self.shape[1]:
            raise ValueError(f"the pictures must be RGB, and at least {self.shape}, but have shape {canvases.shape}")

    def _of_tensors(self, observations: Mapping[str, Any]) -> Any:
        import torch

        from sketchenv.canvas.tensors import shrink

        channels = [shrink(observations[key], *self.shape) for key in self.keys]
        if self.difference:
            channels.append(half_difference(channels[1].short(), channels[0]))
        channels.append((255 * observations["progress"]).round()[:, None, None].expand(-1, *self.shape, 1))
        return torch.cat([each.to(torch.uint8) for each in channels], 3)


class StackedObservation(gym.ObservationWrapper[np.ndarray, Any, Observation], RecordConstructorArgs):
    """The observation as one image, uint8 (H, W, C), for a convolutional network.

    Its channels are the canvas (3), the reference (3) if there is one, their difference (3) if asked for, and the
    progress (1), from 0 to 255.

    Args:
        env: The env.
        size: Averages the pictures down to this many pixels a side.
        difference: Adds `128 + (reference - canvas) / 2`.
    """

    def __init__(self, env: gym.Env[Any, Any], size: int | None = None, difference: bool = False) -> None:
        RecordConstructorArgs.__init__(self, size=size, difference=difference)
        gym.ObservationWrapper.__init__(self, env)
        self._stack = Stacker(env.observation_space, size, difference)
        self.observation_space = self._stack.space

    @override
    def observation(self, observation: Observation) -> np.ndarray:
        return self._stack(observation)


class VectorStackedObservation(VectorWrapper):
    """`StackedObservation` for a vector env, in any autoreset mode: uint8 (N, H, W, C). `final_obs` is stacked too."""

    def __init__(self, env: VectorEnv, size: int | None = None, difference: bool = False) -> None:
        super().__init__(env)
        self._stack = Stacker(env.single_observation_space, size, difference)
        self.single_observation_space = self._stack.space
        self.observation_space = batch_space(self._stack.space, env.num_envs)
        self._threads = getattr(env.unwrapped, "num_threads", 1)

    @override
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        return self._stack(observations, self._threads), infos

    @override
    def step(self, actions: Any) -> Any:
        observations, *results, infos = self.env.step(actions)
        if isinstance(infos.get("final_obs"), dict):  # a batch on a device gives them all, in one observation
            infos["final_obs"] = self._stack(infos["final_obs"])
        else:
            for index in np.flatnonzero(infos.get("_final_obs", ())):
                infos["final_obs"][index] = self._stack(infos["final_obs"][index])
        return self._stack(observations, self._threads), *results, infos


def _with_contiguous_rows(pictures: np.ndarray) -> np.ndarray:
    return pictures if pictures.strides[-2:] == (3, 1) else np.ascontiguousarray(pictures)
