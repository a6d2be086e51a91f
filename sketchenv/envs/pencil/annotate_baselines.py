"""Ways to mark a picture without telling its objects apart, and ways to farm the score."""

import itertools
import math
from typing import Any

import numpy as np

from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.easel.ink import submit_after, submit_at_once
from sketchenv.envs.pencil import blobs
from sketchenv.envs.pencil.annotate_tools import polygon_call
from sketchenv.envs.pencil.covering import outline_of
from sketchenv.envs.pencil.labels import OUTSIDE

LEAST_AREA, PEAKS_APART = 12, 7  # pixels
FINE_TOLERANCE = 0.2  # of a polygon on a user's picture, whose objects may be a few pixels wide


def _parts_of_colour(image: np.ndarray, colour: str) -> np.ndarray:
    from scipy import ndimage
    from skimage.morphology import h_maxima

    depths = ndimage.distance_transform_edt(blobs.pixels_of_colour(image, colour)[0])
    return _parted(depths, h_maxima(depths, max(1, depths.max() / 8)), depths > 0)


def _parts_by_brightness(image: np.ndarray, is_picture: np.ndarray) -> np.ndarray:
    """Of the rarer side of Otsu's threshold."""
    from scipy import ndimage
    from skimage.filters import threshold_otsu

    grey = image.mean(2)
    is_light = grey > threshold_otsu(grey[is_picture])
    found = ndimage.binary_fill_holes((is_light if is_light[is_picture].mean() < 0.5 else ~is_light) & is_picture)
    depths = ndimage.gaussian_filter(ndimage.distance_transform_edt(found), 1)
    return _parted(depths, found & (depths == ndimage.maximum_filter(depths, PEAKS_APART)), found)


def _parted(depths: np.ndarray, is_peak: np.ndarray, found: np.ndarray) -> np.ndarray:
    from scipy import ndimage
    from skimage.segmentation import watershed

    return watershed(-depths, ndimage.label(is_peak, np.ones((3, 3)))[0], mask=found)


def _threshold(env: Any, seed: int) -> Moves:
    """Marks what a threshold finds, and parts it by a watershed where it narrows."""
    from scipy import ndimage

    image, colour, calls = env.problem["image"], env.problem.get("colour"), []
    parts = _parts_of_colour(image, colour) if colour else _parts_by_brightness(image, env.state.labels != OUTSIDE)
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        if box and (part := parts[box] == number).sum() >= LEAST_AREA:
            corners = outline_of(part) if colour else outline_of(part, FINE_TOLERANCE)
            calls.append(polygon_call((corners + np.array([box[1].start, box[0].start])) / len(parts)))
    return submit_after(env, calls)


def _grid(env: Any, seed: int) -> Moves:
    """Covers the picture with squares, each as large as the objects are on average."""
    areas = env.state.areas[env.state.areas > 0]
    count = max(1, round(env.shape[0] / math.sqrt(areas.mean()))) if len(areas) else 8
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    return submit_after(env, [polygon_call((square + at) / count) for at in itertools.product(range(count), repeat=2)])


def _duplicates(env: Any, seed: int) -> Moves:
    """Marks one object well, and then again at every step."""
    return itertools.repeat(env.demonstration())


BASELINES = Baselines(
    {"blank": submit_at_once, "shortcut": _threshold},
    exploits={"grid of polygons": _grid, "duplicates": _duplicates},
)
