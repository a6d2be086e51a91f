"""A trained policy, ready to play: what `sketchenv.load_policy` returns."""

import threading
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.tools import ToolCall
from sketchenv.training import checkpoint, migrations
from sketchenv.training.algorithms import learner_for
from sketchenv.training.networks.network import Unstacked
from sketchenv.training.networks.player import Player, Positions, as_batch
from sketchenv.training.painter import WEIGHTS
from sketchenv.training.provenance import stored_env
from sketchenv.training.settings import first_seed, misfit_explained
from sketchenv.training.trust import FEATURES
from sketchenv.training.wrapping.batch import have_vector_forms, in_vector_forms
from sketchenv.training.wrapping.fitting import seen_through
from sketchenv.training.wrapping.names import Named, class_of, described, wrapped
from sketchenv.training.wrapping.rehearsal import moves_through, showing_every_term


class Policy:
    """A checkpoint's network, on the CPU. `sketchenv.load_policy` makes one, and says how to call it."""

    def __init__(self, stored: dict[str, Any], is_trained: bool = True) -> None:
        """If not `is_trained`, the network has the weights that the run's seed begins with."""
        self.stored, self._settings, self._is_trained = stored, stored["settings"], is_trained
        FEATURES.require_trusted(self._settings["hyper"]["features"])
        self.wrappers: list[Named] = self._settings.get("wrappers", [])
        for wrapper in self.wrappers:
            class_of(wrapper)  # for what it raises
        self.env_id, self.options = stored_env(self._settings)[0], inert_options(self._settings["env_settings"])
        self._built: dict[str, tuple[SketchEnv, Player]] = {}
        self._lock = threading.RLock()  # a user's features may keep state
        if self.env_id in gym.registry:
            self._home_and_player()  # so that weights which do not fit are refused now

    @classmethod
    def load(cls, run: Path | str) -> "Policy":
        """As `sketchenv.load_policy`."""
        return cls(checkpoint.load(WEIGHTS if run == "painter" else Path(run)))

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self._is_trained)

    @property
    def player(self) -> Player:
        """The network."""
        return self._home_and_player()[1]

    def __call__(self, observation: Any, action_masks: Any = None) -> Any:
        """The array action for one observation, or a batch of them for a batch."""
        if self.player.uses_masks and action_masks is None:
            advice = "pass action_masks=env.unwrapped.action_masks(), or it may repeat a move that the env refuses"
            warnings.warn(f"this policy was trained with action masks: {advice}", stacklevel=2)
        return self._move(observation, action_masks)[0]

    def would_stop(self, observation: Any) -> Any:
        """Whether it would end the episode here, as one bool or a batch of them. `imitate` and `vine` teach that."""
        return self._move(observation, None)[1]

    def wrap(self, env: Any) -> Any:
        """A plain `env`, or a vector env, in the wrappers that the policy was trained through, if any.

        A call of the policy takes that env's observations, and gives its actions.
        """
        if not self.wrappers:
            return env
        if not isinstance(env, VectorEnv):
            return wrapped(showing_every_term(env), self.wrappers)
        if not have_vector_forms(self.wrappers):
            advice = "pass wrappers=[policy.wrap] and vectorization_mode='sync' to gym.make_vec"
            raise ValueError(f"{described(self.wrappers)} goes around single envs: {advice}")
        return in_vector_forms(env, self.wrappers)

    def moves(self, env: SketchEnv) -> Iterator[Any]:
        """Yield its moves in an `env` until the episode ends: those of `sketchenv eval`, but for a batch's rounding.

        Step the env with each before you take the next. One may be a `ToolCall`, such as that to stop. They are the
        plain env's moves: the policy applies its own wrappers.
        """
        env = cast(SketchEnv, env.unwrapped)
        if self.wrappers:
            self.check(env)
        for _, move in moves_through(self.wrappers, [env], self._decider(env)):
            yield move

    def _decider(self, env: SketchEnv) -> Callable[[Sequence[Any]], list[Any]]:
        """What gives the next move in each of some envs like this one, or the next action in their rehearsals."""
        home, player = self._home_and_player(env)
        has_same_actions = self.wrappers or env.action_space == home.action_space  # `check` holds wrappers to the same

        def decide(running: Sequence[Any]) -> list[Any]:
            with self._lock:
                moves = player.play(running)
            return [move if has_same_actions or isinstance(move, ToolCall) else home.to_call(move) for move in moves]

        return decide

    def check(self, env: SketchEnv) -> None:
        """Raise if the policy cannot play this env."""
        home, _ = self._home_and_player(env)
        is_same_kind = type(env) is type(home)
        # Another level may number its moves otherwise, but a call means the same on every level.
        can_call = env.action_space.shape == home.action_space.shape and not migrations.is_stock(self._settings)
        has_its_actions = env.action_space == home.action_space or (is_same_kind and can_call and not self.wrappers)
        if env.image_keys != home.image_keys or not has_its_actions:
            advice = ". Pass the --set options of its training" if is_same_kind else ""
            raise ValueError(
                f"the policy was trained on {self.env_id} with {self.options}, and this env has other actions{advice}"
            )
        self._check_size(env.shape)
        if self.wrappers:
            self._check_wrapped_spaces(home, env)

    def _check_wrapped_spaces(self, home: SketchEnv, env: SketchEnv) -> None:
        then, now = (seen_through(each, self.wrappers) for each in (home, env))
        if then.action_space != now.action_space or then.observation_space.shape != now.observation_space.shape:
            raise ValueError(
                f"the policy was trained on {self.env_id} with {self.options}, and in this env "
                f"{described(self.wrappers)} has other observations or actions. Pass the --set options of its training"
            )

    def caveats(self, env: SketchEnv) -> list[str]:
        """Sentences on its wrappers, and on this env's size and budget if those are not as in its training."""
        shape = self.stored.get("shape", self._home_and_player(env)[0].shape)
        sides = [(shape, self.options["budget"]), (env.shape, env.budget)]
        then, now = (f"{height} x {width} px with a budget of {budget}" for (height, width), budget in sides)
        name = env.spec.id if env.spec else "this env"
        changes = [f"The policy was trained at {then}, and plays {name} at {now}."] if then != now else []
        helps = [f"The policy has the help of wrappers: {described(self.wrappers)}."] if self.wrappers else []
        return changes + helps

    def _check_size(self, shape: tuple[int, ...]) -> None:
        side = self._settings["hyper"].get("resolution", 0)
        if min(shape) < side:
            raise ValueError(f"the policy sees {side} px a side, and this canvas has only {min(shape)}")

    @torch.no_grad()
    def _move(self, observation: Any, action_masks: Any) -> tuple[Any, Any]:
        home, player = self._home_and_player()
        if isinstance(stack := getattr(player, "stack", None), Unstacked):
            batch, is_single = _read_arrays(observation, stack.space)
            seen, steps = batch, [0] * len(batch)
        else:
            batch, is_single = _read_observations(observation, home.image_keys)
            self._check_size(batch["canvas"].shape[1:3])
            seen, steps = batch["canvas"], [_step_at(progress, home.budget) for progress in batch["progress"][:, 0]]
        tasks = [zlib.crc32(each.tobytes()) for each in seen]  # an observation has no task's number
        with self._lock:
            actions, stops = player.move(Positions(batch, tasks, steps, action_masks=action_masks))
        return (actions[0], bool(stops[0])) if is_single else (actions, stops)

    def _home_and_player(self, stand_in: SketchEnv | None = None) -> tuple[SketchEnv, Player]:
        """An env like the one that it trained on, and the network for that.

        A checkpoint must not choose what is imported. So if its id is not registered, that of `stand_in` serves.
        """
        env_id, options = self.env_id, self.options
        if env_id not in gym.registry:
            if not (stand_in and stand_in.spec):
                raise ValueError(f"the policy was trained on {env_id}: import the module that registers that env")
            env_id = stand_in.spec.id
            options = {name: self.options.get(name, value) for name, value in stand_in.settings.items()}
        key = repr([env_id, options])
        with self._lock:
            if key not in self._built:
                try:
                    home = make_env(env_id, options)
                    outside = seen_through(home, self.wrappers)
                    # This raises if the algorithm has no network for it.
                    learner_for(self._settings["algo"], outside).Hyper.suited_to(outside)
                except ValueError as error:
                    if env_id == self.env_id:
                        raise
                    problem = f"the policy was trained on {self.env_id}, and cannot play {env_id}"
                    raise ValueError(f"{problem}: {error}") from error
                self._built[key] = home, self._build_player(outside)
            return self._built[key]

    def _build_player(self, home: SketchEnv) -> Player:
        settings, seed = self._settings, first_seed(self._settings["seed"])
        with torch.random.fork_rng([]):  # the caller's random numbers stay as they were
            if migrations.is_retired(settings):
                player = migrations.retired_player(home, settings, seed)
            else:
                torch.default_generator.manual_seed(seed)
                player = learner_for(settings["algo"], home).Hyper.read(settings["hyper"]).network_for(home)
        if self._is_trained:
            with misfit_explained("the policy", settings):
                player.load_state_dict(self.stored["state"]["policy"])
        return player.eval()


