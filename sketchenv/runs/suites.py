"""What a run's target names: an id, a suite, or a list of those."""

import importlib
from collections.abc import Collection, Sequence
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from sketchenv.core import SketchEnv
from sketchenv.core.ids import SUCCESSORS, current_id
from sketchenv.core.levels import HoldoutOptions, LevelledEnv
from sketchenv.envs import SUITES
from sketchenv.runs.protocols import PROTOCOL_NAMES, PROTOCOLS, protocol_of

SUITE_NAMES = (*SUITES, "all", "hard", *PROTOCOL_NAMES)
SuiteOptions = dict[str, dict[str, Any]]  # by id, the options that a suite sets


def envs_of(target: str, suites_of_all: Collection[str] = SUITES) -> SuiteOptions:
    """The ids that a `target` names, each with any options that its suite sets.

    It may list several, with commas between them. `all` and `hard` have the envs of the `suites_of_all`.
    """
    if protocol := protocol_of(target):
        return {env_id: row.options for env_id, row in PROTOCOLS[protocol].items()}
    envs: SuiteOptions = {}
    for name in target.split(","):
        for env_id, options in _named(name.strip(), suites_of_all).items():
            if envs.setdefault(env_id, options) != options:
                raise ValueError(f"{target} has {env_id} at two levels: make a run of each")
    return envs


def suite_of(env_id: str) -> str | None:
    """The suite that an id belongs to, or None for a user's env."""
    return next((name for name, ids in SUITES.items() if current_id(env_id) in ids), None)


def unused_options(env_ids: Sequence[str], names: Collection[str]) -> dict[str, list[str]]:
    """By id, the options among `names` that it lacks and another has. One that none has goes to all, to be refused."""
    if len(env_ids) == 1 or not names:
        return {env_id: [] for env_id in env_ids}
    taken = {env_id: _options_taken(env_id, names) for env_id in env_ids}
    return {env_id: sorted(set().union(*taken.values()) - own) for env_id, own in taken.items()}


def env_options(options: dict[str, Any], suite_options: dict[str, Any], unused: Collection[str]) -> dict[str, Any]:
    """What `gym.make` gets for one env of a run that has these `options`."""
    return {name: value for name, value in options.items() if name not in unused} | suite_options


def class_of(env_id: str) -> type[SketchEnv] | None:
    """The class of an id, or None if it is unknown or a function makes it. `module:id` imports that module."""
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    entry_point = gym.registry[name].entry_point if name in gym.registry else None
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    return creator if isinstance(creator, type) and issubclass(creator, SketchEnv) else None


def _options_taken(env_id: str, names: Collection[str]) -> set[str]:
    env_class = class_of(env_id)
    if env_class is None:
        return set(names)  # a function may take any
    taken = env_class.option_names() & {*names}
    has_nothing_to_split = issubclass(env_class.Options, HoldoutOptions) and env_class.Options.own_data not in taken
    return taken - {"holdout"} if has_nothing_to_split else taken


def _named(name: str, suites_of_all: Collection[str]) -> SuiteOptions:
    every_id = [env_id for suite, ids in SUITES.items() if suite in suites_of_all for env_id in ids]
    if name == "hard":
        return {env_id: _hardest(env_id) for env_id in every_id}
    if name in SUCCESSORS:
        raise ValueError(f"{name} has been replaced by {SUCCESSORS[name]}. Its stored runs still report")
    if name not in SUITE_NAMES and name not in gym.registry and ":" not in name:
        raise ValueError(
            f"{name} is neither a suite ({', '.join(SUITE_NAMES)}) nor an id that `sketchenv list` shows. "
            "Name an env of your own as module:id"
        )
    return {env_id: {} for env_id in (every_id if name == "all" else SUITES.get(name, [name]))}


def _hardest(env_id: str) -> dict[str, Any]:
    """With Python, a few lines would solve a question of any size."""
    level = cast(LevelledEnv, gym.make(env_id)).levels[-1]
    return {"level": level, "pad": "tools"} if env_id in SUITES["sketchpad"] else {"level": level}
