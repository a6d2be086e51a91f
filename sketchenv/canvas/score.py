"""The similarity score, kept up to date as a canvas changes. docs/score.md has the definition.

Each term is a sum of integer tallies, one for every eight pixels of a row. A stroke recounts only the tallies
that it can affect. Integer sums do not drift, so the score depends on the two pictures alone and never on the
strokes that led there.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import MAX_SIDE, blank_padded, pad
from sketchenv.canvas.raster import paint
from sketchenv.canvas.simd import (
    LANES,
    as_bits,
    count_bits,
    dot_halves,
    lane_numbers,
    load,
    load_rgb,
    maximum,
    rounded,
    splat,
    store,
    swap_halves,
    to_float,
    total,
)

WEIGHTS = SSIM_WEIGHT, L1_WEIGHT, EDGE_WEIGHT = 0.5, 0.3, 0.2
WINDOW = 7
AREA = WINDOW * WINDOW
SSIM_C1, SSIM_C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
# Those constants, scaled to apply to window sums. Variances are sample variances, as in scikit-image.
LUMINANCE_FLOOR = SSIM_C1 * AREA * AREA
CONTRAST_FLOOR = SSIM_C2 * AREA * (AREA - 1)
SSIM_UNIT = 2**24  # a window's SSIM is tallied in fixed point
EDGE_THRESHOLD = 20808  # a Sobel magnitude of 0.1, squared and scaled to integers
PLANE = 3 * (MAX_SIDE + 2 * LANES)  # room for one moment's column sums; a constant saves the inner loops registers
SSIM, ERROR, EDGES_IN_BOTH, EDGES_IN_EITHER, SQUARED_ERROR = range(5)  # places among the tallies
SCORE_TERM, SSIM_TERM, L1_TERM, EDGE_IOU_TERM, MSE_TERM, INK_TERM = range(6)  # places in `Painting.terms`


class Similarity(NamedTuple):
    """How alike two pictures are.

    Attributes:
        score: `0.5 * ssim + 0.3 * (1 - l1) + 0.2 * edge_iou`, which is 1 for equal pictures.
        ssim: The mean structural similarity of 7 by 7 windows, from -1 to 1.
        l1: The mean absolute difference of the pixels, from 0 to 1.
        edge_iou: The intersection over union of the two pictures' edge pixels, from 0 to 1.
    """

    score: float
    ssim: float
    l1: float
    edge_iou: float


class Painting(NamedTuple):
    """A canvas, its reference, and what makes rescoring cheap. Kernels update the arrays in place."""

    size: np.ndarray  # height, width
    canvas: np.ndarray  # padded
    reference: np.ndarray  # padded
    luma: np.ndarray  # of the canvas, with the border column repeated on each side
    reference_edges: np.ndarray  # (row, block of eight pixels): a bit for each pixel
    tallies: np.ndarray  # (row, block of eight pixels, term)
    totals: np.ndarray  # the tallies' sum for each term
    terms: np.ndarray  # the fields of Similarity, then the mean squared error and the canvases of ink used

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        """The padded pictures of an observation, in its order."""
        return self.reference, self.canvas


def similarity(canvas: np.ndarray, reference: np.ndarray) -> Similarity:
    """Score a canvas against a reference.

    Args:
        canvas: uint8 (H, W, 3), 16 to 2,048 pixels a side.
        reference: uint8, of the same shape.

    Returns:
        The score and its three terms.

    >>> white = np.full((32, 32, 3), 255, np.uint8)
    >>> similarity(white, white)
    Similarity(score=1.0, ssim=1.0, l1=0.0, edge_iou=1.0)
    """
    return Similarity(*start_painting(reference, canvas).terms[:4].tolist())


@register_jitable
def weighted_score(ssim: Any, l1: Any, edge_iou: Any) -> Any:
    """The score that its three terms make. They are floats, or tensors of one shape."""
    return SSIM_WEIGHT * ssim + L1_WEIGHT * (1 - l1) + EDGE_WEIGHT * edge_iou


def blank_painting(height: int, width: int) -> Painting:
    """Storage for a painting. Fill its two pictures, then call `score_afresh`."""
    canvas = blank_padded(height, width)
    padded_width = canvas.shape[1]
    return Painting(
        size=np.array([height, width], np.int64),
        canvas=canvas,
        reference=canvas.copy(),
        luma=np.zeros((height, padded_width + 2), np.uint8),
        reference_edges=np.zeros((height, padded_width // LANES), np.uint8),
        tallies=np.zeros((height, padded_width // LANES, 5), np.int32),
        totals=np.zeros(5, np.int64),
        terms=np.zeros(6, np.float64),
    )


def start_painting(reference: np.ndarray, canvas: np.ndarray) -> Painting:
    """A scored painting that holds copies of two images."""
    if np.shape(canvas) != np.shape(reference):
        raise ValueError(f"the canvas has shape {np.shape(canvas)}, but the reference {np.shape(reference)}")
    pictures = {"canvas": pad(canvas), "reference": pad(reference)}
    painting = blank_painting(*np.shape(canvas)[:2])._replace(**pictures)
    score_afresh(painting)
    return painting


@kernel
def score_afresh(painting: Painting) -> None:
    """Find the reference's edges and every tally of a painting from its two pictures, and set its ink to 0."""
    height, width = painting.size[0], painting.size[1]
    spans = np.empty((height, 2), np.int64)
    for y in range(height):
        spans[y, 0], spans[y, 1] = 0, width
        _update_luma(painting.reference, painting.luma, y, 0, width, width)
    for y in range(height):
        for x in range(0, width, LANES):
            painting.reference_edges[y, x // LANES] = _edges(painting.luma, y, x, width)
    painting.terms[INK_TERM] = 0
    rescore(painting, spans)


@kernel
def apply_stroke(painting: Painting, stroke: np.ndarray) -> None:
    """Draw a stroke, float32 (13,), on a painting's canvas, and update its terms."""
    draw_and_rescore(painting, stroke)  # to hand its spans to Python would cost a microsecond


@kernel
def draw_and_rescore(painting: Painting, stroke: np.ndarray) -> np.ndarray:
    """As `apply_stroke`. Returns the (left, right) span of each row that the stroke touched."""
    spans, ink = paint(painting.canvas, painting.size[1], stroke)
    painting.terms[INK_TERM] += ink / (painting.size[0] * painting.size[1])
    rescore(painting, spans)
    return spans


@kernel
def rescore(painting: Painting, spans: np.ndarray) -> None:
    """Update the score after the canvas changed within `spans`, a (left, right) pair for each row."""
    height, width = painting.size[0], painting.size[1]
    top, bottom = touched_rows(spans)
    for y in range(top, bottom):
        _update_luma(painting.canvas, painting.luma, y, spans[y, 0], spans[y, 1], width)
        _recount_error(painting, y, spans[y, 0], spans[y, 1])
    for y in range(max(top - 1, 0), min(bottom + 1, height)):
        left, right = merged_span(spans, max(y - 1, top), min(y + 2, bottom))
        _recount_edges(painting, y, max(left - LANES, 0), min(right + 1, width))

    _recount_windows(painting, spans, top, bottom)

    totals, terms = painting.totals, painting.terms
    ssim = totals[SSIM] / (SSIM_UNIT * 3 * (height - WINDOW + 1) * (width - WINDOW + 1))
    l1 = totals[ERROR] / (255 * 3 * height * width)
    edge_iou = totals[EDGES_IN_BOTH] / totals[EDGES_IN_EITHER] if totals[EDGES_IN_EITHER] else 1.0
    terms[SCORE_TERM] = weighted_score(ssim, l1, edge_iou)
    terms[SSIM_TERM], terms[L1_TERM], terms[EDGE_IOU_TERM] = ssim, l1, edge_iou
    terms[MSE_TERM] = totals[SQUARED_ERROR] / (255 * 255 * 3 * height * width)


@kernel
def _recount_windows(painting: Painting, spans: np.ndarray, top: int, bottom: int) -> None:
    """Recount every SSIM window that holds a pixel of `spans`, which are empty outside rows `top` to `bottom`."""
    height, width = painting.size[0], painting.size[1]
    columns, fractions = np.empty(3 * PLANE, np.int32), np.empty(2 * PLANE, np.float32)
    summed_left = summed_right = 0  # the part of `columns` that is right for the row above
    for y in range(max(top - WINDOW + 1, 0), min(bottom, height - WINDOW + 1)):
        left, right = merged_span(spans, max(y, top), min(y + WINDOW, bottom))
        left, right = max(left - LANES, 0), min(right, width - WINDOW + 1)
        if left >= right:
            summed_left = summed_right = 0
            continue
        end = (right + 2 * LANES - 1) // LANES * LANES  # a window reaches into the next block
        slide_left = min(max(summed_left, left), end)
        slide_right = max(min(summed_right, end), slide_left)
        _sum_columns(painting, y, left, slide_left, columns)
        _slide_columns(painting, y, slide_left, slide_right, columns)
        _sum_columns(painting, y, slide_right, end, columns)
        summed_left, summed_right = left, end
        _find_fractions(columns, left, end - LANES, fractions)
        _recount_ssim(painting, y, left, right, fractions)


@inlined
def touched_rows(spans: np.ndarray) -> tuple[int, int]:
    """The first row whose span is not empty, and the row after the last."""
    top, bottom = 0, len(spans)
    while top < bottom and spans[top, 1] == 0:
        top += 1
    while top < bottom and spans[bottom - 1, 1] == 0:
        bottom -= 1
    return top, bottom


@inlined
def merged_span(spans: np.ndarray, top: int, bottom: int) -> tuple[int, int]:
    """The least (left, right) that covers the spans of the rows from `top` up to `bottom`."""
    left, right = 1 << 30, 0
    for y in range(top, bottom):
        left, right = min(left, spans[np.uint64(y), 0]), max(right, spans[np.uint64(y), 1])
    return left, right


@inlined
def _retally(painting: Painting, y: int, x: int, term: int, value: int) -> int:
    """Store a tally and return how much it changed. Unsigned indices skip Numba's wraparound."""
    at = np.uint64(y), np.uint64(x) // np.uint64(LANES), np.uint64(term)
    change = value - painting.tallies[at]
    painting.tallies[at] = value
    return change


@inlined
def _update_luma(padded: np.ndarray, luma: np.ndarray, y: int, left: int, right: int, width: int) -> None:
    x = left
    while x < right:  # a range would first work out its length, which shows in loops this short
        red, green, blue = load_rgb(padded, (y * padded.shape[1] + x) * 3)
        grey = (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16  # Pillow's conversion to "L"
        store(luma, y * luma.shape[1] + x + 1, grey)
        x += LANES
    luma[y, 0], luma[y, width + 1] = luma[y, 1], luma[y, width]


@inlined
def _edges(luma: np.ndarray, y: int, x: int, width: int) -> int:
    """A bit for each of eight pixels, set where it is on an edge."""
    stride = luma.shape[1]
    above, level, below = max(y - 1, 0) * stride + x, y * stride + x, min(y + 1, len(luma) - 1) * stride + x
    falling = load(luma, below + 2) - load(luma, above)
    rising = load(luma, above + 2) - load(luma, below)
    across = falling + rising + 2 * (load(luma, level + 2) - load(luma, level))
    down = falling - rising + 2 * (load(luma, below + 1) - load(luma, above + 1))
    is_edge = (across * across + down * down > EDGE_THRESHOLD) & (lane_numbers() < width - x)
    return as_bits(is_edge)


@inlined
def _recount_edges(painting: Painting, y: int, left: int, right: int) -> None:
    width, both, either = painting.size[1], 0, 0
    x = left
    while x < right:
        drawn = _edges(painting.luma, y, x, width)
        wanted = painting.reference_edges[np.uint64(y), np.uint64(x) // np.uint64(LANES)]
        both += _retally(painting, y, x, EDGES_IN_BOTH, count_bits(drawn & wanted))
        either += _retally(painting, y, x, EDGES_IN_EITHER, count_bits(drawn | wanted))
        x += LANES
    painting.totals[EDGES_IN_BOTH] += both
    painting.totals[EDGES_IN_EITHER] += either


@inlined
def _recount_error(painting: Painting, y: int, left: int, right: int) -> None:
    """The padding is white in both pictures, so it adds nothing."""
    change = squared_change = 0
    x = left
    while x < right:
        errors, squares = splat(0), splat(0)
        for part in range(3):
            at = (y * painting.canvas.shape[1] + x) * 3 + part * LANES
            gap = load(painting.canvas, at) - load(painting.reference, at)
            distance = maximum(gap, 0 - gap)
            errors, squares = errors + distance, squares + dot_halves(distance, distance)
        change += _retally(painting, y, x, ERROR, total(errors))
        squared_change += _retally(painting, y, x, SQUARED_ERROR, total(squares))
        x += LANES
    painting.totals[ERROR] += change
    painting.totals[SQUARED_ERROR] += squared_change


@inlined
def _moments(painting: Painting, at: int) -> tuple[Any, Any, Any]:
    """What SSIM sums over a window: both values (packed in one word), their product, their squares' sum."""
    drawn, wanted = load(painting.canvas, at), load(painting.reference, at)
    values = drawn | wanted << 16
    return values, drawn * wanted, dot_halves(values, values)


@inlined
def _sum_columns(painting: Painting, y: int, left: int, right: int, columns: np.ndarray) -> None:
    """Sum the moments over rows y to y + 6, for the blocks from `left` to `right`."""
    stride, at = painting.canvas.shape[1] * 3, left * 3
    while at < right * 3:
        values, products, squares = _moments(painting, y * stride + at)
        for row in range(1, WINDOW):
            more = _moments(painting, (y + row) * stride + at)
            values, products, squares = values + more[0], products + more[1], squares + more[2]
        store(columns, at, values)
        store(columns, PLANE + at, products)
        store(columns, 2 * PLANE + at, squares)
        at += LANES


@inlined
def _slide_columns(painting: Painting, y: int, left: int, right: int, columns: np.ndarray) -> None:
    """The same, where `columns` holds the sums that begin one row higher."""
    stride, start = painting.canvas.shape[1] * 3, left * 3
    while start < right * 3:
        for part in range(3):
            at = start + part * LANES
            entering = _moments(painting, (y + WINDOW - 1) * stride + at)
            leaving = _moments(painting, (y - 1) * stride + at)
            store(columns, at, load(columns, at) + entering[0] - leaving[0])
            store(columns, PLANE + at, load(columns, PLANE + at) + entering[1] - leaving[1])
            store(columns, 2 * PLANE + at, load(columns, 2 * PLANE + at) + entering[2] - leaving[2])
        start += 3 * LANES


@inlined
def _window_sum(columns: np.ndarray, at: int) -> Any:
    result = load(columns, at)
    for pixel in range(1, WINDOW):
        result += load(columns, at + 3 * pixel)
    return result


@inlined
def _find_fractions(columns: np.ndarray, left: int, right: int, fractions: np.ndarray) -> None:
    """Each window's SSIM, as a numerator and, one `PLANE` further on, a denominator."""
    at = left * 3
    while at < right * 3:
        values = _window_sum(columns, at)
        agreement, energy = dot_halves(values, swap_halves(values)), dot_halves(values, values)
        # These differences must be taken in integers: in float32 they cancel on bright, flat images.
        covariance = 2 * AREA * _window_sum(columns, PLANE + at) - agreement
        variances = AREA * _window_sum(columns, 2 * PLANE + at) - energy
        store(fractions, at, (to_float(agreement) + LUMINANCE_FLOOR) * (to_float(covariance) + CONTRAST_FLOOR))
        store(fractions, PLANE + at, (to_float(energy) + LUMINANCE_FLOOR) * (to_float(variances) + CONTRAST_FLOOR))
        at += LANES


@inlined
def _recount_ssim(painting: Painting, y: int, left: int, right: int, fractions: np.ndarray) -> None:
    """Recount the windows whose top left corner is in row `y`, from `left` to `right`.

    In one loop with `_find_fractions`, the chain of instructions would be too long for the CPU to overlap.
    """
    for part in range(3):  # windows that would cross the right border count for nothing
        store(fractions, (painting.size[1] - WINDOW + 1) * 3 + part * LANES, splat(0.0))
    change, x = 0, left
    while x < right:
        tally = splat(0)
        for part in range(3):
            at = x * 3 + part * LANES
            tally += rounded(load(fractions, at) / load(fractions, PLANE + at) * SSIM_UNIT)
        change += _retally(painting, y, x, SSIM, total(tally))
        x += LANES
    painting.totals[SSIM] += change
