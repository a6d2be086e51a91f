"""What a zoom shows, and what is left of a situation without the model's strokes."""

import itertools
from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np

from sketchenv.canvas.view import View
from sketchenv.chat.messages import Part
from sketchenv.core import SketchEnv
from sketchenv.core.drawn import Drawn
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.zoom import ZOOM
from sketchenv.wrappers.ticks import with_ticks

TICKS = "The ticks around it give x and y in the whole picture, which is what calls take."
IN_THE_RING, OUT_OF_VIEW = ", in the middle of the magenta ring", ", outside this view"
CELL_TICKS = (
    "The blue numbers above it are the cells' columns, and those to its left their rows. The black ticks below and to "
    "its right give x and y in the whole picture, for a zoom's box."
)


class ViewPicture(np.ndarray):
    """A picture that is drawn at the size at which it is to be read, so that `upscale` passes it over."""


def view_of(env: gym.Env[Any, Any], box: Sequence[int], is_inked: bool = True) -> list[Part]:
    """A caption and the pictures that show a `box` of the env's present state, from 0 to 1000.

    The canvas comes last, after any picture of its size in the briefing, such as a painting's reference. Unless it
    `is_inked`, it lacks the agent's strokes and the mark at the pen's tip.
    """
    return _view_of(cast(SketchEnv, env.unwrapped), ZOOM.validate({"box": list(box)})["box"], is_inked)


def _view_of(env: SketchEnv, box: Sequence[int], is_inked: bool) -> list[Part]:
    shares = [side / SCALE for side in box]
    canvases = [part for part in env.situation() if isinstance(part, np.ndarray)]
    if not canvases:
        return ["There is no picture to zoom into."]
    shape, grid = canvases[-1].shape, env.surface().grid

    references: list[Part] = []
    for before, part in itertools.pairwise(["", *env.briefing()]):
        if isinstance(part, np.ndarray) and part.shape == shape:
            view = View(shape[:2], shares)
            view.enlarge(part)
            references += [before if isinstance(before, str) else "", with_ticks(view, grid).view(ViewPicture)]

    view = View(shape[:2], shares)
    _draw_canvas(env, view, is_inked)
    tip = env.pen_tip() if isinstance(env, Drawn) else None
    is_marked = is_inked and tip is not None and _is_inside(tip, box)
    picture = with_ticks(view, grid, tip if is_marked else None).view(ViewPicture)
    caption = f"The view of {list(box)}. {CELL_TICKS if grid else TICKS}"
    if tip is not None:
        where = IN_THE_RING if is_marked else "" if _is_inside(tip, box) else OUT_OF_VIEW
        caption += f" The pen's tip, where your last stroke ended, is at {_coordinates(tip)}{where}."
    return [caption, *references, "Canvas:", picture] if references else [caption, picture]


def uninked_situation(env: SketchEnv) -> list[Part]:
    """The env's `situation`, whose latest picture lacks the agent's strokes."""
    parts = env.situation()
    places = [index for index, part in enumerate(parts) if isinstance(part, np.ndarray)]
    return [env.uninked_picture() if index in places[-1:] else part for index, part in enumerate(parts)]


def _draw_canvas(env: SketchEnv, view: View, is_inked: bool) -> None:
    if is_inked:
        env.draw_view(view)
    elif isinstance(env, Drawn):
        env.draw_background(view)
    else:
        view.enlarge(env.uninked_picture())


def _coordinates(point: Sequence[float]) -> list[int]:
    return [round(SCALE * share) for share in point]


def _is_inside(point: Sequence[float], box: Sequence[int]) -> bool:
    (x, y), (left, top, right, bottom) = _coordinates(point), box
    return left <= x <= right and top <= y <= bottom
