"""Saving an episode in the middle, and going back to it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from sketchenv.core.env import SketchEnv

# An env's attributes that a step replaces and never changes in place, so that a snapshot can share them.
EPISODE_FIELDS = ("task", "problem", "steps", "refusals", "running", "finished", "metrics")


@dataclass(frozen=True)
class Snapshot:
    """All that an episode's future depends on. It can be pickled, and restored any number of times."""

    rules: tuple[str, dict[str, Any]]  # the env's class and settings
    episode: dict[str, Any]
    state: Any
    random_state: Mapping[str, Any]
    recording: list[Any]

    @classmethod
    def of(cls, env: "SketchEnv") -> Self:
        episode = {name: getattr(env, name) for name in EPISODE_FIELDS}
        return cls(_rules(env), episode, copy.deepcopy(env.state), env.np_random.bit_generator.state, [*env.recording])

    def restore(self, env: "SketchEnv") -> None:
        if self.rules != _rules(env):
            raise ValueError(f"the snapshot is of {self.rules}, but this env is {_rules(env)}")
        vars(env).update(self.episode)
        env.state, env.recording, env.valuation = copy.deepcopy(self.state), [*self.recording], None
        env.np_random.bit_generator.state = self.random_state


def _rules(env: "SketchEnv") -> tuple[str, dict[str, Any]]:
    return type(env).__name__, env.settings
