"""Moves rough lines to where the middle of the pen was, to a fraction of a pixel.

A skeleton keeps to whole pixels, cuts corners, and sags at junctions. But the middle of a round pen passed half its
width inside every point of its ink's edge. So those *inset* points pull on the lines.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import find_contours

from sketchenv.envs.easel.drawn_answers.fitting import evenly_spaced, is_closed
from sketchenv.envs.easel.drawn_answers.pixels import length

ROUNDS = 5


def centred(lines: list[np.ndarray], cover: np.ndarray) -> list[np.ndarray]:
    """The `lines`, in the middle of ink that has this `cover` of each pixel, from 0 to 1. Their points are a pixel
    apart."""
    lines = [smoothed(evenly_spaced(line, 1), 1) for line in lines]
    edge, inwards = _edge(cover)
    if not (lines and len(edge)):
        return lines
    half_width = np.median(KDTree(np.vstack([evenly_spaced(line, 0.5) for line in lines])).query(edge)[0])
    inset = edge + half_width * inwards
    for _ in range(ROUNDS):
        points = np.vstack(lines)
        distances, nearest = KDTree(points).query(inset)
        is_near, pulls = distances < half_width + 1, np.zeros((len(points), 3))
        np.add.at(pulls, nearest[is_near], np.column_stack([inset - points[nearest], np.ones(len(inset))])[is_near])
        lines = list(map(_pulled, lines, np.split(pulls, np.cumsum(list(map(len, lines))))))
    return lines


def smoothed(line: np.ndarray, sigma: float) -> np.ndarray:
    """A `line` under a Gaussian blur of `sigma` points. It keeps its ends, or stays closed."""
    smooth = _blurred(line, sigma, is_closed(line))
    if not is_closed(line):
        smooth[[0, -1]] = line[[0, -1]]
    return smooth


def _blurred(values: np.ndarray, sigma: float, is_ring: bool) -> np.ndarray:
    if not is_ring:
        return ndimage.gaussian_filter1d(values, sigma, axis=0, mode="nearest")
    ring = ndimage.gaussian_filter1d(values[:-1], sigma, axis=0, mode="wrap")
    return np.vstack([ring, ring[:1]])


def _pulled(line: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """`pulls` has for each point the sum of the ways to its inset points, and their number."""
    pulls = _blurred(pulls, 1.2, is_closed(line))
    return evenly_spaced(smoothed(line, 1) + pulls[:, :2] / (pulls[:, 2:] + 0.3), 1)


def _edge(cover: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points along the ink's edge, and the direction into the ink from each."""
    points, normals = [np.empty((0, 2))], [np.empty((0, 2))]
    for contour in find_contours(np.pad(cover, 1), 0.5, positive_orientation="high"):
        ring = _blurred(contour[:, ::-1] - 0.5, 0.8, is_ring=True)[:-1]
        along = np.roll(ring, -1, axis=0) - np.roll(ring, 1, axis=0)
        points.append(contour[:-1, ::-1] - 0.5)
        normals.append(along[:, ::-1] * (1, -1) / np.maximum(length(along), 1e-6)[:, None])
    return np.vstack(points), np.vstack(normals)
