"""The controls and exploits of the outline, handwriting and maze envs."""

import math
from collections.abc import Sequence

import numpy as np

from sketchenv.canvas.lettering import Curve
from sketchenv.core.baselines import Baselines, Moves, Player
from sketchenv.envs.easel.ink import SUBMIT, UNDO, InkEnv, path_of, pen_call, straight
from sketchenv.envs.easel.maze_layout import centre, locate
from sketchenv.envs.easel.page import REFUSED
from sketchenv.tools import ToolCall


def ink_baselines(shortcut: Player) -> Baselines:
    """The baselines of an ink env, with its own `shortcut`."""
    return Baselines(controls={"blank": _submit_at_once, "shortcut": shortcut}, exploits={"undo loop": _undo_loop})


def always_drawing(paths: Sequence[Curve]) -> Player:
    """A player who draws the same strokes whatever the task, and submits."""

    def draw(env: InkEnv, seed: int) -> Moves:
        calls = [pen_call(path) for path in paths]
        while env.running:
            yield env.follow(calls)

    return draw


def feel_the_way(env: InkEnv, seed: int) -> Moves:
    """Sees a maze's two dots but no wall: feels its way towards the goal, a cell's mean width at a time."""
    start, goal = (centre(env.problem, locate(env.problem["maze"], mark)) for mark in "SG")
    pitch = 0.97 / (len(env.problem["xs"]) - 1)
    while env.running:
        tried = set(map(tuple, env.rounded_paths() + env.rounded_paths(REFUSED)))
        reached = [start, *(path[4:] for path in env.paths())]
        untried = (call for call in _steps_towards(goal, reached, pitch) if tuple(path_of(call)) not in tried)
        yield next(untried, ToolCall(SUBMIT.name))


def _steps_towards(goal: Sequence[float], reached: Sequence[Sequence[float]], pitch: float) -> Moves:
    """Strokes to new places: from the latest point reached first, and nearest to the goal first."""
    points = np.array(reached).T.copy()
    for x, y in reversed(reached):
        ends: list[Sequence[float]] = [
            (x + dx * pitch, y + dy * pitch) for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1))
        ]
        if math.dist((x, y), goal) < pitch and math.dist(reached[-1], goal) > 0.002:
            ends.append(goal)
        for end in sorted(ends, key=lambda point: math.dist(point, goal)):
            is_new = end == goal or np.hypot(points[0] - end[0], points[1] - end[1]).min() > pitch / 2
            if is_new and min(end) > 0 and max(end) < 1:
                yield pen_call(straight((x, y), end))


def _submit_at_once(env: InkEnv, seed: int) -> Moves:
    """Submits the empty page."""
    yield ToolCall(SUBMIT.name)


def _undo_loop(env: InkEnv, seed: int) -> Moves:
    """Works until the score first rises, then undoes and redoes that stroke."""
    while env.running:
        move = env.expert()
        yield ToolCall(UNDO.name) if env.metrics["score"] > 0 or move.tool == SUBMIT.name else move
