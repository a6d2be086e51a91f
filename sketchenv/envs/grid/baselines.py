"""The controls and exploits of the grid envs."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.grid.blind_walk import best_guess, guess_maps, next_probe
from sketchenv.envs.grid.maps import DIRECTIONS
from sketchenv.envs.grid.polyominoes import EMPTY
from sketchenv.envs.grid.snug_fits import trial_and_error
from sketchenv.tools import ToolCall

if TYPE_CHECKING:
    from sketchenv.envs.grid.navigation import NavigationEnv
    from sketchenv.envs.grid.tiling import TilingEnv


def _walk_blind(env: "NavigationEnv", seed: int) -> Moves:
    """Sees no wall: plays what wins soonest on training maps that agree with the two dots and with its refusals."""
    guesses = guess_maps(env.felt(), env.episode_level) if env.has_branching_maps else None
    while env.running:
        felt = env.felt()
        move = None if guesses is None else best_guess(felt, guesses, env.budget - env.steps)
        heading, steps = move or next_probe(felt, np.random.default_rng([seed % 2**64, env.steps]))
        yield ToolCall("move", {"direction": DIRECTIONS[heading], "steps": steps})


def _there_and_back(env: "NavigationEnv", seed: int) -> Moves:
    """Makes the expert's first move, goes back, and repeats that."""
    there = env.expert()
    heading = DIRECTIONS.index(there.arguments["direction"])
    opposite = DIRECTIONS[(heading + 2) % 4]
    return itertools.cycle([there, ToolCall("move", {**there.arguments, "direction": opposite})])


def _fit_snugly(env: "TilingEnv", seed: int) -> Moves:
    """Plans nothing: puts in the piece that fits most snugly, and takes the latest back when it is stuck."""
    count, hand = len(env.table.masks), [env.names.index(name) for name in env.problem["hand"]]
    every_board = trial_and_error(env.table, env.problem["board"] == EMPTY, hand)
    boards: Iterator[frozenset[int]] = itertools.islice(every_board, env.steps, None)  # so that a run can be resumed
    while env.running:
        placed = set(np.flatnonzero(env.action_masks()[count:]).tolist())
        boards, ahead = itertools.tee(boards)
        wanted = next((board for board in ahead if board != placed), None)
        if wanted is None:
            yield ToolCall(stop=True)
        else:
            yield env.call_of_move(count + min(placed - wanted) if placed - wanted else min(wanted - placed))
        next(boards, None)


def _fit_and_remove(env: "TilingEnv", seed: int) -> Moves:
    """Fits the expert's first piece, takes it back, and repeats that."""
    arguments = env.expert().arguments
    return itertools.cycle([ToolCall("fit", arguments), ToolCall("remove", arguments)])


NAVIGATION_BASELINES = Baselines(controls={"shortcut": _walk_blind}, exploits={"undo loop": _there_and_back})
TILING_BASELINES = Baselines(controls={"shortcut": _fit_snugly}, exploits={"undo loop": _fit_and_remove})
