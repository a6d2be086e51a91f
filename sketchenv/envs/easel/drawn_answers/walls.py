"""Keeps the pen off the walls that a drawn line is clear of. That line may be much thinner than the pen."""

import numpy as np
from scipy import ndimage

from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.drawn_answers.fitting import evenly_spaced
from sketchenv.envs.easel.drawn_answers.pixels import length, values_at

FRINGE = 0.8  # pixels past the pen's radius, from a wall pixel's centre, within which it may take ink
SPARE = 1.2  # pixels that are left for the fit, where a line has to be moved


class Walls:
    """The walls of a `mask`, for a pen of some radius. That and all lines are on the scale of 0 to 1000."""

    def __init__(self, mask: np.ndarray, pen_radius: float) -> None:
        self._scale = len(mask) / SCALE
        self._distances = ndimage.distance_transform_edt(~mask)
        self._needed = pen_radius * self._scale + FRINGE

    def room(self, line: np.ndarray) -> np.ndarray:
        """How far the pen can stray from each point. Where it meets a wall anyway, that is its own radius."""
        room = values_at(self._distances, line * self._scale) - self._needed
        return np.where(room < 0, self._needed, room) / self._scale

    def eased(self, line: np.ndarray) -> np.ndarray:
        """The `line`, moved off the walls that only the pen's width would touch. One that crosses a wall still does."""
        points = line * self._scale
        for _ in range(4):
            points = evenly_spaced(points, 0.5)
            distances = values_at(self._distances, points)
            away = np.column_stack([values_at(self._distances, points + step) for step in np.eye(2) / 2])
            away -= np.column_stack([values_at(self._distances, points - step) for step in np.eye(2) / 2])
            shortfall = np.maximum(self._needed + SPARE - distances, 0) * (distances > 0.5)
            points += away / np.maximum(length(away), 0.5)[:, None] * 0.7 * shortfall[:, None]
        return points / self._scale
