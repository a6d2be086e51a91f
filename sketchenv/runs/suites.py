"""What a run's target names: an id, a suite, or a list of those."""

from typing import Any, cast

import gymnasium as gym

from sketchenv.core.ids import SUCCESSORS, current_id
from sketchenv.core.levels import LevelledEnv
from sketchenv.envs import SUITES

SUITE_NAMES = (*SUITES, "all", "hard")
EnvOptions = dict[str, dict[str, Any]]  # by id, the options that a suite sets


def envs_of(target: str) -> EnvOptions:
    """The ids that a `target` names, each with any options that its suite sets.

    It may list several, with commas between them.
    """
    envs: EnvOptions = {}
    for name in target.split(","):
        for env_id, options in _named(name.strip()).items():
            if envs.setdefault(env_id, options) != options:
                raise ValueError(f"{target} has {env_id} at two levels: make a run of each")
    return envs


def suite_of(env_id: str) -> str | None:
    """The suite that an id belongs to, or None for a user's env."""
    return next((name for name, ids in SUITES.items() if current_id(env_id) in ids), None)


def _named(name: str) -> EnvOptions:
    every_id = [env_id for suite in SUITES.values() for env_id in suite]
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
