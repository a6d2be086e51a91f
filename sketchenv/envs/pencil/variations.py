"""Random variations of an annotation problem, for training."""

from random import Random

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.core.tasks import Problem
from sketchenv.envs.pencil.labels import MARGIN_COLOUR, MAX_OBJECTS, OUTSIDE, labels_of

MOST_ZOOM, MOST_CONTRAST, MOST_BRIGHTNESS = 1.25, 1.25, 12  # two factors, and levels of 255


def varied(problem: Problem, rng: Random) -> Problem:
    """A `problem` that is scaled, turned, flipped and lit at random. An enlarged picture is cropped."""
    return _at_zoom(problem, rng, MOST_ZOOM ** rng.uniform(-1, 1)) or _at_zoom(problem, rng, 1)


def _at_zoom(problem: Problem, rng: Random, zoom: float) -> Problem:
    """It is empty if no object is left."""
    image, regions = problem["image"], problem["regions"]
    height, width = (int(np.count_nonzero(labels_of(line) != OUTSIDE)) for line in (regions[:, 0], regions[0]))
    rows, columns = (_samples(length, len(image), zoom, rng) for length in (height, width))
    mean = image[:height:8, :width:8].mean()
    levels = (np.arange(256) - mean) * MOST_CONTRAST ** rng.uniform(-1, 1) + mean + MOST_BRIGHTNESS * rng.uniform(-1, 1)
    lighting = levels.clip(0, 255).round().astype(np.uint8)
    new_image, new_regions, objects = _resample(image, regions, rows, columns, rng.random() < 0.5, lighting)
    return {**problem, "image": new_image, "regions": new_regions} if objects else {}


def _samples(length: int, size: int, zoom: float, rng: Random) -> np.ndarray:
    """Along one axis, for each new pixel: the old ones before and after it, the latter's weight, and the nearest."""
    count = min(max(round(length * zoom), 1), size)
    start = max(length - count / zoom, 0) * rng.random()
    places = (start + (np.arange(count) + 0.5) / zoom - 0.5).clip(0, length - 1)[:: rng.choice((1, -1))]
    return np.stack([np.floor(places), np.ceil(places), places % 1 * 256, np.rint(places)], 1).astype(np.uint32)


@kernel
def _resample(
    image: np.ndarray,
    regions: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    transposes: bool,
    lighting: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Also counts the objects that are left, which it numbers anew."""
    new_image, new_regions = np.full(image.shape, MARGIN_COLOUR, np.uint8), np.zeros(regions.shape, np.uint8)
    numbers, objects = np.zeros(MAX_OBJECTS + 1, np.int64), 0
    for y in range(len(image)):
        for x in range(len(image)):
            row, column = (x, y) if transposes else (y, x)
            label = OUTSIDE
            if row < len(rows) and column < len(columns):
                top, bottom, down = rows[row, 0], rows[row, 1], np.int64(rows[row, 2])
                left, right, across = columns[column, 0], columns[column, 1], np.int64(columns[column, 2])
                for channel in range(3):
                    upper = image[top, left, channel] * (256 - across) + image[top, right, channel] * across
                    lower = image[bottom, left, channel] * (256 - across) + image[bottom, right, channel] * across
                    new_image[y, x, channel] = lighting[(upper * (256 - down) + lower * down + 2**15) >> 16]
                near_y, near_x = rows[row, 3], columns[column, 3]
                label = int(np.int8(regions[near_y, near_x, 1])) * 256 + regions[near_y, near_x, 0]
            if label > 0:
                if not numbers[label]:
                    numbers[label] = objects = objects + 1
                label = numbers[label]
            new_regions[y, x, 0], new_regions[y, x, 1] = label & 255, label >> 8 & 255
    return new_image, new_regions, objects