def _read_observations(given: Any, image_keys: tuple[str, ...]) -> tuple[dict[str, np.ndarray], bool]:
    """A batch of arrays, and whether a single observation was `given`."""
    if isinstance(given, list | tuple) and given and all(isinstance(each, Mapping) for each in given):
        given = as_batch(given)
    keys = [*image_keys, "progress"]
    if not (isinstance(given, Mapping) and given.keys() == set(keys)):
        raise ValueError(f"the policy takes observations as its env gives them: dicts of {', '.join(keys)}")
    batch = {key: np.asarray(each.cpu() if torch.is_tensor(each) else each) for key, each in given.items()}
    if is_single := batch["canvas"].ndim == 3:
        batch = {key: each[None] for key, each in batch.items()}
    shape = batch["canvas"].shape
    are_pictures = all(batch[key].dtype == np.uint8 and batch[key].shape == shape for key in image_keys)
    if not (are_pictures and shape[3:] == (3,) and all(shape) and batch["progress"].shape == (shape[0], 1)):
        raise ValueError("an observation's pictures are uint8 (H, W, 3) and its progress is (1,); a batch adds an axis")
    return batch, is_single


def _read_arrays(given: Any, space: gym.spaces.Box) -> tuple[Any, bool]:
    """As `_read_observations`, where wrappers make one array of this `space`."""
    batch = np.asarray(given.cpu() if torch.is_tensor(given) else given)
    if is_single := batch.shape == space.shape:
        batch = batch[None]
    has_its_type = batch.dtype.kind in "buif" and (batch.dtype == np.uint8) == (space.dtype == np.uint8)
    if not (has_its_type and batch.shape[1:] == space.shape and len(batch)):
        raise ValueError(
            f"the policy takes observations as its wrappers give them, {space.dtype} {space.shape}: play it in "
            "policy.wrap(env), or use policy.moves(env) on the plain env"
        )
    return batch.astype(space.dtype), is_single


def _step_at(progress: np.floating, budget: int) -> int:
    """The step that has this `progress` under the `budget` of training. Between two, it is a number of its own."""
    step = float(progress) * budget
    return round(step) if abs(step - round(step)) < 1e-3 else zlib.crc32(progress.tobytes())
