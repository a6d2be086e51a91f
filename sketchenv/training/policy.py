"""A trained policy as an agent: `--agent policy:PATH`."""

import functools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.training import checkpoint
from sketchenv.training.batches import make_batch
from sketchenv.training.fingerprint import weights_fingerprint
from sketchenv.training.flat import FlatLearner
from sketchenv.training.loop import first_seed
from sketchenv.training.own_features import require_trusted
from sketchenv.training.settings import learner_class, misfit_explained


class Policy:
    """A checkpoint's policy or, if not `is_trained`, its network with the weights that its seed begins with."""

    def __init__(self, stored: dict[str, Any], is_trained: bool = True) -> None:
        settings = stored["settings"]
        require_trusted(settings["hyper"].get("features", ""))
        self.env_id = current_id(settings["env_id"].rpartition(":")[2])
        self.options = inert_options(settings["env_settings"])
        self.env = make_env(self.env_id, self.options)
        hyper = {**settings["hyper"], "buffer_megabytes": 1, "batch_size": 2, "n_steps": 2}  # nothing is learned here
        envs, seed = make_batch(self.env_id, 1, self.options), first_seed(settings["seed"])
        torch.manual_seed(seed)
        self.learner = learner_class(settings["algo"], hyper.get("features"))(envs, hyper, seed, "cpu")
        if is_trained:
            with misfit_explained("the policy", settings):
                self.learner.load(stored["state"])
        self._holdout = settings["options"].get("holdout")
        self.fingerprint = weights_fingerprint(self.learner.state()["policy"])
        self._lock = threading.Lock()  # a Stable-Baselines3 policy keeps its latest distribution

    def check(self, env: SketchEnv) -> None:
        """Raise if the policy cannot play this env."""
        has_same_actions = env.action_space == self.env.action_space
        if env.image_keys != self.env.image_keys or not (has_same_actions or self._can_play_by_calls(env)):
            advice = ". Pass the --set options of its training" if type(env) is type(self.env) else ""
            raise ValueError(
                f"the policy was trained on {self.env_id} with {self.options}, and this env has other actions{advice}"
            )
        if self._holdout and (getattr(env, "holdout", None) or 0) > self._holdout:
            raise ValueError(
                f"the policy was trained with holdout={self._holdout}: a larger one takes in pictures that it saw"
            )
        side = self.learner.hyper.get("resolution", 0)
        if min(env.shape) < side:
            raise ValueError(f"the policy sees {side} px a side, and this canvas has only {min(env.shape)}")

    def _can_play_by_calls(self, env: SketchEnv) -> bool:
        """Another level may number its moves otherwise, but a call means the same on every level."""
        has_same_kind_of_actions = env.action_space.shape == self.env.action_space.shape
        uses_masks = isinstance(self.learner, FlatLearner)
        return type(env) is type(self.env) and has_same_kind_of_actions and not uses_masks

    def moves(self, env: SketchEnv) -> Iterator[Any]:
        """Yield the policy's moves until the episode of `env` ends."""
        while env.running:
            with self._lock:
                (move,) = self.learner.act([env])
            is_playable = isinstance(move, ToolCall) or env.action_space == self.env.action_space
            yield move if is_playable else self.env.to_call(move)


@functools.lru_cache(maxsize=4)
def _load(path: str, modified: Any) -> Policy:
    return Policy(checkpoint.load(Path(path)))


class PolicyAgent(Agent):
    """Plays the policy of the checkpoint at `path`."""

    def __init__(self, path: str) -> None:
        file = checkpoint.file_of(Path(path))
        self._policy = _load(path, file.exists() and file.stat().st_mtime_ns)
        self.fingerprint = self._policy.fingerprint

    @override
    def check(self, env: SketchEnv) -> None:
        self._policy.check(env)

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        return self._policy.moves(session.env)
