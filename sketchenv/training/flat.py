"""Stable-Baselines3's stock PPO and SAC, on features that flatten the picture: `features=cnn` or `features=centred`.

Here PPO uses action masks, where the env has them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformAction
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import Logger
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.algorithms.learner import Learner, Round
from sketchenv.training.algorithms.reinforcement import as_learners_see, buffer_capacity
from sketchenv.training.algorithms.sac import require_continuous_actions
from sketchenv.training.features import CentredMap, SmallCNN
from sketchenv.training.sb3 import SB3VecEnv
from sketchenv.wrappers.stacked import Stacker

FLAT_FEATURES = {"cnn": SmallCNN, "centred": CentredMap}
OUR_KEYS = {"num_envs", "resolution", "features", "layers", "reward_scale", "buffer_megabytes", "log_std_init"}
OUR_KEYS |= {"curriculum_threshold", "curriculum_window"}


class FlatLearner(Learner):
    """Trains with a Stable-Baselines3 algorithm. Hyperparameters that are not in `OUR_KEYS` go to its constructor."""

    steps_per_round: int

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        has_reference = "reference" in envs.single_observation_space.keys()  # type: ignore[attr-defined]  # noqa: SIM118
        self._stack = Stacker(envs.single_observation_space, hyper["resolution"], has_reference)
        self._box = envs.single_action_space if isinstance(envs.single_action_space, spaces.Box) else None
        envs = as_learners_see(envs, hyper, has_reference)
        if self._box:  # on [0, 1], a fresh Gaussian policy would have half of its values clipped
            envs = TransformAction(envs, self._from_signed, single_action_space=spaces.Box(-1, 1, self._box.shape))

        extractor = FLAT_FEATURES[hyper["features"]]
        policy = {"features_extractor_class": extractor, "net_arch": hyper["layers"], "activation_fn": torch.nn.ReLU}
        options = {key: value for key, value in hyper.items() if key not in OUR_KEYS}
        self.model = self._build(SB3VecEnv(envs), policy, options | {"seed": seed % 2**31, "device": device})

    @abstractmethod
    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any:
        """The algorithm for these envs, with this policy and these options."""

    def _from_signed(self, actions: Any) -> Any:
        return (actions + 1) / 2 if self._box else actions

    @override
    def learn(self, learning_rate: float) -> Round:
        return _run_sb3(self.model, self.steps_per_round, learning_rate)

    @override
    def act(self, envs: Sequence[SketchEnv]) -> list[Any]:
        masks = {}
        if isinstance(self.model, MaskablePPO):
            masks["action_masks"] = np.stack([env.get_wrapper_attr("action_masks")() for env in envs])
        observations = np.stack([self._stack(env.observe()) for env in envs])
        actions, _ = self.model.predict(observations, deterministic=True, **masks)
        return list(self._from_signed(actions))

    @override
    def state(self) -> dict[str, Any]:
        return self.model.get_parameters()

    @override
    def load(self, state: dict[str, Any]) -> None:
        self.model.set_parameters(state, device=self.device)

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(policy)


def _common_defaults(env: SketchEnv) -> dict[str, Any]:
    if env.family == "navigation":
        side = env.settings["side"]
        return {"resolution": side, "features": "centred", "layers": [256, 256], "reward_scale": 1.0, "gamma": 0.7}
    if env.family == "painting":  # a stroke's worth shows at once, and is a small number
        return {"resolution": 16, "features": "cnn", "layers": [128], "reward_scale": 20.0, "gamma": 0.7}
    return {"resolution": 32, "features": "cnn", "layers": [256], "reward_scale": 1.0, "gamma": 0.95}


class FlatPPO(FlatLearner):
    """Stable-Baselines3's PPO, with action masks where the env has them."""

    @staticmethod
    @override
    def defaults(env: SketchEnv) -> dict[str, Any]:
        rollouts = {"num_envs": 64, "n_steps": 32, "batch_size": 512, "n_epochs": 3, "learning_rate": 1e-3}
        is_discrete = isinstance(env.action_space, spaces.Discrete)
        exploration = {"ent_coef": 0.03} if is_discrete else {"ent_coef": 0.0, "log_std_init": -1.0}
        return {**rollouts, **exploration, "gae_lambda": 0.8, "clip_range": 0.2, **_common_defaults(env)}

    @override
    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any:
        self.steps_per_round = self.hyper["n_steps"] * envs.num_envs
        if self._box:
            policy["log_std_init"] = self.hyper["log_std_init"]
        algorithm = MaskablePPO if not self._box and envs.has_attr("action_masks") else PPO
        return algorithm("CnnPolicy", envs, policy_kwargs=policy, **options)


class FlatSAC(FlatLearner):
    """Stable-Baselines3's SAC."""

    @staticmethod
    @override
    def defaults(env: SketchEnv) -> dict[str, Any]:
        require_continuous_actions(env)
        updates = {"num_envs": 32, "batch_size": 128, "learning_rate": 1e-3, "ent_coef": "auto_0.01", "tau": 0.02}
        return {**updates, "learning_starts": 2000, "buffer_megabytes": 500, **_common_defaults(env)}

    @override
    def _build(self, envs: SB3VecEnv, policy: dict[str, Any], options: dict[str, Any]) -> Any:
        self.steps_per_round = 16 * envs.num_envs
        capacity = buffer_capacity(self._stack.space.shape, self.hyper["buffer_megabytes"])
        return SAC("CnnPolicy", envs, policy_kwargs=policy, buffer_size=capacity, **options)

    @override
    def state(self) -> dict[str, Any]:
        temperature = self.model.log_ent_coef
        return {**super().state(), "log_ent_coef": None if temperature is None else temperature.detach()}

    @override
    def load(self, state: dict[str, Any]) -> None:
        super().load({name: part for name, part in state.items() if name != "log_ent_coef"})
        if state["log_ent_coef"] is not None:
            self.model.log_ent_coef.data.copy_(state["log_ent_coef"])


def _run_sb3(model: Any, steps: int, learning_rate: float) -> Round:
    """Let a Stable-Baselines3 algorithm go on for some steps."""

    def watch(variables: dict[str, Any], _: Any) -> bool:
        last_infos = [info for info in variables["infos"] if "terminal_observation" in info]
        episodes.extend((info.get("level", 0), info["score"]) for info in last_infos)
        return True

    episodes: list[tuple[int, float]] = []
    before = model.num_timesteps
    model.lr_schedule = lambda _: learning_rate
    model.set_logger(Logger(None, []))
    model.learn(steps, watch, reset_num_timesteps=False)
    return Round(model.num_timesteps - before, episodes)
