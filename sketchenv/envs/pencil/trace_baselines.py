"""Ways to ink a tangle without following its curve."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from sketchenv.core.baselines import Baselines, Moves, play_at_random
from sketchenv.envs.easel.ink import SUBMIT, ink_baselines, straight, submit_after
from sketchenv.envs.pencil.tangles import arcs_of, on_page, strokes_along, tiles_of
from sketchenv.tools import ToolCall

# Joints by their way inwards from the dot, and sideways towards the page's middle. A beam search found this order on
# training tasks of the default level.
LIKELIEST = [(2, -2), (1, 1), (4, 0), (3, 3), (5, 1), (4, 4), (6, 2), (5, 5), (8, 4), (6, 6), (7, 7), (5, 3)]


def _draw(env: Any, paths: Iterable[Any]) -> Moves:
    return submit_after(env, (env.tools[0].from_array(np.ravel(path)) for path in paths))


def _dot_the_likeliest_joints(env: Any, seed: int) -> Moves:
    """Sees no curve, but is told where the joints lie: puts a dot on those that the curve most often passes."""
    start, side = np.array(env.problem["start"]), len(env.problem["tiles"])
    inwards = (start == 0).astype(int) - (start == 2 * side)
    sideways = (inwards == 0) * np.where(start < side, 1, -1)
    joints = start + np.array(LIKELIEST) @ [inwards, sideways]
    return _draw(env, [[point] * 3 for point in on_page(env.state.goal.warp, joints)])


def _ink_every_curve(env: Any, seed: int) -> Moves:
    """Inks every arc, those nearest to the dot first."""
    arcs = arcs_of(tiles_of(env.problem))
    distances = np.linalg.norm(arcs.reshape(-1, 2, 2) - env.problem["start"], axis=2).sum(1)
    return _draw(env, strokes_along(env.state.goal.warp, arcs[distances.argsort(kind="stable")]))


def _scribble(env: Any, seed: int) -> Moves:
    """Wanders from the dot, a tile at a time."""
    wandering = np.random.default_rng(seed % 2**64).normal(0, 1.5, (env.budget, 2)).cumsum(0)
    places = np.abs(np.vstack([(0, 0), wandering]) + env.problem["start"])
    edge = 2 * len(env.problem["tiles"])
    points = on_page(env.state.goal.warp, edge - np.abs(edge - places % (2 * edge)))  # reflected at the borders
    return _draw(env, itertools.starmap(straight, itertools.pairwise(points)))


def _random_until_astray(env: Any, seed: int) -> Moves:
    """Plays random strokes. It submits once the count has ended, since no later one could change the score."""
    for action in play_at_random(env, seed):
        yield ToolCall(SUBMIT.name) if env.metrics["strayed"] else action


_OF_ANY_INK = ink_baselines(_dot_the_likeliest_joints, {"scribble": _scribble, "ink every curve": _ink_every_curve})
BASELINES = Baselines(
    _OF_ANY_INK.controls | {"random": _random_until_astray}, _OF_ANY_INK.exploits | {"random": _random_until_astray}
)
