"""A trained policy as an agent: `--agent policy:PATH`."""

import functools
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.training import checkpoint
from sketchenv.training.batches import make_batch
from sketchenv.training.flat import FlatLearner
from sketchenv.training.loop import first_seed
from sketchenv.training.own_features import require_trusted
from sketchenv.training.provenance import Seen, seen_by, stored_env
from sketchenv.training.settings import learner_class, misfit_explained


class Policy:
    """A checkpoint's policy or, if not `is_trained`, its network with the weights that its seed begins with.

    A checkpoint must not choose what is imported. So if the id that it trained on is not registered, the network is
    built for the env `stand_in`.
    """

    def __init__(self, stored: dict[str, Any], is_trained: bool = True, stand_in: SketchEnv | None = None) -> None:
        settings = stored["settings"]
        require_trusted(settings["hyper"].get("features", ""))
        self.env_id, self.options = stored_env(settings)[0], inert_options(settings["env_settings"])
        learner = learner_class(settings["algo"], settings["hyper"].get("features"))
        env_id, options = self.env_id, self.options
        if env_id not in gym.registry and stand_in and stand_in.spec:
            env_id = stand_in.spec.id
            options = {name: self.options.get(name, value) for name, value in stand_in.settings.items()}
        try:
            self.env = make_env(env_id, options)
            learner.defaults(self.env)  # raises if the algorithm has no network for it
        except ValueError as error:
            if env_id == self.env_id:
                raise
            raise ValueError(f"the policy was trained on {self.env_id}, and cannot play {env_id}: {error}") from error
        hyper = {**settings["hyper"], "buffer_megabytes": 1, "batch_size": 2, "n_steps": 2}  # nothing is learned here
        envs, seed = make_batch(env_id, 1, options), first_seed(settings["seed"])
        torch.manual_seed(seed)
        self.learner = learner(envs, hyper, seed, "cpu")
        if is_trained:
            with misfit_explained("the policy", settings):
                self.learner.load(stored["state"])
        self._shape = tuple(stored.get("shape", self.env.shape))
        self._lock = threading.Lock()  # a Stable-Baselines3 policy keeps its latest distribution

    def check(self, env: SketchEnv) -> None:
        """Raise if the policy cannot play this env."""
        has_same_actions = env.action_space == self.env.action_space
        if env.image_keys != self.env.image_keys or not (has_same_actions or self._can_play_by_calls(env)):
            advice = ". Pass the --set options of its training" if type(env) is type(self.env) else ""
            raise ValueError(
                f"the policy was trained on {self.env_id} with {self.options}, and this env has other actions{advice}"
            )
        side = self.learner.hyper.get("resolution", 0)
        if min(env.shape) < side:
            raise ValueError(f"the policy sees {side} px a side, and this canvas has only {min(env.shape)}")

    def caveats(self, env: SketchEnv) -> list[str]:
        """A sentence, if this env's size or budget is not that of its training."""
        sides = [(self._shape, self.options["budget"]), (env.shape, env.budget)]
        then, now = (f"{height} x {width} px with a budget of {budget}" for (height, width), budget in sides)
        name = env.spec.id if env.spec else "this env"
        return [f"The policy was trained at {then}, and plays {name} at {now}."] if then != now else []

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


class _Checkpoint:
    """What the agents of all a run's episodes share."""

    def __init__(self, path: str) -> None:
        self.stored = checkpoint.load(Path(path))
        self.fingerprint = checkpoint.weights_fingerprint(self.stored["state"]["policy"])
        self._policies: dict[str, Policy] = {}
        self._lock = threading.Lock()

    def policy_for(self, env: SketchEnv) -> Policy:
        is_registered = stored_env(self.stored["settings"])[0] in gym.registry
        key = "" if is_registered else repr([env.spec and env.spec.id, env.shape, env.action_space])
        with self._lock:
            if key not in self._policies:
                self._policies[key] = Policy(self.stored, stand_in=env)
            return self._policies[key]


@functools.lru_cache(maxsize=4)
def _load(path: str, *also_in_the_key: Any) -> _Checkpoint:
    return _Checkpoint(path)


class PolicyAgent(Agent):
    """Plays the policy of the checkpoint at `path`."""

    def __init__(self, path: str) -> None:
        file = checkpoint.file_of(Path(path))
        self._checkpoint = _load(path, file.absolute(), file.exists() and file.stat().st_mtime_ns)
        self.fingerprint = self._checkpoint.fingerprint

    @functools.cached_property
    def _seen(self) -> Seen:
        return seen_by(self._checkpoint.stored)

    @override
    def check(self, env: SketchEnv) -> None:
        self._checkpoint.policy_for(env).check(env)
        holdout = self._checkpoint.stored["settings"]["options"].get("holdout")
        is_wider = holdout and (getattr(env, "holdout", None) or 0) > holdout
        if is_wider and self.trained_on(env, range(env.num_tasks or 0)):
            raise ValueError(
                f"the policy was trained with holdout={holdout}: a larger one takes in pictures that it saw"
            )

    @override
    def trained_on(self, env: SketchEnv, tasks: Sequence[int]) -> list[int]:
        return self._seen.among(env, tasks)

    @override
    def caveats(self, env: SketchEnv) -> list[str]:
        return [*self._checkpoint.policy_for(env).caveats(env), *self._seen.caveats(env)]

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        return self._checkpoint.policy_for(session.env).moves(session.env)
