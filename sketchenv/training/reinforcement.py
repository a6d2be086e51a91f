"""What the algorithms that learn from rewards share."""

from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformReward

from sketchenv.core import SketchEnv
from sketchenv.wrappers import VectorStackedObservation


def network_defaults(env: SketchEnv) -> dict[str, Any]:
    """A smaller network than imitation's, because rewards teach less in each step."""
    architecture = {"features": "unet", "resolution": min(32, *env.shape), "patch": 2, "width": 16, "depth": 1}
    reward_scale = 20.0 if env.family == "painting" else 1.0  # a stroke's worth is a small number
    return {**architecture, "log_std_init": -1.0, "reward_scale": reward_scale, "gamma": 0.7}


def as_learners_see(envs: VectorEnv, hyper: dict[str, Any], difference: bool = False) -> VectorEnv:
    """With stacked observations and scaled rewards."""
    stacked = VectorStackedObservation(envs, hyper["resolution"], difference)
    return TransformReward(stacked, lambda rewards: rewards * hyper["reward_scale"])
