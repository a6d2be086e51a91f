"""Flat fills: what a painter scores without painting anything in particular."""

import itertools
from collections.abc import Callable

import numpy as np

from sketchenv.canvas import similarity
from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import Baselines, Moves, Player
from sketchenv.envs.easel.brush import BRUSH
from sketchenv.tools import ToolCall

PASSES = (0.15, 0.5, 0.85)  # the widest brush spans half of the shorter side


def mean_colour(image: np.ndarray) -> np.ndarray:
    return image.reshape(-1, 3).mean(0)


def dominant_colour(image: np.ndarray) -> np.ndarray:
    """The mean of the fullest cell, with the RGB cube cut into 8 x 8 x 8."""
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


def _fill_with(choose: Callable[[np.ndarray], np.ndarray]) -> Player:
    def fill(env: SketchEnv, seed: int) -> Moves:
        colour = choose(env.problem["reference"])
        while env.running:
            yield _fill_stroke(env.steps, env.shape, colour)

    return fill


def _paint_nothing(env: SketchEnv, seed: int) -> Moves:
    return itertools.repeat(BRUSH.from_array(np.zeros(STROKE_SIZE)))


PAINTING_BASELINES = Baselines(
    controls={
        "blank": _paint_nothing,
        "mean-fill": _fill_with(mean_colour),
        "dominant-fill": _fill_with(dominant_colour),
        "shortcut": _fill_with(best_flat_colour),
    }
)
