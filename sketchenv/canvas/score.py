"""The similarity score, kept up to date as a canvas changes. docs/score.md has the definition.

Each term is a sum of integer tallies, one for every eight pixels of a row. A stroke recounts only the tallies
that it can affect. Integer sums do not drift, so the score depends on the two pictures alone and never on the
strokes that led there.
"""

from typing import Any, NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import blank_padded, pad
from sketchenv.canvas.raster import paint
from sketchenv.canvas.simd import (
    LANES,
    lane_numbers,
    load,
    load_rgb,
    maximum,
    per_channel,
    rounded,
    splat,
    store,
    to_float,
    total,
    where,
)

WINDOW = 7
AREA = WINDOW * WINDOW
# SSIM's constants, scaled to apply to window sums. Variances are sample variances, as in scikit-image.
LUMINANCE_FLOOR = (0.01 * 255) ** 2 * AREA * AREA
CONTRAST_FLOOR = (0.03 * 255) ** 2 * AREA * (AREA - 1)
SSIM_UNIT = 2**24  # a window's SSIM is tallied in fixed point
EDGE_THRESHOLD = 20808  # a Sobel magnitude of 0.1, squared and scaled to integers
SSIM, ERROR, EDGES_IN_BOTH, EDGES_IN_EITHER, SQUARED_ERROR = range(5)


class Similarity(NamedTuple):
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
    reference_edges: np.ndarray
    tallies: np.ndarray  # (row, block of eight pixels, term)
    totals: np.ndarray  # the tallies' sum for each term
    terms: np.ndarray  # the fields of Similarity, then the mean squared error and the canvases of ink used

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        return self.reference, self.canvas


def similarity(canvas: np.ndarray, reference: np.ndarray) -> Similarity:
    """Score a canvas against a reference. Both are uint8 (H, W, 3).

    >>> white = np.full((32, 32, 3), 255, np.uint8)
    >>> similarity(white, white)
    Similarity(score=1.0, ssim=1.0, l1=0.0, edge_iou=1.0)
    """
    return Similarity(*start_painting(reference, canvas).terms[:4].tolist())


