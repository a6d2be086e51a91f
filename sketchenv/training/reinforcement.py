"""What the algorithms that learn from rewards share."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import TransformReward
from stable_baselines3.common.logger import Logger

from sketchenv.core import SketchEnv
from sketchenv.training.learner import Round, stagger
from sketchenv.wrappers import VectorStackedObservation


def network_defaults(env: SketchEnv) -> dict[str, Any]:
    """A smaller network than imitation's, because rewards teach less in each step."""
    architecture = {"features": "unet", "resolution": min(32, *env.shape), "patch": 2, "width": 16, "depth": 1}
    reward_scale = 20.0 if env.family == "painting" else 1.0  # a stroke's worth is a small number
    return {**architecture, "log_std_init": -1.0, "reward_scale": reward_scale, "gamma": 0.7}


class Staggered(VectorWrapper):
    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        stagger(self.env, np.random.default_rng(infos["task"].clip(0)))
        return observations, infos


def as_learners_see(envs: VectorEnv, hyper: dict[str, Any], difference: bool = False) -> VectorEnv:
    """With stacked observations and scaled rewards."""
    stacked = VectorStackedObservation(envs, hyper["resolution"], difference)
    return TransformReward(stacked, lambda rewards: rewards * hyper["reward_scale"])


def run_sb3(model: Any, steps: int, learning_rate: float) -> Round:
    """Let a Stable-Baselines3 algorithm go on for some steps."""

    def watch(variables: dict[str, Any], _: Any) -> bool:
        last_infos = [info for info in variables["infos"] if "terminal_observation" in info]
        episodes.extend((info.get("level", 0), info["score"]) for info in last_infos)
        return True

    episodes: list[tuple[int, float]] = []
    before, model.lr_schedule = model.num_timesteps, lambda _: learning_rate
    model.set_logger(Logger(None, []))
    model.learn(steps, watch, reset_num_timesteps=False)
    return Round(model.num_timesteps - before, episodes)
