"""Saving an episode in the middle, and going back to it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

if TYPE_CHECKING:
    from sketchenv.core.env import SketchEnv
    from sketchenv.core.levels import LevelledEnv

# An env's attributes that a step replaces and never changes in place, so that a snapshot can share them.
EPISODE_FIELDS = ("task", "problem", "steps", "refusals", "running", "finished", "metrics")
LEVEL_FIELDS = ("episode_level", "budget", "settings")  # which only a reset replaces


@dataclass(frozen=True)
class Snapshot:
    """All that an episode's future depends on. It can be pickled, and restored any number of times."""

    env_class: str
    episode: dict[str, Any]
    level: Any  # the env's `level`, if it has levels
    state: Any
    random_state: Mapping[str, Any]
    recording: list[Any]

    @classmethod
    def of(cls, env: "SketchEnv") -> Self:
        """A snapshot of the present episode of `env`."""
        episode = {name: getattr(env, name) for name in (*EPISODE_FIELDS, *LEVEL_FIELDS)}
        state, random_state = copy.deepcopy(env.state), env.np_random.bit_generator.state
        return cls(type(env).__name__, episode, _level_of(env), state, random_state, [*env.recording])

    def restore(self, env: "SketchEnv") -> None:
        """Put `env` back in the saved state. Raises ValueError if it is of another class or has other settings."""
        then = self.env_class, self.episode["settings"]
        now = type(env).__name__, env.settings_at(self.episode["episode_level"])
        if then != now:
            raise ValueError(f"the snapshot is of {then}, but this env is {now}")
        if self.level != _level_of(env):
            cast("LevelledEnv", env).level = self.level
        vars(env).update(self.episode)
        env.state, env.recording, env.valuation = copy.deepcopy(self.state), [*self.recording], None
        env.np_random.bit_generator.state = self.random_state


def _level_of(env: "SketchEnv") -> Any:
    return None if env.episode_level is None else cast("LevelledEnv", env).level
