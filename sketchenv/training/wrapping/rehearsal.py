"""How a policy plays through its wrappers at a test.

The wrappers go around a copy of the env, and the moves that reach the copy are then played in the env itself. So scores
and records are of the env's own steps, and no wrapper can touch them.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.core.options import EnvOptions
from sketchenv.core.rewards import RewardRule
from sketchenv.tools import ToolCall
from sketchenv.training.wrapping.names import Named, described, wrapped

MOST_IDLE_ACTIONS = 100  # in a row, of which no move comes. The episode is then stopped, or it might never end
Move = tuple[SketchEnv, Any]  # for that env to play


def showing_every_term(env: Any) -> Any:
    """The `env`, whose `info` from now on holds all that a reward can weigh."""
    env.unwrapped.reward_rule.extra_terms = [name for name in env.unwrapped.term_names if name != "score"]
    return env


def copy_to_try(env: SketchEnv) -> SketchEnv:
    """A copy of the `env` that asks no judge, shows no window, and pays the score."""
    replaced = {id(env.judge): NO_JUDGE, id(env.reward_rule): RewardRule(env.term_names, EnvOptions())}
    trial = copy.deepcopy(env, replaced)
    trial.render_mode = None if env.render_mode == "human" else env.render_mode
    return showing_every_term(trial)


def is_at_same_point(first: SketchEnv, second: SketchEnv) -> bool:
    """Whether two envs have taken as many steps, and show the same."""
    return first.steps == second.steps and data_equivalence(first.observe(), second.observe(), exact=True)


class _Relay(gym.Wrapper[Any, Any, Any, Any]):
    """The innermost wrapper. It keeps the moves that pass, and its `reset` stays in the present episode."""

    env: SketchEnv

    def __init__(self, env: SketchEnv) -> None:
        super().__init__(env)
        self.moves: list[Any] = []
        self._rng = np.random.default_rng([env.task % 2**64, env.steps])

    @property  # type: ignore[misc]
    @override
    def np_random(self) -> np.random.Generator:
        """What wrappers draw from, so that a test repeats, and the env's own numbers stay as they are."""
        return self._rng

    @override
    def reset(self, **ignored: Any) -> Any:
        return self.env.observe(), self.env.idle_info()

    @override
    def step(self, action: Any) -> Any:
        self.moves.append(copy.deepcopy(action))
        return self.env.step(action)


class Rehearsal:
    """An `env`'s episode in the `wrappers`, from where it stands. A player reads this as it would the env."""

    def __init__(self, env: SketchEnv, wrappers: Sequence[Named]) -> None:
        self.env, self.task, self.steps = env, env.task, env.steps  # the steps go on by one for each action
        self._wrappers, self._relay, self._idle_actions = wrappers, _Relay(copy_to_try(env)), 0
        self.wrapped = wrapped(self._relay, wrappers)
        self._observation, _ = self.wrapped.reset()

    def observe(self) -> Any:
        """What the outermost wrapper last gave."""
        return self._observation

    def perform(self, action: Any) -> Iterator[Move]:
        """Yield the moves that the policy's `action` comes to. The env must play each before the next is taken."""
        has_ended = isinstance(action, ToolCall)  # which stops
        if not has_ended:
            self._observation, _, terminated, truncated, _ = self.wrapped.step(action)
            self.steps, self._idle_actions = self.steps + 1, 0 if self._relay.moves else self._idle_actions + 1
            has_ended = terminated or truncated or self._idle_actions == MOST_IDLE_ACTIONS
            yield from self.catch_up()
        if has_ended and self.env.running:
            yield self.env, ToolCall(stop=True)

    def catch_up(self) -> Iterator[Move]:
        """Yield the moves that only the copy has played. Raises ValueError if they leave the env in another state."""
        env, trial = self.env, self._relay.env
        moves, self._relay.moves = self._relay.moves, []
        env.has_previewed, trial.has_previewed = env.has_previewed or trial.has_previewed, False
        for move in moves:
            if env.running:
                yield env, move
        if env.running and not is_at_same_point(env, trial):
            raise ValueError(
                f"the env is not where {described(self._wrappers)} left its copy. A wrapper may change the env only "
                "by self.env.step, and the env must be stepped with each of the policy's moves"
            )


def moves_through(
    wrappers: Sequence[Named], envs: Sequence[SketchEnv], decide: Callable[[list[Any]], list[Any]]
) -> Iterator[Move]:
    """Yield moves until the episodes of all the `envs` have ended.

    `decide` gives an action for each that runs. It gets their rehearsals, or with no `wrappers` the envs themselves.
    """
    if not wrappers:
        while running := [env for env in envs if env.running]:
            yield from zip(running, decide(running), strict=True)
        return
    rehearsals = [Rehearsal(env, wrappers) for env in envs if env.running]
    for rehearsal in rehearsals:
        yield from rehearsal.catch_up()  # a wrapper's `reset` may have stepped
    while rehearsals := [each for each in rehearsals if each.env.running]:
        for rehearsal, action in zip(rehearsals, decide(rehearsals), strict=True):
            yield from rehearsal.perform(action)
