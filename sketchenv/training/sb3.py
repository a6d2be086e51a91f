"""A Stable-Baselines3 `VecEnv` over the native batch."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from typing_extensions import override

from sketchenv.vector.infos import split_infos
from sketchenv.vector.native import NativeVectorEnv, single_env


class SB3VecEnv(VecEnv):
    """A batch as a Stable-Baselines3 `VecEnv`. It equals `DummyVecEnv` step for step.

    Args:
        envs: A vector env in this process, wrapped or not, made with `autoreset_mode="SameStep"`.
    """

    def __init__(self, envs: VectorEnv) -> None:
        if envs.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP:
            raise ValueError('Stable-Baselines3 resets in the same step: make the env with autoreset_mode="SameStep"')
        if isinstance(envs.unwrapped, AsyncVectorEnv):
            raise ValueError('the envs must be in this process: leave out vectorization_mode, or make it "sync"')
        self.vector_env = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @override
    def reset(self) -> Any:
        # A vector env takes one set of options at a time: the first env's for all, and then each that differs.
        common = self._options[0]
        groups = [(common, np.ones(self.num_envs, bool))]
        for index, own in enumerate(self._options):
            if own is not common and (own or common):
                groups.append((own, np.arange(self.num_envs) == index))
        for options, mask in groups:
            observations, infos = self.vector_env.reset(seed=self._seeds, options={**options, "reset_mask": mask})  # type: ignore[arg-type]
            fresh = split_infos(infos, self.num_envs)
            self.reset_infos = [new or old for new, old in zip(fresh, self.reset_infos, strict=True)]
        self._reset_seeds()
        self._reset_options()
        return self._lasting(observations)

    def _lasting(self, observations: Any) -> Any:
        """Stable-Baselines3 stores an observation only after the next step, by when a view would have changed."""
        return observations if getattr(self.vector_env.unwrapped, "copy", True) else copy.deepcopy(observations)

    @override
    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    @override
    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, merged = self.vector_env.step(self._actions)
        infos = split_infos(merged, self.num_envs)
        for index, info in enumerate(infos):
            if "final_obs" in info:
                infos[index] = {**info.pop("final_info"), "terminal_observation": info.pop("final_obs")}
                self.reset_infos[index] = info
            infos[index]["TimeLimit.truncated"] = bool(truncated[index] and not terminated[index])
        return self._lasting(observations), rewards.astype(np.float32), terminated | truncated, infos

    @override
    def close(self) -> None:
        self.vector_env.close()

    @override
    def get_images(self) -> list[Any]:
        return self.env_method("render")

    @override
    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._each(indices, lambda env: env.get_wrapper_attr(attr_name))

    @override
    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        batch = self.vector_env.unwrapped
        if isinstance(batch, NativeVectorEnv) and attr_name != "level":
            batch.set_attr(attr_name, value)
        else:
            self._each(indices, lambda env: env.set_wrapper_attr(attr_name, value))

    @override
    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        batch = self.vector_env.unwrapped
        if method_name == "action_masks" and hasattr(batch, "action_masks"):  # MaskablePPO asks at every step
            return list(batch.action_masks()[list(self._get_indices(indices))])
        return self._each(indices, lambda env: env.get_wrapper_attr(method_name)(*args, **kwargs))

    def _each(self, indices: Any, use: Callable[[gym.Env[Any, Any]], Any]) -> list[Any]:
        results = []
        for index in self._get_indices(indices):
            with single_env(self.vector_env, index) as env:
                results.append(use(env))
        return results

    @override
    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