def blank_painting(height: int, width: int) -> Painting:
    """Storage for a painting. Fill its two pictures, then call `score_afresh`."""
    canvas = blank_padded(height, width)
    padded_width = canvas.shape[1]
    return Painting(
        size=np.array([height, width], np.int64),
        canvas=canvas,
        reference=canvas.copy(),
        luma=np.zeros((height, padded_width + 2), np.uint8),
        reference_edges=np.zeros((height, padded_width), np.uint8),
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
    height, width = painting.size[0], painting.size[1]
    spans = np.empty((height, 2), np.int64)
    for y in range(height):
        spans[y, 0], spans[y, 1] = 0, width
        _update_luma(painting.reference, painting.luma, y, 0, width, width)
    for y in range(height):
        for x in range(0, width, LANES):
            at = y * painting.reference_edges.shape[1] + x
            store(painting.reference_edges, at, _edges(painting.luma, y, x, width))
    painting.terms[5] = 0
    rescore(painting, spans)


@kernel
def apply_stroke(painting: Painting, stroke: np.ndarray) -> None:
    spans, ink = paint(painting.canvas, painting.size[1], stroke)
    painting.terms[5] += ink / (painting.size[0] * painting.size[1])
    rescore(painting, spans)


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

    blocks = painting.tallies.shape[1] + 1
    columns, column_rows = np.empty((3, blocks * 3 * LANES), np.int32), np.full(blocks, -2)
    for y in range(max(top - WINDOW + 1, 0), min(bottom, height - WINDOW + 1)):
        left, right = merged_span(spans, max(y, top), min(y + WINDOW, bottom))
        left, right = max(left - LANES, 0), min(right, width - WINDOW + 1)
        if left < right:
            _sum_columns(painting, y, left, right + LANES, columns, column_rows)
            _recount_ssim(painting, y, left, right, columns)

    totals, result = painting.totals, painting.terms
    ssim = totals[SSIM] / (SSIM_UNIT * 3 * (height - WINDOW + 1) * (width - WINDOW + 1))
    l1 = totals[ERROR] / (255 * 3 * height * width)
    edge_iou = totals[EDGES_IN_BOTH] / totals[EDGES_IN_EITHER] if totals[EDGES_IN_EITHER] else 1.0
    result[4] = totals[SQUARED_ERROR] / (255 * 255 * 3 * height * width)
    result[0], result[1], result[2], result[3] = (
        0.5 * ssim + 0.3 * (1 - l1) + 0.2 * edge_iou,
        ssim,
        l1,
        edge_iou,
    )


@inlined
def touched_rows(spans: np.ndarray) -> tuple[int, int]:
    top, bottom = 0, len(spans)
    while top < bottom and spans[top, 1] == 0:
        top += 1
    while top < bottom and spans[bottom - 1, 1] == 0:
        bottom -= 1
    return top, bottom


@inlined
def merged_span(spans: np.ndarray, top: int, bottom: int) -> tuple[int, int]:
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
    for x in range(left, right, LANES):
        red, green, blue = load_rgb(padded, (y * padded.shape[1] + x) * 3)
        grey = (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16  # Pillow's conversion to "L"
        store(luma, y * luma.shape[1] + x + 1, grey)
    luma[y, 0], luma[y, width + 1] = luma[y, 1], luma[y, width]


@inlined
def _edges(luma: np.ndarray, y: int, x: int, width: int) -> Any:
    """1 where a pixel is on an edge, for eight pixels."""
    stride = luma.shape[1]
    above, level, below = max(y - 1, 0) * stride + x, y * stride + x, min(y + 1, len(luma) - 1) * stride + x
    falling = load(luma, below + 2) - load(luma, above)
    rising = load(luma, above + 2) - load(luma, below)
    across = falling + rising + 2 * (load(luma, level + 2) - load(luma, level))
    down = falling - rising + 2 * (load(luma, below + 1) - load(luma, above + 1))
    is_edge = (across * across + down * down > EDGE_THRESHOLD) & (lane_numbers() < width - x)
    return where(is_edge, splat(1), 0)


@inlined
def _recount_edges(painting: Painting, y: int, left: int, right: int) -> None:
    width, both, either = painting.size[1], 0, 0
    for x in range(left, right, LANES):
        drawn = _edges(painting.luma, y, x, width)
        wanted = load(painting.reference_edges, y * painting.reference_edges.shape[1] + x)
        counts = total((drawn & wanted) | (drawn | wanted) << 8)  # two counts for the price of one
        both += _retally(painting, y, x, EDGES_IN_BOTH, counts & 255)
        either += _retally(painting, y, x, EDGES_IN_EITHER, counts >> 8)
    painting.totals[EDGES_IN_BOTH] += both
    painting.totals[EDGES_IN_EITHER] += either


@inlined
def _recount_error(painting: Painting, y: int, left: int, right: int) -> None:
    width, change, squared_change, pixel_of_lane = painting.size[1], 0, 0, per_channel(lane_numbers())
    for x in range(left, right, LANES):
        errors, squares = splat(0), splat(0)
        for part in range(3):
            at = (y * painting.canvas.shape[1] + x) * 3 + part * LANES
            gap = where(pixel_of_lane[part] < width - x, load(painting.canvas, at) - load(painting.reference, at), 0)
            errors, squares = errors + maximum(gap, 0 - gap), squares + gap * gap
        change += _retally(painting, y, x, ERROR, total(errors))
        squared_change += _retally(painting, y, x, SQUARED_ERROR, total(squares))
    painting.totals[ERROR] += change
    painting.totals[SQUARED_ERROR] += squared_change


@inlined
def _moments(painting: Painting, at: int) -> tuple[Any, Any, Any]:
    """What SSIM sums over a window: both values (packed in one word), their product, their squared gap."""
    drawn, wanted = load(painting.canvas, at), load(painting.reference, at)
    return drawn | wanted << 16, drawn * wanted, (drawn - wanted) * (drawn - wanted)


@inlined
def _sum_columns(
    painting: Painting, y: int, left: int, right: int, columns: np.ndarray, column_rows: np.ndarray
) -> None:
    """Sum the moments over rows y to y + 6. A block that was summed for the row above only slides down."""
    stride, plane = painting.canvas.shape[1] * 3, columns.shape[1]
    for x in range(left, right, LANES):
        block = np.uint64(x) // np.uint64(LANES)
        slides = column_rows[block] == y - 1
        column_rows[block] = y
        for part in range(3):
            at = x * 3 + part * LANES
            values, products, gaps = _moments(painting, (y + WINDOW - 1) * stride + at)
            if slides:
                leaving = _moments(painting, (y - 1) * stride + at)
                values += load(columns, at) - leaving[0]
                products += load(columns, plane + at) - leaving[1]
                gaps += load(columns, 2 * plane + at) - leaving[2]
            else:
                for row in range(y, y + WINDOW - 1):
                    entering = _moments(painting, row * stride + at)
                    values, products, gaps = values + entering[0], products + entering[1], gaps + entering[2]
            store(columns, at, values)
            store(columns, plane + at, products)
            store(columns, 2 * plane + at, gaps)


@inlined
def _window_sum(columns: np.ndarray, at: int) -> Any:
    result = load(columns, at)
    for pixel in range(1, WINDOW):
        result += load(columns, at + 3 * pixel)
    return result


@inlined
def _recount_ssim(painting: Painting, y: int, left: int, right: int, columns: np.ndarray) -> None:
    """Recount the windows whose top left corner is in row `y`, from `left` to `right`."""
    plane, windows_in_row = columns.shape[1], painting.size[1] - WINDOW + 1
    change, pixel_of_lane = 0, per_channel(lane_numbers())
    for x in range(left, right, LANES):
        tally = splat(0)
        for part in range(3):
            at = x * 3 + part * LANES
            values = _window_sum(columns, at)
            drawn, wanted = values & 0xFFFF, values >> 16
            agreement, mean_gap = 2 * drawn * wanted, (drawn - wanted) * (drawn - wanted)
            # These differences must be taken in integers: in float32 they cancel on bright, flat images.
            covariance = 2 * AREA * _window_sum(columns, plane + at) - agreement
            variances = covariance + AREA * _window_sum(columns, 2 * plane + at) - mean_gap
            numerator = (to_float(agreement) + LUMINANCE_FLOOR) * (to_float(covariance) + CONTRAST_FLOOR)
            luminance = to_float(agreement + mean_gap) + LUMINANCE_FLOOR
            ssim = numerator / (luminance * (to_float(variances) + CONTRAST_FLOOR))
            tally += where(pixel_of_lane[part] < windows_in_row - x, rounded(ssim * SSIM_UNIT), 0)
        change += _retally(painting, y, x, SSIM, total(tally))
    painting.totals[SSIM] += change
