"""Tries strokes on a copy of a painting, and undoes each by copying back only the rows that it changed."""

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.score import WINDOW, Painting, draw_and_rescore, touched_rows
from sketchenv.canvas.simd import copy_bytes


@kernel
def trial_copy(painting: Painting) -> Painting:
    """A painting to try strokes on. It shares what no stroke changes."""
    size, canvas, reference, luma, reference_edges, tallies, totals, terms = painting
    return Painting(
        size, canvas.copy(), reference, luma.copy(), reference_edges, tallies.copy(), totals.copy(), terms.copy()
    )


@kernel
def try_strokes(painting: Painting, strokes: np.ndarray, terms: np.ndarray) -> None:
    """Write the terms that each of the `strokes`, float32 (K, 13), would leave into `terms`, (K, 6)."""
    trial = trial_copy(painting)
    for index in range(len(strokes)):
        spans = draw_and_rescore(trial, strokes[index])
        for term in range(terms.shape[1]):
            terms[index, term] = trial.terms[term]
        roll_back(painting, trial, spans)


@inlined
def roll_back(base: Painting, trial: Painting, spans: np.ndarray) -> None:
    """Make `trial` equal to `base` again, after a stroke that touched `spans`."""
    top, bottom = touched_rows(spans)
    copy_rows(base.canvas, trial.canvas, top, bottom)
    copy_rows(base.luma, trial.luma, top, bottom)
    copy_rows(base.tallies, trial.tallies, max(top - WINDOW + 1, 0), min(bottom + 1, base.size[0]))
    copy_rows(base.totals, trial.totals, 0, len(base.totals))
    copy_rows(base.terms, trial.terms, 0, len(base.terms))


@inlined
def copy_rows(source: np.ndarray, target: np.ndarray, top: int, bottom: int) -> None:
    """`target[top:bottom] = source[top:bottom]`, for C-contiguous arrays of one shape."""
    at = top * source.strides[0] // source.itemsize
    copy_bytes(target, at, source, at, (bottom - top) * source.strides[0])
