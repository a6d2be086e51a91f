"""Flat fills: what a painter scores without painting anything in particular."""

import itertools

import numpy as np

from sketchenv.canvas import similarity
from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import Baselines, Moves
from sketchenv.envs.easel.brush import BRUSH
from sketchenv.tools import ToolCall

PASSES = (0.15, 0.5, 0.85)  # the widest brush spans half of the shorter side


def mean_colour(image: np.ndarray) -> np.ndarray:
    """The mean RGB of an image's pixels, (3,)."""
    return image.reshape(-1, 3).mean(0)


def dominant_colour(image: np.ndarray) -> np.ndarray:
    """The mean RGB, (3,), of the pixels in the fullest cell, with the colour cube cut into 8 x 8 x 8."""
    pixels = image.reshape(-1, 3)
    cells = (pixels >> 5).astype(np.int64) @ (64, 8, 1)
    return pixels[cells == np.bincount(cells).argmax()].mean(0)


def best_flat_colour(image: np.ndarray) -> np.ndarray:
    """Whichever of the usual averages scores best as a flat fill."""
    colours = mean_colour(image), dominant_colour(image), np.median(image, axis=(0, 1))
    return max(colours, key=lambda colour: similarity(np.full_like(image, np.rint(colour)), image).score)


def _fill_stroke(step: int, shape: tuple[int, int], colour: np.ndarray) -> ToolCall:
    """Three strokes along the longer side cover the canvas. Later steps repeat them."""
    level = PASSES[step % len(PASSES)]
    path = [(along, level) if shape[1] >= shape[0] else (level, along) for along in (0, 0.5, 1)]
    return BRUSH.from_array(np.array([*np.ravel(path), 1, 1, 1, 1, *colour / 255]))


def _fill(env: SketchEnv, colour: np.ndarray) -> Moves:
    while env.running:
        yield _fill_stroke(env.steps, env.shape, colour)


def _fill_with_mean(env: SketchEnv, seed: int) -> Moves:
    """Fills the canvas with the reference's mean colour."""
    return _fill(env, mean_colour(env.problem["reference"]))


def _fill_with_dominant(env: SketchEnv, seed: int) -> Moves:
    """Fills the canvas with the reference's most common colour."""
    return _fill(env, dominant_colour(env.problem["reference"]))


def _fill_with_best(env: SketchEnv, seed: int) -> Moves:
    """Fills the canvas with the reference's mean, most common or median colour, whichever scores best."""
    return _fill(env, best_flat_colour(env.problem["reference"]))


def _paint_nothing(env: SketchEnv, seed: int) -> Moves:
    """Leaves the canvas white."""
    return itertools.repeat(BRUSH.from_array(np.zeros(STROKE_SIZE)))


PAINTING_BASELINES = Baselines(
    controls={
        "blank": _paint_nothing,
        "mean-fill": _fill_with_mean,
        "dominant-fill": _fill_with_dominant,
        "shortcut": _fill_with_best,
    }
)
