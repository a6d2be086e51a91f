"""Compares a page with a *plan*: the strokes that its expert would draw on an empty one."""

from collections.abc import Sequence

import numpy as np

from sketchenv.canvas.lettering import Curve
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.pen_tip import move_by

_ALONG = np.linspace(0, 1, 33)[:, None]
_BEZIER_WEIGHTS = np.hstack([(1 - _ALONG) ** 2, 2 * _ALONG * (1 - _ALONG), _ALONG**2])


def points_along(paths: np.ndarray) -> np.ndarray:
    """(strokes, 33, 2) points on the centre lines of (strokes, 6) paths."""
    return _BEZIER_WEIGHTS @ np.reshape(paths, (-1, 3, 2))


def is_inked(points: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """For each (x, y) from 0 to 1, whether it lies in a square mask."""
    pixels = (points * len(ink)).astype(int).clip(0, len(ink) - 1)
    return ink[pixels[..., 1], pixels[..., 0]] > 0


class Plan:
    """The expert's strokes for an empty page. `paths` have coordinates from 0 to 1."""

    def __init__(self, paths: Sequence[Curve]) -> None:
        exact = np.array(paths, np.float64).reshape(-1, 6)
        self.paths = (np.rint(exact.clip(0, 1) * SCALE) / SCALE).astype(np.float32)  # as a call has them
        self.points = points_along(self.paths)

    def begins_with(self, paths: np.ndarray) -> bool:
        """Whether these `paths`, (strokes, 6), are the plan's first ones."""
        return np.array_equal(paths, self.paths[: len(paths)])

    def strays(self, paths: np.ndarray, tolerance: float) -> np.ndarray:
        """For each of (strokes, 6) paths, whether it goes further than `tolerance` from the plan."""
        import scipy.spatial  # here, so that making an env does not pay for it

        distances, _ = scipy.spatial.KDTree(self.points.reshape(-1, 2)).query(points_along(paths))
        return distances.max(1, initial=0) > tolerance


def move_along(paths: np.ndarray, ink: np.ndarray, tip: np.ndarray, tolerance: float) -> np.ndarray:
    """The pen's move that goes on with the nearest of some unfinished paths, or else lifts the pen towards it."""
    points = points_along(paths)
    last_inked = np.maximum(is_inked(points, ink).argmin(1) - 1, 0)  # before each path's first gap
    loose_ends = points[np.arange(len(points)), last_inked]
    nearest = np.linalg.norm(loose_ends - tip, axis=1).argmin()
    line, gap = points[nearest], last_inked[nearest]
    distances = np.linalg.norm(line[: gap + 1] - tip, axis=1)
    if distances.min() > tolerance:
        return move_by(line[gap] - tip, is_pressed=False)
    ahead = line[distances.argmin() :]
    count = len(ahead)
    while count > 2 and _bulge(ahead[:count]) > tolerance / 2:
        count = (count + 1) // 2
    return move_by(ahead[count - 1] - tip, is_pressed=True)


def _bulge(points: np.ndarray) -> float:
    """How far a curve's middle lies from the middle of its chord."""
    return float(np.linalg.norm(points[len(points) // 2] - (points[0] + points[-1]) / 2))
