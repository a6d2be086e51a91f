"""A page that is drawn on with a pen: its state, and the kernels that ink it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sketchenv.canvas.jit import kernel, template
from sketchenv.canvas.padded import blank_padded
from sketchenv.canvas.raster import (
    END_OPACITY,
    END_RADIUS,
    LEAST_RADIUS,
    RED,
    START_OPACITY,
    START_RADIUS,
    STROKE_SIZE,
    blend_row,
    colour_pattern,
    flatten,
    radius_span,
    row_range,
    row_scratch,
    weigh_row,
)
from sketchenv.canvas.simd import LANES, load, splat, store, where
from sketchenv.vector.kernels import Work, next_env, row_of, show

PEN_COLOUR = (20, 30, 130)
PATH_SIZE = 6  # the values of a stroke that count
DRAWN, REFUSED, UNDONE = range(3)  # what became of a stroke
ACCEPTED = 0  # of an ink env's `outcomes`
SCORE, UNDOS, SUBMIT_STEP, OWN_TERMS = range(4)  # of Page.terms
DENSE = -1  # the last of them, which each env names
SIZE, RADIUS, INK_RADIUS = range(3)  # of Page.pen: the page's side, the pen's radius and that of `ink`, in pixels
SHOWS_TIP, TIP_X, TIP_Y = range(3, 6)  # of Page.pen too: whether the canvas marks the tip, and its place from 0 to 1
TIP_MARK = 1 / 24  # of the page's side


class Page(NamedTuple):
    """The state of an ink env. Kernels change its arrays in place."""

    reference: np.ndarray  # padded
    canvas: np.ndarray  # padded
    ink: np.ndarray  # 1 where the task counts a pixel as inked
    paths: np.ndarray  # of every stroke that was tried, in order
    fates: np.ndarray  # of each of those
    tried: np.ndarray  # how many there are
    pen: np.ndarray
    style: np.ndarray  # of its ink: the opacity, red, green and blue, from 0 to 1
    under_tip: np.ndarray  # the pixels that its mark hides
    terms: np.ndarray
    goal: Any  # what the task scores the ink against: an array, or a named tuple of them

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        """The padded pictures of an observation, in its order."""
        return self.reference, self.canvas

    def strokes_that_were(self, fate: int) -> np.ndarray:
        """The indices in `paths` of the strokes that met this `fate`."""
        return np.flatnonzero(self.fates[: self.tried[0]] == fate)


def blank_page(size: int, budget: int, terms: int, goal: Any, shows_tip: bool, style: np.ndarray) -> Page:
    """A white page of `size` pixels a side, with room for `budget` strokes and so many `terms`."""
    canvas, mark_side = blank_padded(size, size), round(TIP_MARK * size)
    return Page(
        reference=canvas.copy(),
        canvas=canvas,
        ink=np.zeros(canvas.shape[:2], np.uint8),
        paths=np.zeros((budget, PATH_SIZE), np.float32),
        fates=np.zeros(budget, np.uint8),
        tried=np.zeros(1, np.int64),
        pen=np.array([size, 1.0, 1.0, shows_tip, 0.5, 0.5]),
        style=style.astype(np.float32),
        under_tip=np.zeros((mark_side, mark_side, 3), np.uint8),
        terms=np.zeros(terms),
        goal=goal,
    )


@kernel
def note_stroke(page: Page, path: np.ndarray, fate: int) -> None:
    """Add a `path` and its `fate` to the page's list of strokes, without drawing it."""
    place = min(page.tried[0], len(page.fates) - 1)  # there is room for a whole budget, and no bounds check
    for index in range(PATH_SIZE):
        page.paths[place, index] = path[index]
    page.fates[place], page.tried[0] = fate, place + 1


@kernel
def add_stroke(page: Page, path: np.ndarray) -> int:
    """Draw a `path` and add it to the page's list of strokes. Returns `ACCEPTED`."""
    note_stroke(page, path, DRAWN)
    draw_path(page, path)
    return ACCEPTED


@template
def play_pages(rules: Callable[[Page, np.ndarray], int], pages: Page, work: Work) -> None:
    """A batch's step, with the rules that a single env calls."""
    index = next_env(work)
    while index >= 0:
        page = row_of(pages, work.rows[index])
        work.outcomes[index] = rules(page, row_of(work.actions, index))
        show(page.reference, work, 0, index)
        show(page.canvas, work, 1, index)
        index = next_env(work)


@kernel
def pen_stroke(path: np.ndarray, size: int, radius: float) -> np.ndarray:
    """The painting stroke that follows a path with an opaque pen of `radius` pixels."""
    stroke = np.ones(STROKE_SIZE, np.float32)
    for index in range(PATH_SIZE):
        stroke[index] = path[index]
    stroke[START_RADIUS] = stroke[END_RADIUS] = (radius - LEAST_RADIUS) / radius_span(size, size)
    return stroke


@kernel
def visible_stroke(page: Page, path: np.ndarray) -> np.ndarray:
    """The painting stroke that a path leaves on the page's canvas."""
    stroke = pen_stroke(path, int(page.pen[SIZE]), page.pen[RADIUS])
    stroke[START_OPACITY] = stroke[END_OPACITY] = page.style[0]
    for channel in range(3):
        stroke[RED + channel] = page.style[1 + channel]
    return stroke


@kernel
def draw_path(page: Page, path: np.ndarray) -> None:
    """Put a stroke on the canvas and into `ink`."""
    canvas, ink, size = page.canvas, page.ink, int(page.pen[SIZE])
    scratch, weights = row_scratch(ink.shape[1]), np.empty(ink.shape[1], np.float32)
    stroke = visible_stroke(page, path)
    cones, pattern = flatten(stroke, size, size), colour_pattern(stroke)
    top, bottom = row_range(cones)
    for y in range(top, bottom):
        left, right = weigh_row(cones, y, scratch, weights)
        blend_row(canvas, y, left, right, weights, pattern)

    cones = flatten(pen_stroke(path, size, page.pen[INK_RADIUS]), size, size)
    top, bottom = row_range(cones)
    for y in range(top, bottom):
        left, right = weigh_row(cones, y, scratch, weights)
        for x in range(left, right, LANES):
            at = y * ink.shape[1] + x
            store(ink, at, load(ink, at) | where(load(weights, x) > 0.5, splat(1), 0))
