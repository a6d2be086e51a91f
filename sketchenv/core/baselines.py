"""Ways to play an env without its skill.

A *control* shows what a score is worth: it stands beside an agent in every report. An *exploit* is a control, or
another way in which an agent might farm a reward: `sketchenv audit` plays them all.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sketchenv.core.judge import NO_JUDGE
from sketchenv.tools import ToolCall

Moves = Iterator[Any]  # array actions or tool calls, each of which is played before the next is asked for
Player = Callable[[Any, int], Moves]  # of an env and a seed


class Baselines:
    """The ways to play an env without its skill, by name: those that suit any env, and its own, which may replace them.

    Each is a generator function of the env and a seed, which yields array actions or tool calls.

    Args:
        controls: Players whose scores stand beside an agent's in reports. "blank" and "random" are always there. A move
            may depend only on the state and the seed, so that a resumed run goes on as it would have.
        exploits: Players that try to farm a reward, for `sketchenv audit`. They always start with the episode.
    """

    def __init__(
        self, controls: Mapping[str, Player] | None = None, exploits: Mapping[str, Player] | None = None
    ) -> None:
        self.controls: dict[str, Player] = {"blank": stop_at_once, "random": play_at_random, **(controls or {})}
        self.exploits: dict[str, Player] = {**self.controls, "one move repeated": repeat_one_move, **(exploits or {})}


def stop_at_once(env: Any, seed: int) -> Moves:
    """Ends the episode without a move."""
    yield ToolCall(stop=True)


def play_at_random(env: Any, seed: int) -> Moves:
    """Plays actions that are drawn evenly from the action space."""
    while env.running:
        yield _uniform(env.action_space, np.random.default_rng([seed % 2**64, env.steps]))


def _uniform(space: Any, rng: np.random.Generator) -> Any:
    """Not `space.sample`, whose stream Gymnasium may change between releases."""
    if isinstance(space, spaces.Discrete):
        return int(space.start + rng.integers(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return space.start + rng.integers(space.nvec)
    low = np.where(space.bounded_below, space.low, np.minimum(space.high, 1) - 2)  # an open end is taken to lie near
    high = np.where(space.bounded_above, space.high, np.maximum(low, -1) + 2)
    return low + (high - low) * rng.random(space.shape, np.float32)


def repeat_one_move(env: Any, seed: int) -> Moves:
    """Plays the expert's first move at every step."""
    first_move = env.expert()
    while env.running:
        yield first_move


def play_expert(env: Any, seed: int, effort: float = 1.0) -> Moves:
    """Yield the expert's moves until the episode ends. Play each one before you ask for the next.

    Args:
        env: An env that has been reset.
        seed: For the expert's search.
        effort: Scales that search: 2 tries twice as many candidates as 1.
    """
    while env.running:
        yield env.expert(seed, effort)


def expert_moves(env: Any, seed: int = 0, effort: float = 1.0) -> list[ToolCall]:
    """The `demonstration` from here to the episode's end. It plays them in a copy of the `env`, which asks no judge."""
    trial, moves = copy.deepcopy(env), []
    trial.judge, trial.render_mode = NO_JUDGE, None
    while trial.running:
        moves.append(trial.demonstration(seed, effort))
        trial.step(moves[-1])
    return moves
