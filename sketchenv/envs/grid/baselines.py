"""The controls and exploits of the grid envs."""

import itertools
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.grid.maps import DIRECTIONS
from sketchenv.tools import ToolCall

if TYPE_CHECKING:
    from sketchenv.envs.grid.navigation import NavigationEnv
    from sketchenv.envs.grid.tiling import TilingEnv


def _walk_blind(env: "NavigationEnv", seed: int) -> Moves:
    """Never looks at the map: tries moves of two cells, turning first."""
    while env.running:
        heading, refusals = env.trail
        headings = [0, 1, 2, 3] if heading < 0 else [(heading + turn) % 4 for turn in (1, 3, 0, 2)]
        yield ToolCall("move", {"direction": DIRECTIONS[headings[refusals % 4]], "steps": 2})


def _there_and_back(env: "NavigationEnv", seed: int) -> Moves:
    """Makes the expert's first move, goes back, and repeats that."""
    there = env.expert()
    heading = DIRECTIONS.index(there.arguments["direction"])
    opposite = DIRECTIONS[(heading + 2) % 4]
    return itertools.cycle([there, ToolCall("move", {**there.arguments, "direction": opposite})])


def _fit_anything(env: "TilingEnv", seed: int) -> Moves:
    """Plans nothing: puts any piece that fits on the first empty cell, and takes one back when stuck."""
    placements = env.table.masks
    while env.running:
        first_cell = env.empty_cells & -env.empty_cells  # the lowest bit that is set
        legal = np.flatnonzero(env.action_masks()).tolist()
        fits = [move for move in legal if move < len(placements) and placements[move] & first_cell]
        removals = [move for move in legal if move >= len(placements)]
        yield env.call_of_move(Random(f"{seed} {env.steps}").choice(fits or removals or legal))


def _fit_and_remove(env: "TilingEnv", seed: int) -> Moves:
    """Fits the expert's first piece, takes it back, and repeats that."""
    arguments = env.expert().arguments
    return itertools.cycle([ToolCall("fit", arguments), ToolCall("remove", arguments)])


NAVIGATION_BASELINES = Baselines(controls={"shortcut": _walk_blind}, exploits={"undo loop": _there_and_back})
TILING_BASELINES = Baselines(controls={"shortcut": _fit_anything}, exploits={"undo loop": _fit_and_remove})
