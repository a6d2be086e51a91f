"""What strokes would earn, found by the kernels and the reward rule of a step. One env counts as a batch of one."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.raster import paint
from sketchenv.canvas.score import Painting
from sketchenv.canvas.simd import take_ticket
from sketchenv.canvas.trials import try_strokes
from sketchenv.core.actions import count_previews, read_actions
from sketchenv.core.reward_functions import RewardFunction, values_of_many
from sketchenv.core.rewards import Valuation
from sketchenv.core.standing import Standing
from sketchenv.envs.easel.brush import stroke_space
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.kernels import row_of
from sketchenv.vector.threads import run_together

Preview = tuple[np.ndarray, dict[str, np.ndarray]]
STROKES_PER_THREAD = 16  # fewer are tried sooner than another thread wakes
PIXELS_AT_ONCE = 2**22  # of the canvases that a reward function gets in one call
_STROKES = stroke_space()


class Present(NamedTuple):
    """The episodes that strokes are tried in. `paintings` is a stack, and the rest have a value for each env."""

    paintings: Painting
    rows: np.ndarray
    standing: Standing


def read_strokes(actions: ArrayLike, batch: tuple[int, ...], used: np.ndarray | None = None) -> np.ndarray:
    """Check the strokes to try as a step checks its own, and return them as float32."""
    values = np.asarray(actions)
    return read_actions(_STROKES, values, (*batch, count_previews(_STROKES, values.shape, batch)), used)


def preview(env: ArrayEnv, present: Present, before: Valuation, strokes: np.ndarray, threads: int = 1) -> Preview:
    """The rewards and the terms of (N, K, 13) `strokes`, each (N, K), in states whose valuation is `before`."""
    count, queue = strokes.shape[1], present.standing.running.nonzero()[0]
    found = np.repeat(present.paintings.terms[present.rows, None], count, 1)
    work = functools.partial(_try_batch, present.paintings, present.rows, queue, np.zeros(1, np.int64), strokes, found)
    run_together(work, min(threads, len(queue), len(queue) * count // STROKES_PER_THREAD))

    standing = present.standing.after_step(False, False)
    terms = dict(zip(env.state_terms, found.transpose(2, 0, 1).copy(), strict=True))
    for name, counts in (("steps", standing.steps), ("refusals", standing.refusals)):
        terms[name] = np.repeat(counts[:, None], count, 1).astype(np.float64)

    def evaluate(function: RewardFunction, wanted: np.ndarray) -> np.ndarray:
        values, at_once = np.zeros(strokes.shape[:2]), math.ceil(PIXELS_AT_ONCE / math.prod(env.shape))
        for index in wanted.nonzero()[0].tolist():
            for first in range(0, count, at_once):
                some = index, slice(first, first + at_once)
                observations = _observations_after(present, index, strokes[some])
                values[some] = values_of_many(
                    function, observations, {name: terms[name][some].copy() for name in terms}
                )
        return values

    plays, goes_on = present.standing.running[:, None], standing.running[:, None]
    after = env.reward_rule.valuation(terms, evaluate, goes_on, plays & ~goes_on)
    before = Valuation(np.reshape(before.value, (-1, 1)), np.reshape(before.potential, (-1, 1)))
    return np.where(plays, env.reward_rule.pay(before, after), 0.0), terms


def _observations_after(present: Present, index: int, strokes: np.ndarray) -> dict[str, np.ndarray]:
    row, progress = present.rows[index], (present.standing.steps[index] + 1) / present.standing.budget[index]
    height, width = present.paintings.size[row].tolist()
    canvases = np.repeat(present.paintings.canvas[row, None], len(strokes), 0)
    for canvas, stroke in zip(canvases, strokes, strict=True):
        paint(canvas, width, stroke)
    return {
        "reference": np.repeat(present.paintings.reference[row, None, :height, :width], len(strokes), 0),
        "canvas": np.ascontiguousarray(canvases[:, :height, :width]),
        "progress": np.full((len(strokes), 1), progress, np.float32),
    }


@kernel
def _try_batch(
    paintings: Painting, rows: np.ndarray, queue: np.ndarray, ticket: np.ndarray, strokes: np.ndarray, terms: np.ndarray
) -> None:
    place = take_ticket(ticket)
    while place < len(queue):
        index = queue[place]
        try_strokes(row_of(paintings, rows[index]), row_of(strokes, index), row_of(terms, index))
        place = take_ticket(ticket)
