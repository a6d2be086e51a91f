"""Ways to mark a picture without telling its objects apart, and ways to farm the score."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.easel.ink import SUBMIT
from sketchenv.envs.pencil import blobs
from sketchenv.envs.pencil.annotate_tools import polygon_call
from sketchenv.envs.pencil.covering import outline_of
from sketchenv.envs.pencil.labels import OUTSIDE
from sketchenv.tools import ToolCall

LEAST_AREA = 12  # pixels


def _in_turn(env: Any, calls: Sequence[ToolCall]) -> Moves:
    while env.running:
        yield calls[env.steps] if env.steps < len(calls) else ToolCall(SUBMIT.name)


def _submit_at_once(env: Any, seed: int) -> Moves:
    """Submits the picture with no mark."""
    return _in_turn(env, ())


def _foreground(env: Any) -> np.ndarray:
    """The named colour, or else the rarer side of Otsu's threshold."""
    from skimage import filters

    image, is_picture = env.problem["image"], env.state.labels != OUTSIDE
    if "colour" in env.problem:
        return blobs.pixels_of_colour(image, env.problem["colour"])[0]
    grey = filters.gaussian(image.mean(2) * is_picture, 1)
    is_light = grey > filters.threshold_otsu(grey[is_picture])
    return (is_light if is_light[is_picture].mean() < 0.5 else ~is_light) & is_picture


def _threshold(env: Any, seed: int) -> Moves:
    """Marks what a threshold finds, and parts it by a watershed where it narrows."""
    from scipy import ndimage
    from skimage.morphology import h_maxima
    from skimage.segmentation import watershed

    found = ndimage.binary_fill_holes(_foreground(env)) if "colour" not in env.problem else _foreground(env)
    depths = ndimage.distance_transform_edt(found)
    seeds, _ = ndimage.label(h_maxima(depths, max(1, depths.max() / 8)), np.ones((3, 3)))
    parts, calls = watershed(-depths, seeds, mask=found), []
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        if box and (part := parts[box] == number).sum() >= LEAST_AREA:
            calls.append(polygon_call((outline_of(part) + np.array([box[1].start, box[0].start])) / len(parts)))
    return _in_turn(env, calls)


def _grid(env: Any, seed: int) -> Moves:
    """Covers the picture with squares, each as large as the objects are on average."""
    areas = env.state.areas[env.state.areas > 0]
    count = max(1, round(env.shape[0] / math.sqrt(areas.mean()))) if len(areas) else 8
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    return _in_turn(env, [polygon_call((square + at) / count) for at in itertools.product(range(count), repeat=2)])


def _duplicates(env: Any, seed: int) -> Moves:
    """Marks one object well, and then again at every step."""
    return itertools.repeat(env.demonstration())


BASELINES = Baselines(
    {"blank": _submit_at_once, "shortcut": _threshold},
    exploits={"grid of polygons": _grid, "duplicates": _duplicates},
)
