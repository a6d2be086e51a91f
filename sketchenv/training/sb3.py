"""A Stable-Baselines3 `VecEnv` over the native batch."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from sketchenv.vector.infos import split_infos
from sketchenv.vector.native import NativeVectorEnv, single_env


class SB3VecEnv(VecEnv):
    """Equals `DummyVecEnv`. Takes a vector env, wrapped or not, made with `autoreset_mode="SameStep"`."""

    def __init__(self, envs: VectorEnv) -> None:
        if envs.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP:
            raise ValueError('Stable-Baselines3 resets in the same step: make the env with autoreset_mode="SameStep"')
        if isinstance(envs.unwrapped, AsyncVectorEnv):
            raise ValueError('the envs must be in this process: leave out vectorization_mode, or make it "sync"')
        self.vector_env = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        groups = [(self._options[0], np.ones(self.num_envs, bool))]
        groups += [
            (own, np.arange(self.num_envs) == i)
            for i, own in enumerate(self._options)
            if own is not groups[0][0] and (own or groups[0][0])
        ]
        for options, mask in groups:  # a vector env takes one set of options at a time
            observations, infos = self.vector_env.reset(seed=self._seeds, options={**options, "reset_mask": mask})  # type: ignore[arg-type]
            fresh = split_infos(infos, self.num_envs)
            self.reset_infos = [new or old for new, old in zip(fresh, self.reset_infos, strict=True)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, merged = self.vector_env.step(self._actions)
        infos = split_infos(merged, self.num_envs)
        for index, info in enumerate(infos):
            if "final_obs" in info:
                infos[index] = {**info.pop("final_info"), "terminal_observation": info.pop("final_obs")}
                self.reset_infos[index] = info
            infos[index]["TimeLimit.truncated"] = bool(truncated[index] and not terminated[index])
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._each(indices, lambda env: env.get_wrapper_attr(attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        batch = self.vector_env.unwrapped
        if isinstance(batch, NativeVectorEnv) and attr_name != "level":
            batch.set_attr(attr_name, value)
        else:
            self._each(indices, lambda env: env.set_wrapper_attr(attr_name, value))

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

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
