"""The observation as one image, so that a network's first layer can compare canvas and reference."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from sketchenv.canvas.jit import kernel
from sketchenv.core.env import Observation
from sketchenv.util.options import check_count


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

    def __call__(self, observation: Mapping[str, Any]) -> Any:
        """Takes one observation or a batch, or a batch of torch tensors."""
        if not isinstance(observation["canvas"], np.ndarray):
            return self._of_tensors(observation)
        leading = observation["progress"].shape[:-1]
        stacked = np.empty((int(np.prod(leading)), *self.space.shape), np.uint8)
        for index, key in enumerate(self.keys):
            images = np.ascontiguousarray(observation[key])
            _shrink(images.reshape(len(stacked), images.shape[-3], -1), stacked, 3 * index)
        if self.difference:
            canvas, reference = stacked[..., :3], stacked[..., 3:6]
            stacked[..., 6:9] = _half_difference(reference.astype(np.int16), canvas)
        stacked[..., -1] = np.rint(255 * observation["progress"]).reshape(-1, 1, 1)
        return stacked.reshape(*leading, *self.space.shape)

    def _of_tensors(self, observations: Mapping[str, Any]) -> Any:
        import torch

        from sketchenv.canvas.tensors import shrink

        channels = [shrink(observations[key], *self.shape) for key in self.keys]
        if self.difference:
            channels.append(_half_difference(channels[1].short(), channels[0]))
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

    @override
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        return self._stack(observations), infos

    @override
    def step(self, actions: Any) -> Any:
        observations, *results, infos = self.env.step(actions)
        if isinstance(infos.get("final_obs"), dict):  # a batch on a device gives them all, in one observation
            infos["final_obs"] = self._stack(infos["final_obs"])
        else:
            for index in np.flatnonzero(infos.get("_final_obs", ())):
                infos["final_obs"][index] = self._stack(infos["final_obs"][index])
        return self._stack(observations), *results, infos


def _half_difference(reference: Any, canvas: Any) -> Any:
    """From 0 to 255, and 128 where the two agree. `reference` must have a type that is wider than a byte."""
    return (256 + reference - canvas) >> 1


@kernel
def _shrink(images: np.ndarray, stacked: np.ndarray, channel: int) -> None:
    """Write the mean of each block of (N, H, 3W) images into three channels of `stacked`."""
    count, rows, columns, _ = stacked.shape
    height, width = images.shape[1], images.shape[2] // 3
    sums, edges = np.empty(3 * width, np.uint32), (np.arange(columns + 1) * width // columns).astype(np.uint64)
    first, one, two, three = np.uint64(channel), np.uint64(1), np.uint64(2), np.uint64(3)  # unsigned indices are fast
    for index, row in np.ndindex(count, rows):
        top, bottom = row * height // rows, (row + 1) * height // rows
        sums[:] = 0
        for y in range(top, bottom):
            line = images[index, y]
            for at in range(np.uint64(3 * width)):
                sums[at] += line[at]
        pixels = stacked[index, row]
        for column in range(np.uint64(columns)):
            left, right = edges[column], edges[column + one]
            red = green = blue = 0
            for at in range(three * left, three * right, three):
                red, green, blue = red + sums[at], green + sums[at + one], blue + sums[at + two]
            area = (bottom - top) * np.int64(right - left)
            pixels[column, first] = int(red / area + 0.5)
            pixels[column, first + one] = int(green / area + 0.5)
            pixels[column, first + two] = int(blue / area + 0.5)
