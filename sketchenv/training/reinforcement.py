"""PPO and SAC from Stable-Baselines3, on stacked observations, with defaults that learn in minutes on a CPU."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformAction, TransformReward
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import Logger

from sketchenv.core import SketchEnv
from sketchenv.core.env import Observation
from sketchenv.training.features import CentredMap, SmallCNN
from sketchenv.training.learner import Learner, decayed
from sketchenv.training.sb3 import SB3VecEnv
from sketchenv.wrappers import VectorStackedObservation
from sketchenv.wrappers.stacked import Stacker

OUR_KEYS = ("num_envs", "resolution", "features", "layers", "reward_scale", "buffer_megabytes", "log_std_init")


class Reinforcement(Learner):
    """Hyperparameters that are not in `OUR_KEYS` go to the algorithm's constructor."""

    steps_per_round: int

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        view = hyper["resolution"], "reference" in envs.single_observation_space.keys()  # type: ignore[attr-defined]  # noqa: SIM118
        self._stack = Stacker(envs.single_observation_space, *view)
        self._takes_strokes = isinstance(envs.single_action_space, spaces.Box)
        envs = TransformReward(VectorStackedObservation(envs, *view), lambda rewards: rewards * hyper["reward_scale"])
        if self._takes_strokes:  # on [0, 1], a fresh Gaussian policy would have half of its values clipped
            signed = spaces.Box(-1, 1, envs.single_action_space.shape)
            envs = TransformAction(envs, lambda actions: (actions + 1) / 2, single_action_space=signed)

        extractor = {"cnn": SmallCNN, "centred": CentredMap}[hyper["features"]]
        policy = {"features_extractor_class": extractor, "net_arch": hyper["layers"], "activation_fn": torch.nn.ReLU}
        options = {key: value for key, value in hyper.items() if key not in OUR_KEYS}
        self._progress = 0.0
        options |= {"learning_rate": lambda _: decayed(hyper["learning_rate"], self._progress)}
        self.model = self._build(SB3VecEnv(envs), policy, options | {"seed": seed % 2**31, "device": device})
        self.model.set_logger(Logger(None, []))

    @abstractmethod
    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any: ...

    def learn(self, progress: float) -> tuple[int, list[float]]:
        def watch(variables: dict[str, Any], _: Any) -> bool:
            scores.extend(info["score"] for info in variables["infos"] if "terminal_observation" in info)
            return True

        scores: list[float] = []
        self._progress, before = progress, self.model.num_timesteps
        self.model.learn(self.steps_per_round, watch, reset_num_timesteps=False)
        return self.model.num_timesteps - before, scores

    def act(self, observation: Observation, env: SketchEnv) -> Any:
        masks = {"action_masks": env.get_wrapper_attr("action_masks")()} if isinstance(self.model, MaskablePPO) else {}
        action, _ = self.model.predict(self._stack(observation), deterministic=True, **masks)
        return (action + 1) / 2 if self._takes_strokes else int(action)

    def state(self) -> dict[str, Any]:
        return self.model.get_parameters()

    def load(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state, device=self.device)


def _common_defaults(env: SketchEnv) -> dict[str, Any]:
    if env.family == "navigation":
        side = env.settings["side"]
        return {"resolution": side, "features": "centred", "layers": [256, 256], "reward_scale": 1.0, "gamma": 0.7}
    if env.family == "painting":  # a stroke's worth shows at once, and is a small number
        return {"resolution": 16, "features": "cnn", "layers": [128], "reward_scale": 20.0, "gamma": 0.7}
    return {"resolution": 32, "features": "cnn", "layers": [256], "reward_scale": 1.0, "gamma": 0.95}


class PPOLearner(Reinforcement):
    @staticmethod
    def defaults(env: SketchEnv) -> dict[str, Any]:
        rollouts = {"num_envs": 64, "n_steps": 32, "batch_size": 512, "n_epochs": 3, "learning_rate": 1e-3}
        is_discrete = isinstance(env.action_space, spaces.Discrete)
        exploration = {"ent_coef": 0.03} if is_discrete else {"ent_coef": 0.0, "log_std_init": -1.0}
        return {**rollouts, **exploration, "gae_lambda": 0.8, "clip_range": 0.2, **_common_defaults(env)}

    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any:
        self.steps_per_round = self.hyper["n_steps"] * envs.num_envs
        if self._takes_strokes:
            policy["log_std_init"] = self.hyper["log_std_init"]
        algorithm = MaskablePPO if not self._takes_strokes and envs.has_attr("action_masks") else PPO
        return algorithm("CnnPolicy", envs, policy_kwargs=policy, **options)


class SACLearner(Reinforcement):
    @staticmethod
    def defaults(env: SketchEnv) -> dict[str, Any]:
        if not isinstance(env.action_space, spaces.Box):
            raise ValueError("sac needs continuous actions: use ppo, or --set actions=stroke")
        updates = {"num_envs": 32, "batch_size": 128, "learning_rate": 1e-3, "ent_coef": "auto_0.01", "tau": 0.02}
        return {**updates, "learning_starts": 2000, "buffer_megabytes": 500, **_common_defaults(env)}

    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any:
        self.steps_per_round = 16 * envs.num_envs
        transition_bytes = 2 * int(np.prod(self._stack.space.shape)) + 100
        capacity = int(self.hyper["buffer_megabytes"] * 1e6 / transition_bytes)
        return SAC("CnnPolicy", envs, policy_kwargs=policy, buffer_size=capacity, **options)

    def state(self) -> dict[str, Any]:
        temperature = self.model.log_ent_coef
        return {**super().state(), "log_ent_coef": None if temperature is None else temperature.detach()}

    def load(self, state: dict[str, Any]) -> None:
        super().load({name: part for name, part in state.items() if name != "log_ent_coef"})
        if state["log_ent_coef"] is not None:
            self.model.log_ent_coef.data.copy_(state["log_ent_coef"])
