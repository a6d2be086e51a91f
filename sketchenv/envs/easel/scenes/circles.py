"""A circle among other shapes, and how to find it."""

import math
from random import Random

import numpy as np

from sketchenv.canvas.shapes import Drawing
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.scenes.objects import Scatter, channel_range, mask_of, objects_in, scatter
from sketchenv.envs.easel.scenes.palette import hsv
from sketchenv.envs.easel.scenes.programmatic import flat_shape

DISTRACTORS = ("square", "triangle", "ellipse", "bar", "star", "cross")


def generate(rng: Random, size: int, objects: Scatter) -> Problem:
    """A picture of shapes, `size` pixels a side, with the mask of its one circle and an instruction."""
    drawing, target, hue = Drawing(size, size), Drawing(size, size), rng.random()
    drawing.background(hsv(rng.random(), rng.uniform(0.03, 0.15), rng.uniform(0.92, 1)))
    # The circle is placed, sized and coloured like the rest, so that only its shape tells it apart.
    places = scatter(rng, objects, margin=1.15)
    kinds = ["circle", *rng.sample(DISTRACTORS, len(places) - 1)]
    for index, (kind, place) in enumerate(zip(kinds, rng.sample(places, len(places)), strict=True)):
        colour = hsv(hue + 0.21 * index, rng.uniform(0.55, 0.85), rng.uniform(0.7, 0.92))
        flat_shape(drawing, kind, *place, rng.uniform(0, math.tau), colour)
        if kind == "circle":
            target.circle(*place, (0, 0, 0))
    return {"image": drawing.pixels, "mask": mask_of(target), "instruction": "Outline the circle."}


def find_circle(image: np.ndarray) -> np.ndarray:
    """The mask of the object that best fills the disc about its centre."""

    def roundness(mask: np.ndarray) -> float:
        points = np.argwhere(mask)
        radius = np.linalg.norm(points - points.mean(0), axis=1).max() + 0.5
        return len(points) / (math.pi * radius**2)

    background = np.median(image[::4, ::4], axis=(0, 1)).astype(np.int16)
    _, contrast = channel_range(abs(image - background))
    return max(objects_in(contrast > 55), key=roundness, default=np.zeros(contrast.shape, bool))
