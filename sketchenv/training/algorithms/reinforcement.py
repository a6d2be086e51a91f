"""What the algorithms that learn from rewards share."""

import math
from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformReward

from sketchenv.core import SketchEnv
from sketchenv.wrappers import VectorStackedObservation


def network_defaults(env: SketchEnv) -> dict[str, Any]:
    """The network's hyperparameters for `env`.

    It is smaller than imitation's, because rewards teach less in each step.
    """
    architecture = {"features": "unet", "resolution": min(32, *env.shape), "patch": 2, "width": 16, "depth": 1}
    reward_scale = 20.0 if env.family == "painting" else 1.0  # a stroke's worth is a small number
    return {**architecture, "log_std_init": -1.0, "reward_scale": reward_scale, "gamma": 0.7}


def as_learners_see(envs: VectorEnv, hyper: dict[str, Any], difference: bool = False) -> VectorEnv:
    """`envs`, with stacked observations and scaled rewards."""
    stacked = VectorStackedObservation(envs, hyper["resolution"], difference)
    return TransformReward(stacked, lambda rewards: rewards * hyper["reward_scale"])


def buffer_capacity(observation_shape: tuple[int, ...], megabytes: float) -> int:
    """How many transitions, each with two uint8 observations of this shape, fit in a replay buffer."""
    transition_bytes = 2 * math.prod(observation_shape) + 100
    return int(megabytes * 1e6 / transition_bytes)
