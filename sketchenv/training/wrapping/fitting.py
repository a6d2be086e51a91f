"""Whether the network can play an env through wrappers, and the hyperparameters that those call for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sketchenv.core import SketchEnv
from sketchenv.training.batches import with_spaces
from sketchenv.training.networks.network import is_picture
from sketchenv.training.wrapping.names import Named, described, wrapped
from sketchenv.training.wrapping.rehearsal import Rehearsal, copy_to_try

FOR_NUMBERS = {"features": "mlp", "resolution": 1, "width": 128, "depth": 2}
# Its rewards are already near 1, and a stroke's worth shows at once.
FOR_WINDOW = {"reward_scale": 1.0, "gamma": 0.0, "ent_coef": 0.0, "log_std_init": -1.5}


def seen_through(env: SketchEnv, wrappers: Sequence[Named]) -> SketchEnv:
    """The `env` with the spaces of its `wrappers`, to make a network for. Raises ValueError if none takes those."""
    if not wrappers:
        return env
    outside = wrapped(copy_to_try(env), wrappers)
    observations, actions, names = outside.observation_space, outside.action_space, described(wrappers)
    if not isinstance(actions, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(f"a policy's actions are a Box, Discrete or MultiDiscrete, and {names} takes {actions}")
    if not (observations == env.observation_space or (isinstance(observations, spaces.Box) and observations.shape)):
        raise ValueError(
            f"a policy sees the env's own observation or one array, a Box, and {names} gives {observations}. "
            "Make one array of it, as FlattenObservation does"
        )
    if is_picture(observations) and len({*(observations.shape or ())[:2]}) > 1:
        raise ValueError(f"a policy sees a square (H, W, C) picture, and {names} gives {observations.shape}")
    return with_spaces(env, observations, actions)


def defaults_through(outside: SketchEnv, wrappers: Sequence[Named], given: dict[str, Any]) -> dict[str, Any]:
    """The defaults that the `wrappers` change. `outside` is from `seen_through`.

    Raises ValueError if one of the `given` hyperparameters would be ignored.
    """
    space = outside.observation_space
    defaults: dict[str, Any] = {}
    if isinstance(space, spaces.Box):
        defaults = {"resolution": space.shape[0]} if is_picture(space) else FOR_NUMBERS
        if given.get("resolution", defaults["resolution"]) != defaults["resolution"]:
            raise ValueError(f"the network sees what {described(wrappers)} gives, unscaled: leave out resolution")
    return defaults | (FOR_WINDOW if any(wrapper["name"] == "StrokeWindow" for wrapper in wrappers) else {})


def try_out(env: SketchEnv, wrappers: Sequence[Named]) -> None:
    """Play one action as a test would, so that a wrapper's mistake shows before training."""
    env = copy_to_try(env)
    env.reset(seed=0)
    rehearsal = Rehearsal(env, wrappers)
    outside = rehearsal.wrapped
    _require_declared(outside.observation_space, rehearsal.observe(), described(wrappers))
    for _, move in rehearsal.catch_up():
        env.step(move)
    outside.action_space.seed(0)
    for _, move in rehearsal.perform(outside.action_space.sample()):
        env.step(move)
    _require_declared(outside.observation_space, rehearsal.observe(), described(wrappers))


def _require_declared(space: Any, observation: Any, names: str) -> None:
    """Bounds do not matter to the network, and it takes any kind of number but bytes as a float."""

    def layout(each: Any) -> Any:
        if isinstance(each, dict | spaces.Dict):
            return {key: layout(value) for key, value in each.items()}
        is_array = isinstance(each, np.ndarray | spaces.Box)
        return f"{'uint8' if each.dtype == np.uint8 else 'numbers'} {each.shape}" if is_array else type(each).__name__

    if layout(observation) != layout(space):
        raise ValueError(f"{names} gives {layout(observation)}, but its observation_space says {layout(space)}")
