"""The controls and exploits of the grid envs."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.grid.blind_walk import best_guess, guess_maps, next_probe
from sketchenv.envs.grid.maps import DIRECTIONS
from sketchenv.envs.grid.polyominoes import EMPTY, Placements
from sketchenv.tools import ToolCall


def _walk_blind(env: Any, seed: int) -> Moves:
    """Sees no wall: plays what wins soonest on training maps that agree with the two dots and with its refusals."""
    guesses = guess_maps(env.felt(), env.episode_level) if env.has_branching_maps else None
    while env.running:
        felt = env.felt()
        move = None if guesses is None else best_guess(felt, guesses, env.budget - env.steps)
        heading, steps = move or next_probe(felt, np.random.default_rng([seed % 2**64, env.steps]))
        yield ToolCall("move", {"direction": DIRECTIONS[heading], "steps": steps})


def _there_and_back(env: Any, seed: int) -> Moves:
    """Makes the expert's first move, goes back, and repeats that."""
    there = env.expert()
    heading = DIRECTIONS.index(there.arguments["direction"])
    opposite = DIRECTIONS[(heading + 2) % 4]
    return itertools.cycle([there, ToolCall("move", {**there.arguments, "direction": opposite})])


def _fit_snugly(env: Any, seed: int) -> Moves:
    """Plans nothing: puts in the piece that fits most snugly, and takes the latest back when it is stuck."""
    count, hand = len(env.table.masks), [env.names.index(name) for name in env.problem["hand"]]
    every_board = _trial_and_error(env.table, env.problem["board"] == EMPTY, hand)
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


def _trial_and_error(table: Placements, empty: np.ndarray, hand: list[int]) -> Iterator[frozenset[int]]:
    """The placements on the board after each move: the snuggest piece goes in, and the latest comes out when stuck.

    A placement is judged by its own outline, and no further piece is tried in thought.
    `empty` marks the board's empty cells, as bool (rows, columns), and `hand` holds the pieces' numbers.
    """
    cells = (table.masks[:, None] >> np.arange(empty.size) & 1).astype(bool).reshape(-1, *empty.shape)
    must_fill = len(hand) > 1

    def explore(placed: frozenset[int], empty: np.ndarray, options: np.ndarray) -> Iterator[frozenset[int]]:
        options = options[~(cells[options] & ~empty).any((1, 2))]
        snugness = (cells[options] * _closed_sides(empty)).sum((1, 2))
        options = options[np.argsort(-snugness, kind="stable")]
        for rank, option in enumerate(options.tolist()):
            untried = options[rank:]
            if must_fill and (cells[untried].any(0) != empty).any():  # nothing is left to try on some cell
                return
            rest = empty & ~cells[option]
            if must_fill and _has_odd_pocket(rest, int(cells[option].sum())):
                continue
            yield placed | {option}
            yield from explore(placed | {option}, rest, untried[table.pieces[untried] != table.pieces[option]])
            yield placed

    return explore(frozenset(), empty, np.flatnonzero(np.isin(table.pieces, hand)))


def _closed_sides(empty: np.ndarray) -> np.ndarray:
    """For each cell, how many of its four sides touch a filled cell or the board's edge."""
    closed = np.pad(~empty, 1, constant_values=True).astype(int)
    return closed[:-2, 1:-1] + closed[2:, 1:-1] + closed[1:-1, :-2] + closed[1:-1, 2:]


def _has_odd_pocket(empty: np.ndarray, piece_cells: int) -> bool:
    """Whether some group of empty cells has a size that no number of pieces has."""
    import scipy.ndimage  # here, so that making an env does not pay for it

    return bool((np.bincount(scipy.ndimage.label(empty)[0].ravel())[1:] % piece_cells).any())


def _fit_and_remove(env: Any, seed: int) -> Moves:
    """Fits the expert's first piece, takes it back, and repeats that."""
    arguments = env.expert().arguments
    return itertools.cycle([ToolCall("fit", arguments), ToolCall("remove", arguments)])


NAVIGATION_BASELINES = Baselines(controls={"shortcut": _walk_blind}, exploits={"undo loop": _there_and_back})
TILING_BASELINES = Baselines(controls={"shortcut": _fit_snugly}, exploits={"undo loop": _fit_and_remove})
